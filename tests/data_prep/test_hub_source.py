import json
import shutil

import pytest
from hub_server import serve

from vcog_train.errors import UserError
from vcog_train.runs.model_files import SMALL_FILES, WEIGHT_FILES, model_folder


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def small(source, tmp_path_factory):
    """Three puzzles in the Hub's layout."""
    folder = tmp_path_factory.mktemp("small")
    for number, question in enumerate(sorted(source.rglob("question"))[:3]):
        shutil.copytree(question.parent, folder / "puzzles" / str(number))
    return folder


@pytest.fixture
def prepare(vcog, tmp_path):
    def run(source, name, fails=False):
        settings = [f"data.source={source}", "data.split=none", "data.reasoning=none", f"output={tmp_path / name}"]
        said = vcog("prepare", *settings, fails=fails)
        return said if fails else (json.loads((tmp_path / name / "manifest.json").read_text()), said)

    return run


@pytest.mark.parametrize("zipped", [False, True])
def test_a_hub_source_gives_what_its_folder_gives(hub, small, prepare, tmp_path, zipped):
    if zipped:
        shutil.make_archive(tmp_path / "repo" / "all", "zip", small)
    hub.add("datasets/me/puzzles", tmp_path / "repo" if zipped else small)
    local, remote = prepare(small, "local")[0], prepare("hf:me/puzzles", "remote")[0]
    assert remote["source"] == "hf:me/puzzles" and remote["counts"] == {"train": 3}
    assert remote["files"] == local["files"]


def test_cvr_is_passed_over_and_not_downloaded(hub, small, prepare):
    repo = hub.add("datasets/me/puzzles", small)
    repo.files |= {f"cvr/{n}/choice/image/0.png": b"%d" % n for n in range(12)}
    manifest, said = prepare("hf:me/puzzles", "out")
    assert manifest["counts"] == {"train": 3} and said.count("CVR puzzles") == 1
    assert not [name for name in hub.downloads if name.startswith("cvr")]


def test_a_pinned_source_is_downloaded_once(hub, small, prepare):
    source = f"hf:me/puzzles@{hub.add('datasets/me/puzzles', small, private=True).sha}"
    first = prepare(source, "first")[0]
    hub.downloads.clear()
    assert prepare(source, "second")[0] == first and not hub.downloads


@pytest.mark.parametrize("name", ["me/missing", "me/puzzles@missing", "not a/valid/name", ""])
def test_a_missing_source_is_one_message(hub, small, prepare, tmp_path, name):
    hub.add("datasets/me/puzzles", small)
    assert "cannot download the data set" in prepare(f"hf:{name}", "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_a_model_id_downloads_only_what_is_asked_for(hub):
    repo = hub.add("models/me/model")
    names = ["config.json", "model.safetensors", "pytorch_model.bin", "modeling.py", "onnx/model.safetensors"]
    repo.files = {name: name.encode() for name in names}
    folder = model_folder("me/model", SMALL_FILES)
    assert folder.name == repo.sha and set(hub.downloads) == {"config.json"}
    assert model_folder("me/model", WEIGHT_FILES, repo.sha) == folder
    assert {path.name for path in folder.iterdir()} == {"config.json", "model.safetensors"}
    with pytest.raises(UserError, match="me/missing is not a local folder, and cannot be downloaded"):
        model_folder("me/missing", SMALL_FILES)
