"""The package as a library: its examples run, and it leaves the caller's process alone."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vcog_train as vcog
from vcog_train.cli.main import COMMANDS

FUNCTIONS = [name for name in vcog.__all__ if name.islower() and name != "rewards"]
ROOT = Path(__file__).parents[1]


@pytest.fixture
def names(tiny_model, source, trained_run, tmp_path, monkeypatch):
    """What the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield {"MODEL": str(tiny_model()), "SOURCE": str(source), "RUN": str(trained_run())}
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def python(code, folder):
    (folder / "script.py").write_text(code)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_is_typed_and_its_example_runs(name, names):
    function = getattr(vcog, name)
    signature = inspect.signature(function)
    assert all(each.annotation is not each.empty for each in signature.parameters.values())
    assert signature.return_annotation is not signature.empty
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(function), names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed


def test_each_command_is_a_function_that_no_module_shadows():
    assert {"evaluate" if name == "eval" else name for name in COMMANDS} - {"configs"} <= set(FUNCTIONS)
    assert {path.stem for path in Path(vcog.__file__).parent.iterdir()}.isdisjoint(FUNCTIONS)


def test_the_manuals_python_examples_run(names):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        if module := re.match(r"# (\w+\.py)\n", block):
            Path(module[1]).write_text(block)
        else:
            exec(block, names)


def test_importing_loads_nothing_heavy(tmp_path):
    code = "import sys, vcog_train; print(sorted({'numpy', 'PIL', 'pydantic', 'torch'} & sys.modules.keys()))"
    assert python(code, tmp_path) == "[]\n"


def test_a_script_needs_no_main_guard_and_no_torch_for_puzzles(tmp_path):
    code = """
import sys
import vcog_train as vcog

print("started")
puzzles = vcog.generate(count=130, cell_size=32)
print(len(vcog.evaluate("options-only", puzzles).predictions), "torch" in sys.modules)
"""
    assert python(code, tmp_path) == "started\n130 False\n"
