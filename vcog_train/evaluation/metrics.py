"""Predictions as scores. Whatever is not a parsed, right answer counts as wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, get_args

from vcog_train.evaluation.people import beside_people
from vcog_train.evaluation.predictions import PUBLISHED_OPTIONS, USAGE, Prediction, Status
from vcog_train.evaluation.statistics import interval
from vcog_train.puzzles.names import is_raven
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.runs.resolving import METRICS_FORMAT

FORMAT = METRICS_FORMAT
METRICS = "metrics.json"


def measure(predictions: Iterable[Prediction]) -> dict[str, Any]:
    return {name: _benchmark(name, group) for name, group in grouped(predictions, lambda p: p.benchmark).items()}


def headline(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Those that a benchmark's own score is of: all but the puzzles seen in training, unless every one was."""
    return [p for p in predictions if not p.seen] or list(predictions)


def score(
    predictions: Sequence[Prediction], right: Callable[[Prediction], bool] = lambda p: p.correct
) -> dict[str, Any]:
    correct, puzzles = sum(map(right, predictions)), len({p.id for p in predictions})
    return {
        "correct": correct,
        "total": len(predictions),
        "accuracy": correct / len(predictions),
        "interval": list(interval(((p.template, right(p)) for p in predictions), puzzles)),
        "puzzles": puzzles,
        "templates": len({p.template for p in predictions}),
    }


def _benchmark(name: str, everything: list[Prediction]) -> dict[str, Any]:
    predictions = headline(everything)
    options = [len(p.order) if p.order else PUBLISHED_OPTIONS.get(name) for p in predictions]
    statuses = Counter(p.status for p in predictions)
    breakdowns: dict[str, Callable[[Prediction], Any]] = {
        "by_level": lambda p: p.level,
        "by_distractors": lambda p: p.distractors,
        "by_configuration" if is_raven(name, predictions[0].layout) else "by_layout": lambda p: p.layout,
    }
    result = score(predictions) | {
        "chance": fmean(1 / count for count in options if count) if all(options) else None,
        "statuses": {status: statuses[status] for status in get_args(Status)},
    }
    for title, key in breakdowns.items():
        result[title] = {str(value): score(group) for value, group in grouped(predictions, key).items()}
    by_training = grouped(everything, lambda p: None if p.seen is None else "seen" if p.seen else "unseen")
    result["by_training"] = {value: score(group) for value, group in by_training.items()}
    if len(predictions) < len(everything):
        result["including_seen"] = score(everything)
    if all(p.in_format is not None for p in predictions):
        result["in_format"] = fmean(bool(p.in_format) for p in predictions)
    counted = {name: [count for p in everything if (count := getattr(p, name)) is not None] for name in USAGE}
    if usage := {name: sum(counts) for name, counts in counted.items() if counts}:
        result["usage"] = usage
    if kinds := Counter(p.error_kind for p in predictions if p.error_kind):
        result["error_kinds"] = dict(kinds.most_common())
    if people := beside_people(predictions):
        result["people"] = people
    if all(p.likeliest for p in predictions):
        result["letter_likelihood"] = score(predictions, lambda p: p.likeliest == p.answer)
    if all(p.options_only for p in predictions):
        result["options_only"] = score(predictions, lambda p: p.options_only == p.answer)
        if unaided := [p for p in predictions if p.options_only != p.answer]:
            result["where_options_only_fails"] = score(unaided)
    if all(p.order for p in predictions):  # in the authors' files the letters are not the ones that were shown
        result["letters"] = _letters(predictions)
    return result | _of_protocol(predictions)


def _letters(predictions: list[Prediction]) -> dict[str, Any]:
    """`bias` is the share of the choices that would have to move for them to be spread as the keys are."""
    letters = LETTERS[: max(len(p.order or ()) for p in predictions)]
    parsed = [p for p in predictions if p.predicted]
    chosen, keys = Counter(p.predicted for p in parsed), Counter(p.answer for p in parsed)
    return {
        "chosen": {letter: chosen[letter] for letter in letters},
        "keys": {letter: keys[letter] for letter in letters},
        "bias": sum(max(0, chosen[letter] - keys[letter]) for letter in letters) / len(parsed) if parsed else None,
        "by_answer": {letter: score(group) for letter, group in grouped(predictions, lambda p: p.answer).items()},
    }


def _of_protocol(predictions: list[Prediction]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    if all(p.rotation is not None and p.order for p in predictions):
        puzzles = grouped(predictions, lambda p: p.id)
        # A rotation that a file lacks is not a right one.
        result["all_rotations_right"] = score(
            [group[0] for group in puzzles.values()],
            lambda first: sum(p.correct for p in puzzles[first.id]) == len(first.order or ()),
        )
    if rounds := max(len(p.earlier_rounds) for p in predictions):
        result["by_round"] = {str(n + 1): score(predictions, _right_in_round(n)) for n in range(rounds)}
        result["by_round"][str(rounds + 1)] = score(predictions)
    if all(p.descriptions_decide is not None for p in predictions):
        result["undecidable_by_descriptions"] = len({p.id for p in predictions if not p.descriptions_decide})
        if decided := [p for p in predictions if p.descriptions_decide]:
            result["where_descriptions_decide"] = score(decided)
    return result


def _right_in_round(index: int) -> Callable[[Prediction], bool]:
    return lambda p: index < len(p.earlier_rounds) and p.earlier_rounds[index].predicted == p.answer


def grouped(predictions: Iterable[Prediction], key: Callable[[Prediction], Any]) -> dict[Any, list[Prediction]]:
    groups = defaultdict(list)
    for prediction in predictions:
        if (value := key(prediction)) is not None:
            groups[value].append(prediction)
    return dict(sorted(groups.items()))
