"""The package as users get it: from a wheel or a git URL, run from an empty folder."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHIPPED = {
    "vcog_train": "vcog_train",
    "recipes": "vcog_train/recipes",
    "accelerate_configs": "vcog_train/accelerate_configs",
}
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in SHIPPED:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-cache-dir", "-w", folder, f"git+{clone.as_uri()}"], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_under_one_name(clone, wheel):
    files = {
        f"{target}/{path.relative_to(clone / name).as_posix()}"
        for name, target in SHIPPED.items()
        for path in (clone / name).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == files


def test_a_wheel_built_from_a_git_url_trains_from_an_empty_folder(wheel, tiny_model, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, wheel], check=True)

    def vcog(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            [site / "bin/vcog", *words], cwd=empty, env=environment, check=True, stdout=subprocess.PIPE
        ).stdout

    assert Path(vcog("configs", "zero2").decode().strip()).is_relative_to(site)
    vcog("train", "recipe=vcog", f"model={tiny_model()}", "data.source=generated", "data.limit=2", "train.max_steps=1")
    assert json.loads((empty / "runs/vcog-seed0/run.json").read_text())["steps"] == 1


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["prepare"], ["score"], ["report"], ["generate"]])
def test_light_commands_never_import_torch(words):
    code = f"import sys; from vcog_train.cli.main import main; main({words}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
