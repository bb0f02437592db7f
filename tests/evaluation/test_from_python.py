"""`evaluate` and `score` as functions."""

import json
import logging
import shutil
from dataclasses import replace

import pytest
from api_server import Refusal, serve
from exams import metrics, rows

from vcog_train.chat import Reply
from vcog_train.config import load_recipe
from vcog_train.errors import UserError
from vcog_train.evaluation import runner
from vcog_train.suites.exposure import NOTES
from vcog_train.workflows.ask import ask
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.prepare import load_puzzles
from vcog_train.workflows.score import score


@pytest.fixture(scope="module")
def puzzles(source):
    return load_puzzles(source, "all")


def test_without_an_output_nothing_is_written(source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = evaluate("solver", source, recipe=load_recipe("vcog", {"output": "run"}))
    assert result.metrics.benchmarks["generated"].accuracy == 1 and result.folder is None
    assert repr(result) == "<Evaluation of solver: generated 100.0%>"
    assert not any(tmp_path.iterdir()) and not capsys.readouterr().out
    assert score(result.predictions).metrics.benchmarks == result.metrics.benchmarks
    with pytest.raises(UserError, match=r"predictions\[7\].*twice"):
        score(result.predictions * 2)


def test_all_of_a_list_is_scored_in_its_order_and_comes_back_as_it_was_stored(puzzles, tmp_path):
    listed = [*puzzles[::-4], replace(puzzles[-1], id=f"copy/{puzzles[-1].id}")]
    result = evaluate("random", listed, tmp_path)
    assert [p.id for p in result.predictions] == [p.id for p in result.puzzles] == [p.id for p in listed]
    assert evaluate("random", listed, tmp_path) == result


def test_a_list_that_makes_no_score_is_refused(puzzles):
    for listed, message in [([], "empty"), (puzzles[:1] * 2, "2 puzzles have the id"), ([puzzles[0], "a"], "type str")]:
        with pytest.raises(UserError, match=message):
            evaluate("random", listed)
    with pytest.raises(UserError, match="all of a list is scored"):
        evaluate("random", puzzles, settings={"data.limit": 2})


@pytest.mark.parametrize(
    ("model", "key", "value"),
    [
        ("./local", "api.timeout", 9),
        ("openai:test", "image_size", 56),
        ("openai:test", "base", "other"),
        ("openai:test", "eval.precision", "fp32"),
        ("random", "image_size", 56),
        ("random", "eval.max_new_tokens", 9),
        ("py:mine:reply", "eval.max_new_tokens", 9),
        ("random", "data.generator.count", 9),
        ("random", "data.reasoning", "none"),
    ],
)
def test_a_setting_that_would_not_be_read_is_refused(model, key, value, puzzles, source):
    with pytest.raises(UserError, match=key):
        evaluate(model, source, settings={key: value})
    with pytest.raises(UserError, match=key):
        ask(model, puzzles[0].matrix, puzzles[0].options, {key: value})


def test_a_recipe_may_hold_settings_for_other_responders(source):
    recipe = load_recipe("vcog", {"model": "random", "data.source": source, "image_size": 56, "api.timeout": 9})
    assert len(evaluate(recipe=recipe).predictions) == 7


def test_the_raven_note_covers_its_variants(trained_run, puzzles, tmp_path):
    run = shutil.copytree(trained_run("qwen2_vl", "train.save_every=2"), tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record["data"]["exposure"] = ["raven_kinds"]
    (run / "run.json").write_text(json.dumps(record))

    def note(**facts):
        return evaluate(run, [replace(puzzles[0], **facts)], settings={"eval.max_new_tokens": 1}).metrics.note

    assert note(benchmark="raven-fair") == note(benchmark="mesh", layout="2x2Grid") == NOTES["raven_kinds"]
    assert note() is None


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_thoughts_and_usage_are_stored_and_survive_other_code(provider, puzzles, tmp_path, monkeypatch):
    reply = Reply(" <answer>A</answer>\n", reasoning="Hmm", input_tokens=9, output_tokens=7, reasoning_tokens=5)
    with serve(lambda request: reply) as server:
        settings = {"api.base_url": server.url(provider), "eval.rounds": 2}
        first = evaluate(f"{provider}:test", puzzles[:3], tmp_path, settings)
        monkeypatch.setattr(runner, "code_digest", lambda: "newer")
        assert evaluate(f"{provider}:test", puzzles[:3], tmp_path, settings).predictions == first.predictions
    assert len(server.requests) == 6 and metrics(tmp_path)["code"] == "newer"
    usage = {"input_tokens": 54, "output_tokens": 42, "reasoning_tokens": 30}
    assert metrics(tmp_path)["benchmarks"]["generated"]["usage"] == usage
    for row in rows(tmp_path):
        assert (row["reasoning"], row["earlier_rounds"][0]["reasoning"], row["output_tokens"]) == ("Hmm", "Hmm", 14)


def test_other_code_pays_only_for_the_requests_that_failed(puzzles, tmp_path, monkeypatch):
    with serve(lambda request: Refusal(400) if len(server.requests) == 1 else "A") as server:
        settings = {"api.base_url": server.url("openai"), "api.concurrency": 1}
        assert evaluate("openai:test", puzzles[:3], tmp_path, settings).metrics.failed_requests == 1
        monkeypatch.setattr(runner, "code_digest", lambda: "newer")
        assert evaluate("openai:test", puzzles[:3], tmp_path, settings).metrics.failed_requests == 0
    assert len(server.requests) == 4


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_no_log_line_or_error_holds_a_served_models_path_or_token(provider, puzzles, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vcog_train"), "propagate", True)
    caplog.set_level(logging.INFO, "vcog_train")
    caplog.set_level(logging.INFO)
    model = f"{provider}:/home/alice/tuned"
    with serve(lambda request: Refusal(400, f"{model} at {server.url(provider)}")) as server:
        server.prefix = "/tok3n-0123456789"
        settings = {"api.base_url": server.url(provider)}
        with pytest.raises(UserError, match="every request") as scoring:
            evaluate(model, puzzles[:1], settings=settings)
        with pytest.raises(UserError, match="did not answer") as asking:
            ask(model, puzzles[0].matrix, puzzles[0].options, settings)
    shown = f"{caplog.text} {scoring.value} {asking.value}"
    assert "Scoring" in shown and "HTTP Request" in shown and "alice" not in shown and "tok3n" not in shown
    assert (logging.getLogger("httpx2").level, logging.getLogger("httpx2").filters) == (logging.NOTSET, [])


def test_ask_takes_a_puzzle_or_its_parts(puzzles):
    assert [ask("solver", puzzle).choice for puzzle in puzzles[:3]] == [puzzle.key for puzzle in puzzles[:3]]
    with pytest.raises(UserError, match="brings its own options"):
        ask("solver", puzzles[0], puzzles[0].options)
    with pytest.raises(UserError, match="give the matrix's options"):
        ask("solver", puzzles[0].matrix)
