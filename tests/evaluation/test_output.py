"""An evaluation's folder: whose it is, and when it is still current."""

import importlib.metadata
import json

import pytest
from api_server import serve
from exams import Oracle, metrics, rows, scores, served

from vcog_train.evaluation import runner
from vcog_train.runs.metrics import Metrics


@pytest.mark.parametrize("names", [["predictions.jsonl"], ["metrics.json"], ["unfinished/notes.txt"], ["unfinished"]])
def test_a_users_files_are_never_replaced(names, source, vcog, tmp_path):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"format": 1}')
    assert "not an evaluation" in vcog(
        "eval", "model=random", f"data.source={source}", f"output={tmp_path}", fails=True
    )
    assert all((tmp_path / name).read_text() == '{"format": 1}' for name in names)


def test_a_job_killed_between_its_two_files_carries_on(source, vcog, tmp_path, monkeypatch):
    words = ["eval", "model=random", f"data.source={source}", f"output={tmp_path}"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Metrics, "write", lambda *_: 1 / 0)
        vcog(*words)
    vcog(*words)
    assert scores(tmp_path)["total"] == 7


def test_results_of_other_code_are_scored_again_and_kept(source, vcog, tmp_path, monkeypatch):
    words = ["eval", "model=solver", f"data.source={source}", f"output={tmp_path}"]
    with monkeypatch.context() as patch:
        patch.setattr(runner, "code_digest", lambda: "older")
        patch.setattr("vcog_train.evaluation.predictions.find_answer", lambda reply, letters: None)
        vcog(*words)
        assert "already holds" in vcog(*words) and scores(tmp_path)["correct"] == 0
    assert "scored again" in vcog(*words) and scores(tmp_path)["correct"] > 0
    assert metrics(tmp_path)["version"] == importlib.metadata.version("vcog-train")
    (kept,) = tmp_path.glob("superseded/*/metrics.json")
    assert json.loads(kept.read_text())["code"] == "older"


def test_prose_answers_count_and_a_servers_replies_are_not_bought_twice(source, vcog, tmp_path, monkeypatch):
    oracle = Oracle(source)
    with serve(lambda request: f"So the answer is **{oracle.right(request)[8]}**.") as server:
        with monkeypatch.context() as patch:
            patch.setattr(runner, "code_digest", lambda: "older")
            patch.setattr("vcog_train.evaluation.predictions.find_answer", lambda reply, letters: None)
            vcog(*served(server, source, tmp_path))
        printed = vcog(*served(server, source, tmp_path))
        assert len(server.requests) == 7
    assert (scores(tmp_path)["correct"], scores(tmp_path)["in_format"]) == (7, 0) and "format: 0.0%" in printed
    assert all(row["content"] for row in rows(tmp_path))
