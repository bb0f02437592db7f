"""What was trained on never passes for a test."""

import json
import shutil

import pytest
from drawn import COPIES, write_own, write_plain
from exams import metrics, rows
from jobs import record

from vcog_train.cli.main import main
from vcog_train.config import Generator
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.sources import read_source
from vcog_train.runs.record import RunRecord
from vcog_train.symbolic.generator.generate import generate

QUICK = ["train.precision=fp32", "train.batch_size=8", "train.epochs=1", "lora.rank=1", "data.reasoning=none"]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return write_own(tmp_path_factory.mktemp("own") / "own", range(20))


@pytest.fixture(scope="module")
def run(own, tiny_model):
    run = own.parent / "run"
    words = [f"model={tiny_model()}", f"data.source={own}", "data.split_seed=3", f"output={run}", *QUICK]
    assert main(["train", *words]) == 0
    return run


def scored(vcog, model, source, output, *more):
    printed = vcog("eval", f"model={model}", f"data.source={source}", f"output={output}", *more)
    return printed, {row["id"]: row["seen"] for row in rows(output)}


def trained_numbers(run):
    return [int(puzzle.id[1:]) for puzzle in Prepared.open(run / "data").stream("train")]


def test_a_users_set_is_scored_whole_by_a_model_that_did_not_train_on_it(own, run, vcog, tmp_path):
    assert len(scored(vcog, "random", own, tmp_path / "random")[1]) == 20
    _, seen = scored(vcog, run, write_own(tmp_path / "other", range(50, 56)), tmp_path / "a", "eval.max_new_tokens=1")
    assert [*seen.values()] == [False] * 6
    assert len(scored(vcog, "random", own, tmp_path / "cut", "data.limit=15")[1]) == 15


def test_a_run_is_scored_on_the_held_out_part_of_its_own_set_and_the_rest_is_named(own, run, vcog, tmp_path):
    printed, seen = scored(vcog, run, own, tmp_path, "eval.max_new_tokens=1")
    counts = record(run)["data"]["counts"]
    assert [*seen.values()] == [False] * counts["test"] and f"{counts['train']} train" in printed
    assert metrics(tmp_path)["data"]["not_scored"]["train"] == counts["train"]


@pytest.mark.parametrize("form", ["run", "export", "copied"])
def test_copies_count_as_seen_and_stay_out_of_the_headline(form, run, vcog, tmp_path):
    model, numbers = run, trained_numbers(run)
    base = [f"base={record(run)['base']['name']}"]
    if form == "export":
        vcog("export", run, f"output={(model := tmp_path / 'export')}")
    if form == "copied":
        model = shutil.copytree(run / "adapter", tmp_path / "copied")
    test = write_own(tmp_path / "set/test", range(100, 104), name="new{}")
    for number, change in zip(numbers, COPIES, strict=False):
        write_own(test, [number], change, name="renamed{}", suffix="jpg")
    printed, seen = scored(vcog, model, tmp_path / "set", tmp_path / "scores", "eval.max_new_tokens=1", *base)
    assert seen == {name: name.startswith("renamed") for name in seen} and len(seen) == 9
    result = metrics(tmp_path / "scores")["benchmarks"]["set"]
    assert (result["total"], result["including_seen"]["total"], result["by_training"]["seen"]["total"]) == (4, 9, 5)
    assert "/4; 95% interval" in next(line for line in printed.splitlines() if line.startswith("set:"))


def test_a_blank_matrix_does_not_hide_what_was_seen(own, run, vcog, tmp_path):
    _, seen = scored(vcog, run, own, tmp_path, "eval.split=train", "eval.blank_matrix=true", "eval.max_new_tokens=1")
    assert set(seen.values()) == {True}


def test_a_continued_run_keeps_its_parents_deal_and_knowledge(own, run, vcog, tmp_path):
    vcog("train", f"model={run}", f"data.source={own}", f"output={tmp_path / 'same'}", *QUICK)
    assert record(tmp_path / "same")["recipe"]["data"]["split_seed"] == 3
    assert trained_numbers(tmp_path / "same") == trained_numbers(run)
    other = write_own(tmp_path / "other", range(50, 58))
    vcog("train", f"model={run}", f"data.source={other}", f"output={tmp_path / 'next'}", *QUICK)
    copies = write_own(tmp_path / "copies/test", trained_numbers(run)[:3], COPIES[0]).parent
    printed, seen = scored(vcog, tmp_path / "next", copies, tmp_path / "scores", "eval.max_new_tokens=1")
    assert [*seen.values()] == [True] * 3 and "every puzzle's matrix or rules were trained on" in printed


def test_a_run_of_format_1_knows_its_puzzles_from_its_own_data(run, tmp_path):
    old = RunRecord.model_validate({key: value for key, value in record(run).items() if key != "seen"} | {"format": 1})
    puzzles = read_source(str(write_own(tmp_path, [trained_numbers(run)[0], 99], COPIES[0]))).puzzles
    assert Seen.read(old, run).among(puzzles) == [True, False]
    assert Seen.read(old, None).among(puzzles) == [None, None]


def test_equal_rules_count_as_seen_under_any_name(tmp_path):
    settings = Generator(layouts=("double",), levels=(1,))
    first, *others = (generate(settings, "train", index) for index in range(40))
    cousin = next(puzzle for puzzle in others if puzzle.template == first.template)
    write_plain(tmp_path / "p0", cousin, "jpg")
    write_plain(tmp_path / "p1", generate(settings, "test", 0), "jpg")
    puzzles = read_source(str(tmp_path)).puzzles
    assert Seen.of([first]).among(puzzles) == Seen(curricula=(settings,)).among(puzzles) == [True, False]
    mars = Seen(frozenset({"mars-2"}))
    drawn = [generate(settings, split, index) for split in ("train", "validation", "test") for index in range(12)]
    assert mars.among(drawn) == [puzzle.template == "double/lower-colour=columns" for puzzle in drawn] != [False] * 36


def test_a_limit_that_came_from_the_run_is_recorded(trained_run, vcog, tmp_path):
    vcog("eval", f"model={trained_run('qwen2_vl', 'data.limit=2')}", "eval.max_new_tokens=1", f"output={tmp_path}")
    assert metrics(tmp_path)["data"]["limit"] == 2 and "seen" not in json.dumps(metrics(tmp_path)["data"])
