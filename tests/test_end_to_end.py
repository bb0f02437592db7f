import json

import pytest
from tiny import FAMILIES

from vcog_train.config import load_recipe
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import select


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_trains_and_is_scored(family, trained_run, vcog, tmp_path):
    run = trained_run(family)
    log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    losses = [entry["loss"] for entry in log if "loss" in entry]
    assert len(losses) == 5 and losses[-1] < losses[0]

    vcog("eval", f"model={run}", f"output={tmp_path}", "eval.max_new_tokens=6", "eval.likelihood=true")
    scores = json.loads((tmp_path / "metrics.json").read_text())["benchmarks"]["generated"]
    assert scores["total"] == scores["letter_likelihood"]["total"] == scores["by_training"]["unseen"]["total"] == 7


def test_the_demo_runs_through_and_resumes(vcog, tiny_model, tmp_path):
    small = ["image_size=64", "data.limit=4", "eval.max_new_tokens=4", "train.precision=fp32"]
    small += ["perception.count=8", "perception.validation_count=2"]
    words = ["demo", f"model={tiny_model('idefics3')}", *small, f"output={tmp_path}"]
    first = vcog(*words)
    assert "Unseen puzzles, 4" in first and "Held-out layout, 4" in first
    assert (tmp_path / "export/config.json").exists() and (tmp_path / "report.html").exists()
    before, after = ((tmp_path / name / "predictions.jsonl").read_text().splitlines() for name in ("before", "after"))
    assert [json.loads(line)["order"] for line in before] == [json.loads(line)["order"] for line in after]
    assert not any(json.loads(line)["seen"] is not False for line in after)
    assert "Nothing was changed" in vcog(*words)


@pytest.mark.parametrize("setting", ["grpo.group_size=2", "api.retries=1"])
def test_the_demo_refuses_a_setting_without_effect_before_any_work(setting, vcog, tiny_model, tmp_path):
    assert "no effect" in vcog("demo", f"model={tiny_model()}", setting, f"output={tmp_path / 'out'}", fails=True)
    assert not (tmp_path / "out").exists()


def test_the_demos_test_puzzles_share_no_rules_and_no_matrix_with_its_training_puzzles():
    splits = select(load_recipe("demo").data).splits
    seen, tested = Seen.of([*splits["train"], *splits["validation"]]), [*splits["test"], *splits["ood"]]
    assert seen.among(tested) == [False] * 208
    assert len({puzzle.template for puzzle in splits["test"]}) > 1  # or its interval would run from 0 to 100
