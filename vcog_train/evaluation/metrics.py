"""Predictions as scores. Whatever is not a parsed, right answer counts as wrong."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeVar, get_args

from vcog_train.evaluation.people import beside_people
from vcog_train.evaluation.predictions import USAGE, Prediction, Status
from vcog_train.evaluation.statistics import interval
from vcog_train.evaluation.voting import leaders
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.runs.metrics import BenchmarkScore, Letters, Score, Votes
from vcog_train.suites import BENCHMARKS, benchmark_named

Key = TypeVar("Key", bound=str | int)
Predictions = Sequence[Prediction]

UNSTATED = "(none)"  # the group of the puzzles that have no level, category or split where others do

_DIFFICULTIES = ("very easy", "easy", "simple", "medium", "moderate", "normal", "hard", "difficult", "very hard")
_FROM_PIXELS = re.compile(r"-[0-9a-f]{16,}$")  # a template that was named after its matrix, for want of a stated one


def measure(predictions: Iterable[Prediction]) -> dict[str, BenchmarkScore]:
    return {name: _benchmark(name, group) for name, group in grouped(predictions, lambda p: p.benchmark).items()}


def headline(predictions: Predictions) -> list[Prediction]:
    """Those that a benchmark's own score is of: all but the puzzles seen in training, unless every one was."""
    return [p for p in predictions if not p.seen] or list(predictions)


def score(predictions: Predictions, right: Callable[[Prediction], bool] = lambda p: p.correct) -> Score:
    correct, puzzles = sum(map(right, predictions)), len({p.id for p in predictions})
    return Score(
        correct=correct,
        total=len(predictions),
        accuracy=correct / len(predictions),
        interval=interval(((p.template, right(p)) for p in predictions), puzzles),
        puzzles=puzzles,
        templates=len({p.template for p in predictions}),
    )


def option_count(prediction: Prediction) -> int | None:
    if prediction.order:
        return len(prediction.order)
    return prediction.option_count or benchmark_named(prediction.benchmark, prediction.layout).options


def grouped(predictions: Iterable[Prediction], key: Callable[[Prediction], Key | None]) -> dict[Key, list[Prediction]]:
    groups = defaultdict(list)
    for prediction in predictions:
        if (value := key(prediction)) is not None:
            groups[value].append(prediction)
    return {value: groups[value] for value in in_order(groups)}


def in_order(names: Iterable[Key]) -> list[Key]:
    """As a reader expects: 2 before 10, also inside a name, and easy before hard."""

    def place(name: str | int) -> tuple[int, list[str | int], str]:
        text = str(name).lower()
        rank = _DIFFICULTIES.index(text) if text in _DIFFICULTIES else len(_DIFFICULTIES)
        parts = [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]
        return rank, parts, str(name)

    return sorted(names, key=place)


def _benchmark(name: str, everything: Predictions) -> BenchmarkScore:
    predictions = headline(everything)
    benchmark = benchmark_named(name, predictions[0].layout)
    options = list(map(option_count, predictions))
    singles = [single for p in predictions for single in p.singles]
    by_layout, has_configurations = _by(predictions, lambda p: p.layout), benchmark.grouped_by == "configuration"
    by_split = _all_by(predictions, lambda p: p.split)
    controlled = _if_all(predictions, lambda p: p.options_only)
    described = _if_all(predictions, lambda p: p.descriptions_decide)
    with_format = _if_all(singles, lambda p: p.in_format)
    ordered = _if_all(predictions, lambda p: p.order)  # in the authors' files the letters are not those shown
    return BenchmarkScore(
        **dict(score(predictions)),
        chance=fmean(1 / count for count in options if count) if all(options) else None,
        statuses=_statuses(predictions),
        by_level=_by(predictions, lambda p: p.level) if name in BENCHMARKS else _all_by(predictions, lambda p: p.level),
        by_category=_all_by(predictions, lambda p: p.category) or None,
        by_split=by_split if len(by_split) > 1 else None,
        by_template=None if name in BENCHMARKS else _by_template(predictions),
        by_distractors=_by(predictions, lambda p: p.distractors),
        by_layout=None if has_configurations else by_layout,
        by_configuration=by_layout if has_configurations else None,
        by_training=_by(everything, lambda p: {True: "seen", False: "unseen", None: None}[p.seen]),
        including_seen=score(everything) if len(predictions) < len(everything) else None,
        in_format=fmean(bool(p.in_format) for p in with_format) if with_format else None,
        usage=_usage(everything) or None,
        error_kinds=dict(Counter(p.error_kind for p in predictions if p.error_kind).most_common()) or None,
        people=beside_people(predictions),
        votes=_votes(predictions, singles) if all(p.samples for p in predictions) else None,
        letter_likelihood=_if_any(_if_all(predictions, lambda p: p.likeliest), lambda p: p.likeliest == p.answer),
        options_only=_if_any(controlled, lambda p: p.options_only == p.answer),
        without_option_images=len({p.id for p in predictions if p.option_images is False}) or None,
        where_options_only_fails=_if_any([p for p in controlled if p.options_only != p.answer]),
        letters=_letters(ordered) if ordered else None,
        all_rotations_right=_all_rotations_right(_if_all(ordered, lambda p: p.rotation)),
        by_round=_by_round(singles),
        undecidable_by_descriptions=len({p.id for p in described if not p.descriptions_decide}) if described else None,
        where_descriptions_decide=_if_any([p for p in described if p.descriptions_decide]),
    )


