"""Intervals that respect templates: puzzles of one template succeed and fail together."""

import math
from collections import defaultdict
from collections.abc import Iterable

from scipy.special import stdtrit

Outcome = tuple[str, float]  # a template, and one puzzle's score


def clustered_mean(outcomes: Iterable[Outcome]) -> tuple[float, float, int, int]:
    """The mean, its cluster-robust variance, and the numbers of outcomes and of templates."""
    sums: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for template, score in outcomes:
        sums[template][0] += score
        sums[template][1] += 1
    total, clusters = int(sum(count for _, count in sums.values())), len(sums)
    mean = sum(score for score, _ in sums.values()) / total
    spread = sum((score - mean * count) ** 2 for score, count in sums.values())
    return mean, spread / total**2 * clusters / max(1, clusters - 1), total, clusters


def interval(outcomes: Iterable[Outcome], puzzles: int | None = None) -> tuple[float, float]:
    """Wilson's 95% interval at the effective sample size, with Student's t for the number of templates.

    Where a puzzle is asked several times, `puzzles` caps the size: more replies are not more puzzles.
    """
    mean, variance, total, clusters = clustered_mean(outcomes)
    total = puzzles or total
    if clusters < 2:
        return 0.0, 1.0  # one template says nothing about others
    # With every puzzle right or every puzzle wrong there is no spread to go by, so each template counts once.
    size = clusters if mean in (0, 1) else min(total, mean * (1 - mean) / variance) if variance else total
    t = float(stdtrit(clusters - 1, 0.975))
    centre = (mean + t * t / (2 * size)) / (1 + t * t / size)
    reach = t * math.sqrt(mean * (1 - mean) / size + t * t / (4 * size * size)) / (1 + t * t / size)
    return max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))
