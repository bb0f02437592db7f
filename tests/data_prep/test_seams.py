"""A benchmark, a source format and a kind of puzzle are each added by one entry in a table."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import get_args

import pytest
from PIL import Image

import vcog_train
from vcog_train.config import Generator, Kind
from vcog_train.data_prep.sources.formats import FORMATS
from vcog_train.data_prep.sources.places import Format
from vcog_train.errors import UserError
from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.predictions import Prediction
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import BENCHMARKS, benchmark_named, facts_from_id
from vcog_train.suites.benchmark import Benchmark, Facts, HumanStudy
from vcog_train.symbolic import rows
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.generator.kinds import KINDS, of_groups
from vcog_train.workflows.prepare import load_puzzles, prepare


def sandia_facts(puzzle_id):
    return Facts("sandia", f"sandia-{puzzle_id[-1]}", level=2) if puzzle_id.startswith("SANDIA") else None


SANDIA = Benchmark(
    "sandia",
    "Sandia",
    "By Matzen et al. 2010.",
    people=HumanStudy(lambda puzzle: 0.75, "template", "Matzen et al."),
    trainable=False,
    facts=sandia_facts,
)


def test_a_new_benchmark_is_read_kept_from_training_credited_and_set_beside_people(source, tmp_path, monkeypatch):
    monkeypatch.setitem(BENCHMARKS, SANDIA.name, SANDIA)
    for number, path in enumerate(sorted(source.rglob("puzzle.json"))[:3]):
        shutil.copytree(path.parent, tmp_path / f"set/train/SANDIA{number}", ignore=shutil.ignore_patterns("*.json"))
    prepared = prepare(output=tmp_path / "out", settings={"data.source": tmp_path / "set", "data.reasoning": "none"})
    assert (prepared.manifest.benchmarks, prepared.manifest.counts) == (["sandia"], {"test": 3})
    assert "Matzen" in (tmp_path / "out/README.md").read_text()
    reply = {"order": [0, 1, 2, 3], "reply": "", "predicted": "A", "answer": "A", "correct": True, "status": "ok"}
    predictions = [
        Prediction(id=each.id, benchmark=each.benchmark, template=each.template, level=each.level, **reply)
        for each in prepared.puzzles("test")
    ]
    score = measure(predictions)["sandia"]
    assert (score.people.accuracy, score.people.source, list(score.by_level)) == (0.75, "Matzen et al.", ["2"])


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("mars", None, ("MaRs", 4, "level", True)),
        ("i-raven", None, ("I-RAVEN", 8, "configuration", False)),
        ("i-raven-mesh", None, ("i-raven-mesh", 8, "configuration", False)),
        ("mesh", "O-IG", ("mesh", 8, "configuration", False)),
        ("generated_ood", "single", ("Generated, held out", None, "level", False)),
        ("craven", None, ("craven", None, "level", True)),
    ],
)
def test_every_name_has_a_record(name, layout, expected):
    found = benchmark_named(name, layout)
    assert (found.title, found.options, found.grouped_by, found.trainable) == expected


def test_an_id_is_published_only_if_it_names_one_puzzle():
    ids = ["pd_tf2_78_M_ss1", "center_single_RAVEN_7_val", "tf2_78_M_ss1", "RAVEN_7_val"]
    assert [facts_from_id(each).is_published for each in ids] == [True, True, False, False]
    assert facts_from_id("p7") is None


def read_colours(listing):
    puzzles = []
    for name in (name for name in listing.files if name.endswith(".colours")):
        matrix, *options = (Image.new("RGB", (32, 32), c) for c in json.loads((listing.folder / name).read_text()))
        puzzles.append(Puzzle.of(matrix, options, 0, id=name))
    return puzzles


def test_a_new_format_is_found_in_folders_and_named_in_the_message(tmp_path):
    colours = Format("*.colours files", read_colours, lambda path: path.suffix == ".colours", (".colours",))
    (tmp_path / "set").mkdir()
    FORMATS.append(colours)
    try:
        with pytest.raises(UserError, match=r"npz files or \*\.colours files"):
            load_puzzles(tmp_path / "set")
        (tmp_path / "set/a.colours").write_text('["red", "red", "blue"]')
        with zipfile.ZipFile(tmp_path / "set/more.zip", "w") as archive:
            archive.writestr("test/b.colours", '["green", "green", "blue"]')
        found = load_puzzles(tmp_path / "set", settings={"data.reasoning": "none"})
    finally:
        FORMATS.remove(colours)
    splits = {puzzle.id: puzzle.split for puzzle in found}
    assert splits.keys() == {"a.colours", "b.colours"} and splits["b.colours"] == "test"


def test_a_new_kind_is_drawn_and_explained(monkeypatch):
    assert tuple(KINDS) == get_args(Kind)
    monkeypatch.setitem(KINDS, "shifts", of_groups("shifts", {"position": rows.SHIFTS}))
    puzzle = generate(Generator(levels=(1,)).model_copy(update={"kinds": ("shifts",)}), "train", 0)
    assert puzzle.template.partition("=")[2] in rows.SHIFTS and puzzle.reasoning


def test_the_cache_key_changes_with_a_module_at_any_depth(tmp_path):
    package = shutil.copytree(
        Path(vcog_train.__file__).parent, tmp_path / "vcog_train", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = """
import pathlib, sys
from vcog_train.config import Data, Generator
from vcog_train.data_prep import prepare, selection
chosen = selection.select(Data(source="generated", split="none", generator=Generator(count=1, cell_size=32)))
for changed in [None, None, *sys.argv[1:]]:
    if changed:
        with open(changed, "a") as file:
            file.write("\\n")
    prepare.code_digest.cache_clear()
    print(prepare.prepare_cached(chosen).folder.name)
"""
    changed = [package / name for name in ("chat.py", "symbolic/drawing/outlines.py", "suites/mars_people.csv")]
    done = subprocess.run([sys.executable, "-c", script, *changed], cwd=tmp_path, capture_output=True, text=True)
    keys = done.stdout.split()
    assert len(keys) == 5 and keys[0] == keys[1] and len(set(keys)) == 4, done.stderr