def _if_all(predictions: Predictions, value: Callable[[Prediction], object]) -> Predictions:
    """The predictions if each has this value, and otherwise none: a figure over some would pass for one over all."""
    return predictions if all(value(p) is not None for p in predictions) else []


def _if_any(predictions: Predictions, right: Callable[[Prediction], bool] = lambda p: p.correct) -> Score | None:
    return score(predictions, right) if predictions else None


def _by(predictions: Predictions, key: Callable[[Prediction], Key | None]) -> dict[str, Score]:
    return {str(value): score(group) for value, group in grouped(predictions, key).items()}


def _all_by(predictions: Predictions, key: Callable[[Prediction], Key | None]) -> dict[str, Score]:
    """The groups add up to the whole. People type these labels, so `Shape.` is `shape`, under the first spelling."""
    spellings: dict[str, str] = {}

    def label(prediction: Prediction) -> str | None:
        if (value := key(prediction)) is None:
            return None
        return spellings.setdefault(unicodedata.normalize("NFKC", str(value)).casefold().rstrip("."), str(value))

    groups, rest = _by(predictions, label), [p for p in predictions if key(p) is None]
    return groups | {UNSTATED: score(rest)} if groups and rest else groups


def _by_template(predictions: Predictions) -> dict[str, Score] | None:
    stated = [p for p in predictions if not _FROM_PIXELS.search(p.template)]
    if not 1 < len({p.template for p in stated}) < len({p.id for p in stated}):
        return None
    return _all_by(
        predictions, lambda p: None if _FROM_PIXELS.search(p.template) else p.template.removeprefix(f"{p.benchmark}-")
    )


def _statuses(predictions: Predictions) -> dict[str, int]:
    counts = Counter(p.status for p in predictions)
    return {status: counts[status] for status in get_args(Status)}


def _votes(predictions: Predictions, singles: Predictions) -> Votes:
    return Votes(
        samples=max(len(p.samples) for p in predictions),
        single_sample=score(singles),
        statuses=_statuses(singles),
        ties=sum(len(leaders(vote.predicted for vote in p.samples)) > 1 for p in predictions),
    )


def _usage(predictions: Predictions) -> dict[str, int]:
    counted = {name: [count for p in predictions if (count := getattr(p, name)) is not None] for name in USAGE}
    return {name: sum(counts) for name, counts in counted.items() if counts}


def _letters(predictions: Predictions) -> Letters:
    letters = LETTERS[: max(len(p.order or ()) for p in predictions)]
    parsed = [p for p in predictions if p.predicted]
    chosen, keys = Counter(p.predicted for p in parsed), Counter(p.answer for p in parsed)
    return Letters(
        chosen={letter: chosen[letter] for letter in letters},
        keys={letter: keys[letter] for letter in letters},
        bias=sum(max(0, chosen[letter] - keys[letter]) for letter in letters) / len(parsed) if parsed else None,
        by_answer=_by(predictions, lambda p: p.answer),
    )


def _all_rotations_right(predictions: Predictions) -> Score | None:
    """A rotation that a file lacks is not a right one."""
    puzzles = grouped(predictions, lambda p: p.id)
    firsts = [group[0] for group in puzzles.values()]
    return _if_any(firsts, lambda first: sum(p.correct for p in puzzles[first.id]) == len(first.order or ()))


def _by_round(predictions: Predictions) -> dict[str, Score] | None:
    earlier = max(len(p.earlier_rounds) for p in predictions)
    if not earlier:
        return None
    scores = [*(score(predictions, _right_in_round(index)) for index in range(earlier)), score(predictions)]
    return {str(number): each for number, each in enumerate(scores, 1)}


def _right_in_round(index: int) -> Callable[[Prediction], bool]:
    return lambda p: index < len(p.earlier_rounds) and p.earlier_rounds[index].predicted == p.answer
