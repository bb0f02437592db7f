"""Scores over several seeds, and differences between two responders on the same puzzles."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from scipy.special import stdtr, stdtrit

from vcog_train.evaluation.importers import read_predictions
from vcog_train.evaluation.metrics import headline
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.statistics import Outcome, clustered_mean
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import facts_from_id

PuzzlesOf = Callable[[Path], Iterable[Puzzle]]  # those that an evaluation's folder keeps


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float]
    p: float | None  # two-sided; None where the templates give no spread to go by
    basis: str = ""  # which puzzles it is over, where training makes that matter

    @property
    def sign(self) -> int:
        """0 unless the whole interval lies on one side of zero."""
        low, high = self.interval
        return 1 if low > 0 else -1 if high < 0 else 0


def read_with_content(folder: Path, puzzles_of: PuzzlesOf) -> list[Prediction]:
    """Predictions of format 1 do not name their content, so it is taken from the puzzles beside them."""
    predictions = read_predictions(folder)
    if all(p.content for p in predictions):
        return predictions
    kept = {puzzle.id: puzzle.content for puzzle in puzzles_of(folder)}
    return [p.model_copy(update={"content": p.content or kept.get(p.id)}) for p in predictions]


def identified(evaluations: Sequence[tuple[str, Sequence[Prediction]]]) -> list[list[Prediction]]:
    """Each responder's predictions, with a `content` that is equal just where the puzzle is known to be the same.

    Without content, a published id stands for the puzzle that the others know by it, and any other id for none.
    """
    numbered = [_numbered(predictions) for _, predictions in evaluations]
    known = defaultdict(set)
    for p in (p for predictions in numbered for p in predictions if p.content):
        known[p.benchmark, p.id].add(p.content)

    def identity(p: Prediction, responder: str) -> str | None:
        if not _is_published(p.id):
            return f"{responder} {p.benchmark} {p.id}"
        contents = known[p.benchmark, p.id]
        return next(iter(contents)) if len(contents) == 1 else f"{p.benchmark} {p.id}"

    return [
        [p if p.content else p.model_copy(update={"content": identity(p, responder)}) for p in predictions]
        for (responder, _), predictions in zip(evaluations, numbered, strict=True)
    ]


def _numbered(predictions: Sequence[Prediction]) -> list[Prediction]:
    """MaRs has equal pixels under several names, and each of them counts."""
    copies, names = Counter[tuple[str, str]](), {}
    for benchmark, puzzle_id, content in sorted({(p.benchmark, p.id, p.content) for p in predictions if p.content}):
        names[benchmark, puzzle_id] = f"{content} {copies[benchmark, content]}"
        copies[benchmark, content] += 1
    return [p.model_copy(update={"content": names.get((p.benchmark, p.id))}) for p in predictions]


def _is_published(puzzle_id: str) -> bool:
    facts = facts_from_id(puzzle_id)
    return bool(facts and facts.is_published)


def by_puzzle(predictions: Iterable[Prediction]) -> dict[str, Outcome]:
    """Each puzzle's mean over seeds, for `identified` predictions. Asking again does not make another puzzle."""
    groups = defaultdict(list)
    for prediction in predictions:
        groups[str(prediction.content)].append(prediction)
    return {puzzle: (group[0].template, fmean(p.correct for p in group)) for puzzle, group in groups.items()}


def compare(
    ours: Sequence[Prediction], theirs: Sequence[Prediction], level: int | str | None = None
) -> Difference | None:
    """Over the puzzles that both headlines are of, if both responders answered just the same ones."""
    if {p.content for p in ours} != {p.content for p in theirs}:
        return None
    sides = [[p for p in headline(side) if level in (None, p.level)] for side in (ours, theirs)]
    first, second = map(by_puzzle, sides)
    shared = sorted(first.keys() & second.keys())
    gap = difference({key: first[key] for key in shared}, {key: second[key] for key in shared})
    if gap and any(p.seen for side in sides for p in side):
        return replace(gap, basis=f"on {len(shared)} puzzles seen in training")
    if gap and any(p.seen for p in (*ours, *theirs)):
        return replace(gap, basis=f"on the {len(shared)} puzzles that neither saw")
    return gap


def compare_with_level(ours: Sequence[Prediction], level: Mapping[str, float]) -> Difference | None:
    """Of a headline from what a control or chance scores on each of its puzzles, which `level` has by content."""
    outcomes = by_puzzle(ours)
    return difference(outcomes, {puzzle: (template, level[puzzle]) for puzzle, (template, _) in outcomes.items()})


def difference(ours: dict[str, Outcome], theirs: dict[str, Outcome]) -> Difference | None:
    """With a 95% interval clustered by template. None unless both answered just the same puzzles."""
    if not ours or ours.keys() != theirs.keys():
        return None
    mean, variance, _, templates = clustered_mean((ours[key][0], ours[key][1] - theirs[key][1]) for key in ours)
    p = None
    if templates < 2:
        reach = 2.0
    elif variance < 1e-18:
        reach = 1 - 0.05 ** (1 / templates)  # the share of unlike templates that so many draws could all have missed
    else:
        reach = float(stdtrit(templates - 1, 0.975)) * math.sqrt(variance)
        p = 2 * float(stdtr(templates - 1, -abs(mean) / math.sqrt(variance)))
    return Difference(mean, (max(-1.0, mean - reach), min(1.0, mean + reach)), p)
