"""What a report says of a trained model, and its curves."""

import json
import shutil
from pathlib import Path

import pytest

from vcog_train.reporting.curves import training_charts
from vcog_train.reporting.responders import responder_table
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.report import report


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Release 0.1.0 kept nothing of the training with its scores."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.1.0.zip", tmp_path / "stored")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "stored"


def charts_of(*folders):
    found = report(folders)
    return {chart.table.title: chart for chart in training_charts(found.entries, found.other_runs)}


def test_an_old_evaluation_is_described_by_the_run_beside_it(stored, tmp_path):
    (entry,) = report(stored / "scores").entries
    (row,) = responder_table([entry]).records
    assert entry.run == stored / "finished" and "LoRA of rank 1" in row["recipe"] and "4 puzzles" in row["trained_on"]
    assert "elsewhere" not in report(stored, tmp_path / "page.html").read_text()
    logged = [json.loads(line) for line in (entry.run / "log.jsonl").read_text().splitlines()]
    assert charts_of(stored / "scores")["Loss"].table.records[-1] == {
        "run": "finished",
        "update": 2,
        "loss": logged[1]["loss"],
        "validation_loss": logged[2]["validation_loss"],
    }


def test_another_run_of_the_same_name_is_not_taken_for_it(stored, tmp_path):
    away = shutil.move(stored / "finished", tmp_path / "far" / "away" / "moved")
    (stored / "whole").rename(stored / "finished")
    assert not charts_of(stored / "scores")
    assert "whose run is not at hand" in str(report(stored / "scores"))
    assert report([stored / "scores", away]).entries[0].run == away


def test_an_evaluation_without_a_folder_knows_its_run(trained_run):
    result = evaluate(trained_run(), settings={"eval.max_new_tokens": 1})
    assert "Loss" in charts_of(result) and "tiny-qwen2_vl, tuned on" in str(report(result))


def test_every_measure_and_stage_is_drawn_and_a_long_log_is_averaged(stored):
    run = stored / "finished"
    lines = [{"step": step, "loss": 1 / step**2, "reward": -1} for step in range(1, 1001)]
    lines += [{"step": step, "validation_accuracy": step / 2000} for step in (500, 1000)]
    (run / "log.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"step": 1001, "lo')
    (run / "perception").mkdir()
    (run / "perception" / "log.jsonl").write_text('{"step": 1, "loss": 0}\n{"step": 1, "source_accuracy/cell": 1}\n')
    charts = charts_of(stored / "scores")
    stage = [f"{title} in the perception stage" for title in ("Loss", "Cells named rightly")]
    assert list(charts) == [*stage, "Loss", "Reward", "Validation accuracy"]
    assert [point.y for point in charts["Validation accuracy"].traces[0].points] == [0.25, 0.5]
    first, *others = charts["Loss"].table.records
    assert len(others) == 99 and first["loss"] == pytest.approx(sum(1 / n**2 for n in range(1, 11)) / 10)
    assert all(0 <= point.y <= 1 for chart in charts.values() for trace in chart.traces for point in trace.points)


def test_a_run_that_was_never_scored_has_its_curves(stored, vcog):
    assert "Training" in report(stored / "unfinished", stored / "page.html").read_text()
    assert charts_of(stored / "scores", stored / "whole")["Loss"].table.column("run")[-1] == "whole"
    assert "only runs" in vcog("report", stored / "whole", fails=True)
