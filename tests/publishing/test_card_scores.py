"""What the card says of scores in each format of the metrics, and of the split."""

import json
import re
import shutil

import pytest

from vcog_train.cli.main import main
from vcog_train.model.loading import PretrainedVLM
from vcog_train.publishing.card import model_card
from vcog_train.publishing.card_scores import own_scores
from vcog_train.runs.export_record import ExportRecord
from vcog_train.runs.resolving import resolve_model


def card_of(values):
    return model_card(ExportRecord.model_validate(values))


def figure(correct, total):
    sizes = {"puzzles": total, "templates": total}
    return {"correct": correct, "total": total, "accuracy": correct / total, "interval": [0.0, 1.0]} | sizes


def benchmark(score, **more):
    statuses = {"ok": score["total"]}
    return score | {"chance": 0.25, "statuses": statuses, "options_only": figure(1, score["total"])} | more


@pytest.fixture(scope="module")
def folder(trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    run = shutil.copytree(trained_run(), folder / "run")
    assert main(["eval", f"model={run}", "eval.max_new_tokens=2", "data.limit=1", f"output={folder / 'scores'}"]) == 0
    shutil.rmtree(run / "scores")
    assert main(["export", str(run), f"output={folder / 'export'}"]) == 0
    return folder


@pytest.fixture
def record(folder):
    return json.loads((folder / "export" / "vcog.json").read_text())


@pytest.fixture
def scores(folder, record, tmp_path):
    """The card's text on scores, given what differs in the metrics."""

    def text(benchmarks, data=None, **changes):
        metrics = json.loads((folder / "scores" / "metrics.json").read_text())
        metrics |= {"format": 2, "version": "0.2.0", "benchmarks": benchmarks} | changes
        metrics["data"] |= data or {}
        (tmp_path / "metrics.json").write_text(json.dumps(metrics))
        resolved = resolve_model(str(folder / "run"))
        record["export"]["scores"] = own_scores(resolved, PretrainedVLM.open(resolved.base, None), [str(tmp_path)])
        return card_of(record).split("## Scores")[1].split("## Use")[0]

    return text


MIXED = {"seen": figure(6, 6), "unseen": figure(1, 4)}


def test_the_score_is_on_unseen_puzzles(scores):
    text = scores({"mars": benchmark(figure(1, 4), by_training=MIXED, including_seen=figure(7, 10), in_format=0.5)})
    assert "leaves out 6 seen in training (all 10: 70.0%) | 25.0% (1/4); 50.0% in format |" in text
    assert "vcog-train 0.2.0 |" in text and "0.1.0" not in text and "not test scores" not in text


def test_a_score_of_the_first_format_is_also_given_on_unseen_puzzles(scores):
    result = benchmark(figure(7, 10), by_training=MIXED, statuses={"ok": 8, "truncated": 2})
    text = scores({"mars": result}, format=1, version=None)
    assert "leaves out 6 seen in training (all 10: 70.0%) | 25.0% (1/4; 2 of all 10 with no answer) |" in text
    assert "| 10.0% (of all 10) |" in text and "from vcog-train 0.1.0" in text and "% in format" not in text


def test_a_test_of_seen_puzzles_alone_says_so(scores):
    text = scores({"generated": benchmark(figure(6, 6), by_training={"seen": figure(6, 6)})})
    assert "**all 6 were seen in training** | 100.0% (6/6) |" in text


def test_ravens_variants_are_tests_beside_any_split(scores):
    results = dict.fromkeys(["generated", "i-raven", "raven-fair"], benchmark(figure(1, 4)))
    results["pgm-like"] = benchmark(figure(1, 4), by_configuration={})
    tests, others = scores(results, {"scored": ["train", "test", "raven"]}).split("not test scores")
    assert re.findall(r"(?m)^\| (\S+) \| raven of", tests) == ["i-raven", "raven-fair", "pgm-like"]
    assert "| generated |" in others


def test_another_set_that_is_scored_whole_is_a_test(scores):
    results = {"custom": benchmark(figure(1, 4), by_training={"unseen": figure(1, 4)})}
    assert "not test scores" not in scores(results, {"source": "mine", "scored": ["train", "test"]})
    assert "not test scores" in scores(results, {"scored": ["validation"]})


def test_the_split_is_not_said_to_be_by_template_where_it_may_not_be(record):
    record["data"]["benchmarks"] = ["custom"]
    assert "| The source's own, where it states one. Otherwise: custom puzzles one by one" in card_of(record)
    assert "| Dealt by vcog-train, whatever split the source states" in card_of(record | {"first_format": 1})


def test_an_export_of_the_first_format_opens_with_its_scores_on_unseen_puzzles(record):
    about = {"benchmark": "mars", "source": "s", "split": "paper", "scored": ["test"], "limit": None, "protocol": []}
    record["export"]["scores"] = [benchmark(figure(7, 10), by_training=MIXED, **about)]
    (score,) = ExportRecord.model_validate(record | {"format": 1}).export.scores
    assert (score.correct, score.total, score.including_seen.accuracy) == (1, 4, 0.7)


def test_grpos_rewards_are_listed_with_their_weights(record):
    record["recipe"]["train"]["method"] = "grpo"
    assert re.search(r"weighted \S+ for the answer, \S+ for the format and \S+ for true claims \|", card_of(record))
