import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.workflows.generate import generate
from vcog_train.workflows.prepare import load_puzzles, prepare

SMALL = {"count": 2, "test_count": 1, "levels": [1], "cell_size": 64}


def test_puzzles_are_the_same_in_a_list_in_a_folder_and_read_back(tmp_path):
    listed, written = generate(**SMALL), generate(output=str(tmp_path / "out"), **SMALL)
    assert isinstance(listed, list) and os.fspath(written) == str(tmp_path / "out")
    assert [puzzle.split for puzzle in listed] == ["train", "train", "test"]
    for others in (written, load_puzzles(written), load_puzzles(prepare(settings={"data.source": written.folder}))):
        for one, other in zip(listed, others, strict=True):
            assert (one.id, one.split, one.content) == (other.id, other.split, other.content)
            assert one.reasoning == other.reasoning and json.dumps(one.scenes) == json.dumps(other.scenes)
    assert written[-1].id == written[1:][1].id == listed[2].id


def test_a_users_puzzles_get_the_solvers_reasoning_and_those_without_stay(tmp_path):
    written = generate(count=2, levels=[1], output=tmp_path / "drawn")
    folder = shutil.copytree(written.folder / "train", tmp_path / "own", ignore=shutil.ignore_patterns("*.json"))
    Image.new("RGB", (96, 96), "white").save(folder / "1/question/image/question.png")
    puzzles = {puzzle.id: puzzle for puzzle in load_puzzles(folder, "train", {"data.split": "none"})}
    assert puzzles["0"].reasoning and puzzles["0"].scenes and puzzles["1"].reasoning is None


def test_prepare_without_an_output_uses_the_cache(source):
    first, again, direct = (prepare(settings={"data.source": source, "data.think": each}) for each in (1, 1, 0))
    assert first.folder == again.folder != direct.folder
    assert (first.manifest.settings.think, direct.manifest.settings.think) == (True, False)
    assert len(load_puzzles(prepare(settings={"data.source": source, "data.reasoning": "none"}), "test")) == 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda source: load_puzzles(source, "tset"), "no split 'tset'"),
        (lambda source: load_puzzles(source, "ood"), "no ood puzzles: choose from all, train, validation, test"),
        (lambda source: load_puzzles(source, settings={"seed": 1}), "seed has no effect"),
        (lambda source: prepare(settings={"data.source": source, "lora.rank": 4}), "lora.rank has no effect"),
        (lambda source: generate(level=1), "unknown setting 'level'"),
    ],
)
def test_mistakes_are_named(source, call, message):
    with pytest.raises(UserError, match=message):
        call(source)


@pytest.mark.parametrize(("name", "key"), [("train/0/puzzle.json", "template"), ("generated.json", "settings")])
@pytest.mark.parametrize(("is_later", "message"), [(True, "upgrade vcog-train"), (False, "is damaged")])
def test_a_later_or_damaged_file_is_refused_by_name(tmp_path, name, key, is_later, message):
    written = generate(output=tmp_path / "out", **SMALL)
    path = written.folder / name
    path.write_text(json.dumps(json.loads(path.read_text()) | ({"format": 9} if is_later else {key: 7})))
    with pytest.raises(UserError, match=f"{path.name}.*{message}"):
        prepare(output=tmp_path / "prepared", settings={"data.source": written.folder})


def test_a_puzzle_from_images_or_paths(tmp_path):
    red, blue = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    red.save(tmp_path / "red.png")
    puzzles = [Puzzle.of(red, [blue, red], "b"), Puzzle.of(str(tmp_path / "red.png"), (blue, red), np.int64(1))]
    assert {repr(puzzle) for puzzle in puzzles} == {repr(puzzles[0])} and len(repr(puzzles[0])) < 80
    assert puzzles[0].key == 1 and Puzzle.of(red, [blue, red], 0).id != puzzles[0].id
    for key in (2, -1, "C", "AB", "", True, 1.0, None):
        with pytest.raises(UserError, match="from 0 to 1"):
            Puzzle.of(red, [blue, red], key)
    for options, message in [(red, "list of images"), ([red, 3], "not int"), ([red, tmp_path / "no.png"], "not exist")]:
        with pytest.raises(UserError, match=message):
            Puzzle.of(red, options, 0)
