import os
from functools import cache
from pathlib import Path

import pytest

from vcog_train.cli.main import main

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny, and the tests run side by side


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["VCOG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("VCOG_REAL_DATA"):
        pytest.skip("VCOG_REAL_DATA is not set")
    return Path(os.environ["VCOG_REAL_DATA"])


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A function from a family's name to the folder of a tiny random model."""

    @cache
    def build(family="qwen2_vl", seed=0):
        from tiny import save_tiny_model

        return save_tiny_model(family, tmp_path_factory.mktemp("models") / f"tiny-{family}", seed)

    return build


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Generated puzzles on disk: 10 to train on, 3 for validation and 7 to test."""
    folder = tmp_path_factory.mktemp("source") / "puzzles"
    settings = ["count=10", "validation_count=3", "test_count=7", "levels=1,2", "cell_size=64"]
    assert main(["generate", *settings, f"output={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def train_words(tiny_model, source):
    """A function that gives the arguments of a quick fp32 training command."""

    def words(output, *more, family="qwen2_vl"):
        quick = ["train.precision=fp32", "train.batch_size=4", "train.epochs=2", "lora.rank=4", "lora.alpha=8"]
        return [f"model={tiny_model(family)}", f"data.source={source}", f"output={output}", *quick, *map(str, more)]

    return words


@pytest.fixture(scope="session")
def trained_run(train_words, tmp_path_factory):
    """A function from a family and settings to a finished run. Tests must not change it."""

    @cache
    def build(family="qwen2_vl", *settings):
        run = tmp_path_factory.mktemp("runs") / "run"
        assert main(["train", *train_words(run, "train.learning_rate=1e-2", *settings, family=family)]) == 0
        return run

    return build


@pytest.fixture
def vcog(capsys):
    """Runs a command in this process, and returns what it printed. With `fails=True`, its one error message."""

    def run(*words, fails=False):
        capsys.readouterr()
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert (code != 0) == fails, out + err
        assert "Traceback" not in err and err.count("error: ") == fails
        return err[err.index("error: ") :] if fails else out

    return run
