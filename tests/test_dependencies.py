"""The product declares what it imports, and reaches into other libraries only in compat.py."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in (ROOT / "vcog_train").rglob("*.py")}
LIBRARIES = {"torch", "transformers", "peft", "accelerate", "bitsandbytes", "deepspeed"}
DEVELOPERS_EXTRAS = {"dev", "bench"}
PUBLIC_IN_PYTHON = {"_exit", "_replace", "_asdict", "_fields", "_make"}  # in `os`, and of named tuples
UNDOCUMENTED = {
    *("ds_tensor", "ds_numel", "ds_id", "checkpoint_engine", "build_shm_op", "support_avx512bf16_for_cpu"),
    *("cast_input_dtype_enabled", "lora_A", "lora_B", "lora_variant", "base_layer"),
}


def distribution(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_names(tree):
    """Dotted names, also those of imports inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_imported_package_is_declared():
    extras = [names for extra, names in PROJECT["optional-dependencies"].items() if extra not in DEVELOPERS_EXTRAS]
    declared = {distribution(name) for names in (PROJECT["dependencies"], *extras) for name in names}
    imported = {name.partition(".")[0] for tree in SOURCES.values() for name in imported_names(tree)}
    providers = packages_distributions()
    undeclared = [
        package
        for package in sorted(imported - sys.stdlib_module_names - {"vcog_train"})
        if declared.isdisjoint(map(distribution, providers.get(package, [package])))
    ]
    assert undeclared == []


def test_the_libraries_that_compat_reaches_into_have_upper_bounds():
    extras = PROJECT["optional-dependencies"].values()
    requirements = [name for names in (PROJECT["dependencies"], *extras) for name in names]
    assert [name for name in requirements if distribution(name) in LIBRARIES and "<" not in name] == []


def test_the_product_does_not_import_unittest():
    assert [path for path, tree in SOURCES.items() if any(n.startswith("unittest") for n in imported_names(tree))] == []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC_IN_PYTHON


def defined_names(tree):
    """What a file's own classes define: methods, fields, and attributes that are set on `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def private_uses(tree, ours, inherited):
    """`ours` are the names that the product defines, and `inherited` those of the library classes that it extends."""
    for name in imported_names(tree):
        if name.partition(".")[0] in LIBRARIES and any(map(is_private, name.split("."))):
            yield name
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.bases:
            yield from (name for name in defined_names(node) if is_private(name) and name in inherited)
        name = ""
        if isinstance(node, ast.Attribute):
            name = node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            name = node.args[1].value if isinstance(node.args[1], ast.Constant) else ""
        if name in UNDOCUMENTED or (is_private(name) and name not in ours):
            yield name


@pytest.fixture(scope="module")
def inherited():
    import torch
    from transformers import Trainer

    return {name for base in (Trainer, torch.optim.Optimizer, torch.nn.Module) for name in dir(base)}


def test_private_names_of_the_libraries_stand_only_in_compat(inherited):
    others = {path: tree for path, tree in SOURCES.items() if path != "vcog_train/compat.py"}
    ours = {name for tree in others.values() for name in defined_names(tree)}
    assert [(path, name) for path, tree in others.items() for name in private_uses(tree, ours, inherited)] == []


@pytest.mark.parametrize(
    "code",
    [
        "torch.cpu._is_amx_tile_supported()",
        "arguments._n_gpu = 1",
        "getattr(p, 'ds_tensor', p)",
        "from torch._dynamo import config",
        "class Ours(Trainer):\n    def _save_checkpoint(self): ...",
    ],
)
def test_each_kind_of_private_use_is_noticed(code, inherited):
    tree = ast.parse(code)
    assert list(private_uses(tree, set(defined_names(tree)), inherited))
