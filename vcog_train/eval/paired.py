"""Scores over several seeds, and differences between two responders on the same puzzles."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

from scipy.special import stdtr, stdtrit

from vcog_train.eval.predictions import Prediction
from vcog_train.eval.statistics import Outcome, clustered_mean


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float]
    p: float | None  # two-sided; None where the templates give no spread to go by


def by_puzzle(
    predictions: Iterable[Prediction], right: Callable[[Prediction], bool] = lambda p: p.correct
) -> dict[str, Outcome]:
    """Each puzzle's mean over seeds. Asking about a puzzle again does not make it another puzzle."""
    groups = defaultdict(list)
    for prediction in predictions:
        groups[prediction.id, prediction.template].append(right(prediction))
    return {puzzle: (template, fmean(scores)) for (puzzle, template), scores in groups.items()}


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
