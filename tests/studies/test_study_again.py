"""A study that is repeated replaces only what it wrote, and keeps every finished row."""

import csv
import json

import pytest

from vcog_train.studies.formats import TEX_WIDTH
from vcog_train.studies.specification import load_study

MINE = """
title: Mine
seeds: [0, 1]
models: {guess: {responder: random}, control: {responder: options-only}, solver: {responder: solver, against: control}}
tests: {few: {settings: {data.limit: 3}}, all: {}}
"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def study(vcog, source, output, tmp_path):
    (tmp_path / "mine.yaml").write_text(MINE)
    words = ["study", tmp_path / "mine.yaml", f"data.source={source}", f"output={output}"]
    return lambda *more, **options: vcog(*words, *more, **options)


def tables(output):
    return [(output / f"mine.{suffix}").read_text() for suffix in ("md", "csv", "tex")]


def as_in_the_first_release(output):
    path = output / "mine.study.json"
    record = json.loads(path.read_text())
    cells = [{key: cell[key] for key in ("folder", "label", "seed")} for cell in record["cells"]]
    latex = output / "mine.tex"
    latex.write_text(latex.read_text().replace(TEX_WIDTH, r"\linewidth"))
    path.write_text(json.dumps({"format": 1, "table": record["table"], "cells": cells}))


@pytest.mark.parametrize("name", ["mine.md", "mine.csv", "mine.tex", "mine.study.json"])
def test_a_users_file_is_refused_before_any_work(name, study, output):
    (output / "runs").mkdir(parents=True)
    (output / name).write_text('{"format": 1}')
    assert name in study(fails=True)
    assert (output / name).read_text() == '{"format": 1}' and not (output / "evals").exists()


@pytest.mark.parametrize("age", [lambda output: None, as_in_the_first_release], ids=["now", "0.1.0"])
def test_a_table_that_was_edited_is_the_users(age, study, output):
    study("only=guess")
    age(output)
    (output / "mine.tex").write_text("edited")
    assert "mine.tex has changed" in study(fails=True)
    assert (output / "mine.tex").read_text() == "edited" and not list(output.glob("evals/solver*"))
    (output / "mine.tex").unlink()
    study("only=control")


@pytest.mark.parametrize("age", [lambda output: None, as_in_the_first_release], ids=["now", "0.1.0"])
def test_a_part_of_a_study_keeps_its_full_table(age, study, output, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        MINE.replace("control: {responder: options-only}, ", "").replace(", against: control", "")
    )
    study("also=options-only")
    full = tables(output)
    for words in (["only=solver"], ["seeds=1"], []):
        age(output)
        study(*words)
        assert tables(output) == full


def test_parts_add_up_to_the_whole(study, output, tmp_path):
    study("only=solver")
    study("only=guess,control", "seeds=1")
    assert "Seeds: 1 (guess); 1 (control); 0, 1 (solver)" in tables(output)[0]
    study("only=guess,control", "seeds=0")
    study(f"output={tmp_path / 'whole'}")
    assert tables(output) == tables(tmp_path / "whole")


def test_seeds_with_other_settings_are_not_pooled(study, vcog, output):
    study("only=guess", "seeds=0")
    study("only=guess", "seeds=1", "eval.blank_matrix=true")
    rows = list(csv.DictReader(tables(output)[1].splitlines()))
    assert [(row["label"], row["seeds"]) for row in rows[:2]] == [
        (f"guess, as run with seeds {n}", "1") for n in (0, 1)
    ]
    vcog("report", output, f"output={output / 'report.html'}")
    assert "2 seeds" not in (output / "report.html").read_text()


def test_every_row_is_scored_on_the_test_split_of_a_source_that_is_trained_on(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "title: Mine\nseeds: [0]\nmodels: {base: {}, tuned: {train: true}}\n"
        "tests: {own: {}, same: {settings: {data.source: ./mine}}, other: {settings: {data.source: theirs}}}"
    )

    def splits(**given):
        scorings = [cell.scoring.eval for cell in load_study(str(path), {"data.source": "mine", **given})[1]]
        return [each.split if "split" in each.model_fields_set else None for each in scorings]

    assert splits() == ["test", "test", None] * 2
    assert splits(only="base") == ["test", "test", None]
    assert splits(**{"eval.split": "all"}) == ["all"] * 6
    assert splits(**{"eval.split": "auto"}) == ["test", "test", "auto"] * 2
