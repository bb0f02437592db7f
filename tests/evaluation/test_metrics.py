import json

import numpy as np
import pytest
from scipy.stats import binomtest

from vcog_train.errors import UserError
from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.statistics import interval
from vcog_train.runs.metrics import Metrics


def prediction(name, predicted, answer="A", **others):
    fields = {"template": str(name), "order": (0, 1, 2, 3), "status": "ok" if predicted else "unparsed"} | others
    marks = {"predicted": predicted, "answer": answer, "correct": predicted == answer}
    return Prediction(id=name, benchmark="custom", reply="", **marks, **fields)


def test_independent_puzzles_get_wilsons_interval():
    expected = binomtest(150, 560).proportion_ci(method="wilson")
    assert interval((str(i), i < 150) for i in range(560)) == pytest.approx(expected, abs=3e-4)


def test_copies_within_a_template_add_no_certainty():
    once = interval((str(t), t < 10) for t in range(27))
    assert interval((str(t), t < 10) for t in range(27) for _ in range(6)) == pytest.approx(once)
    assert interval([("only", 1), ("only", 0)]) == (0, 1)
    assert interval((str(t), 1) for t in range(27) for _ in range(6))[0] < 0.9


def test_the_interval_covers_the_truth_when_templates_differ():
    draws = np.random.default_rng(0)
    covered = 0
    for _ in range(1000):
        right = draws.random((27, 6)) < draws.beta(0.6, 0.9, (27, 1))
        low, high = interval((str(t), score) for t, row in enumerate(right.tolist()) for score in row)
        covered += low <= 0.4 <= high
    assert 935 <= covered <= 980


def test_failures_count_as_wrong_and_are_told_apart():
    result = measure(
        [
            prediction(1, "A", level=1, seen=True, options_only="A", likeliest="B"),
            prediction(2, "A", level=2, seen=False, options_only="B", likeliest="B"),
            prediction(3, None, level=2, seen=False, options_only="B", likeliest="A"),
            prediction(4, None, level=2, seen=False, options_only="A", likeliest="B", status="truncated"),
            prediction(5, None, level=2, seen=False, options_only="A", likeliest="B", status="error"),
        ]
    )["custom"]
    assert result.statuses == {"ok": 1, "unparsed": 1, "truncated": 1, "error": 1} and result.chance == 0.25
    parts = [result, result.by_level["2"], result.by_training["seen"], result.letter_likelihood]
    parts += [result.options_only, result.where_options_only_fails]
    assert [(part.correct, part.total) for part in parts] == [(1, 4), (1, 4), (1, 1), (1, 4), (2, 4), (1, 2)]
    assert (result.including_seen.correct, result.including_seen.total) == (2, 5)


def test_rotations_do_not_pass_for_more_puzzles():
    always_a = measure(prediction(i, "A", "ABCD"[turn], rotation=turn) for i in range(20) for turn in range(4))[
        "custom"
    ]
    assert (always_a.correct, always_a.total, always_a.puzzles) == (20, 80, 20)
    assert always_a.interval == pytest.approx(interval((str(i), i < 5) for i in range(20)), abs=0.01)
    assert always_a.letters.bias == 0.75 and always_a.letters.by_answer["A"].accuracy == 1
    assert (always_a.all_rotations_right.correct, always_a.all_rotations_right.total) == (0, 20)


def test_a_missing_rotation_is_not_a_right_one():
    perfect = [prediction(i, "ABCD"[turn], "ABCD"[turn], rotation=turn) for i in range(2) for turn in range(4)]
    result = measure(perfect[:-1])["custom"]
    assert result.all_rotations_right.correct == 1 and result.letters.bias == 0


def test_what_does_not_apply_is_absent_and_format_1_loses_its_seen_puzzles(tmp_path):
    replies = [prediction(1, "A", seen=True), prediction(2, "B", seen=False), prediction(3, "A", seen=False)]
    metrics = Metrics(model="mine", benchmarks=measure(replies))
    metrics.write(tmp_path / "metrics.json")
    stored = json.loads((tmp_path / "metrics.json").read_text())
    score = stored["benchmarks"]["custom"]
    assert Metrics.read(tmp_path) == metrics and not {"note", "usage", "by_configuration"} & {*stored, *score}

    score |= score.pop("including_seen")
    (tmp_path / "metrics.json").write_text(json.dumps(stored | {"format": 1}))
    assert Metrics.read(tmp_path).benchmarks == metrics.benchmarks


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 3}', "upgrade"), ('{"format": 2}', "model: Field required")]
)
def test_other_files_are_not_taken_for_metrics(text, message, tmp_path):
    (tmp_path / "metrics.json").write_text(text)
    with pytest.raises(UserError, match=message):
        Metrics.read(tmp_path)
