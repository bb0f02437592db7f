"""Predictions as scores. Whatever is not a parsed, right answer counts as wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, get_args

from vcog_train.eval.people import beside_people
from vcog_train.eval.predictions import Prediction, Status
from vcog_train.eval.statistics import interval

FORMAT = 1
METRICS = "metrics.json"

_PUBLISHED_OPTIONS = {"mars": 4, "raven": 8}


def measure(predictions: Iterable[Prediction]) -> dict[str, Any]:
    return {name: _benchmark(name, group) for name, group in _grouped(predictions, lambda p: p.benchmark).items()}


def score(
    predictions: Sequence[Prediction], right: Callable[[Prediction], bool] = lambda p: p.correct
) -> dict[str, Any]:
    correct = sum(map(right, predictions))
    return {
        "correct": correct,
        "total": len(predictions),
        "accuracy": correct / len(predictions),
        "interval": list(interval((p.template, right(p)) for p in predictions)),
        "templates": len({p.template for p in predictions}),
    }


def _benchmark(name: str, predictions: list[Prediction]) -> dict[str, Any]:
    options = [len(p.order) if p.order else _PUBLISHED_OPTIONS.get(name) for p in predictions]
    statuses = Counter(p.status for p in predictions)
    breakdowns: dict[str, Callable[[Prediction], Any]] = {
        "by_level": lambda p: p.level,
        "by_distractors": lambda p: p.distractors,
        "by_configuration" if name == "raven" else "by_layout": lambda p: p.layout,
        "by_training": lambda p: None if p.seen is None else "seen" if p.seen else "unseen",
    }
    result = score(predictions) | {
        "chance": fmean(1 / count for count in options if count) if all(options) else None,
        "statuses": {status: statuses[status] for status in get_args(Status)},
    }
    for title, key in breakdowns.items():
        result[title] = {str(value): score(group) for value, group in _grouped(predictions, key).items()}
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
    return result


def _grouped(predictions: Iterable[Prediction], key: Callable[[Prediction], Any]) -> dict[Any, list[Prediction]]:
    groups = defaultdict(list)
    for prediction in predictions:
        if (value := key(prediction)) is not None:
            groups[value].append(prediction)
    return dict(sorted(groups.items()))
