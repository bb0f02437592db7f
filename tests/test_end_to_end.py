import json

import pytest
from tiny import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_trains_and_is_scored(family, trained_run, vcog, tmp_path):
    run = trained_run(family)
    log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    losses = [entry["loss"] for entry in log if "loss" in entry]
    assert len(losses) == 5 and losses[-1] < losses[0]

    vcog("eval", f"model={run}", f"output={tmp_path}", "eval.max_new_tokens=6", "eval.likelihood=true")
    scores = json.loads((tmp_path / "metrics.json").read_text())["benchmarks"]["generated"]
    assert scores["total"] == scores["letter_likelihood"]["total"] == scores["by_training"]["unseen"]["total"] == 7
