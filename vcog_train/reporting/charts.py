"""What the report's charts show. Both axes run from 0 to 1, and the template draws them."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from vcog_train.evaluation.metrics import in_order
from vcog_train.evaluation.people import people_on
from vcog_train.evaluation.predictions import Prediction
from vcog_train.reporting.headlines import reference_levels
from vcog_train.reporting.panels import Panel, Seeds, Series, split
from vcog_train.studies.pooling import PooledScore, pooled


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    tip: str
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    ticks: list[tuple[float, str]]
    points: list[tuple[Series, list[Point]]]
    references: list[tuple[str, float, float, float]] = field(default_factory=list)  # kind, from x, to x, y
    joined: bool = False


def by_group(panel: Panel, name: str | None = None) -> Chart | None:
    """By category, or by default by level or configuration."""
    name = name or panel.benchmark.grouped_by

    def group_of(prediction: Prediction) -> str | None:
        group = {"level": prediction.level, "category": prediction.category}.get(name, prediction.layout)
        return None if group is None else str(group)

    groups = [{group: pooled(seeds) for group, seeds in split(s.headline, group_of).items()} for s in panel.series]
    names = in_order(set[str]().union(*groups))
    if len(names) < 2:
        return None
    width = 1 / len(names)
    centres = {group: (place + 0.5) * width for place, group in enumerate(names)}
    points = [
        (series, [_point(centres[g] + shift, scores[g], f"{series.label}, {name} {g}") for g in names if g in scores])
        for series, scores, shift in zip(panel.series, groups, _shifts(len(groups), 0.6 * width), strict=True)
    ]
    references = [
        (kind, x - 0.44 * width, x + 0.44 * width, y)
        for group, x in centres.items()
        for kind, y in reference_levels([scores[group] for scores in groups if group in scores]).items()
    ]
    return Chart(panel.title, name.capitalize(), [(x, g) for g, x in centres.items()], points, references)


def by_size(panel: Panel, references: dict[str, float]) -> Chart | None:
    sizes = {s.number: n for s in panel.series if (n := s.entries[0].metrics.parameters)}
    if not sizes:
        return None
    least, most = math.floor(math.log10(min(sizes.values())) - 0.05), math.ceil(math.log10(max(sizes.values())) + 0.05)
    points = []
    for series in (series for series in panel.series if series.number in sizes):
        size = sizes[series.number]
        equals = [number for number in sizes if sizes[number] == size]
        x = (math.log10(size) - least) / (most - least) + _shifts(len(equals), 0.08)[equals.index(series.number)]
        points.append((series, [_point(x, pooled(series.seeds), f"{series.label}, {_count(size)} parameters")]))
    ticks = [((power - least) / (most - least), _count(10**power)) for power in range(least, most + 1)]
    return Chart(panel.title, "Parameters", ticks, points, [(kind, 0, 1, y) for kind, y in references.items()])


def by_step(panel: Panel, references: dict[str, float]) -> Chart | None:
    curves = []
    for series in panel.series:
        steps: dict[int, Seeds] = defaultdict(list)
        benchmark = series.predictions[0].benchmark
        for entry in series.entries:
            for step, predictions in entry.checkpoints().items():
                steps[step].append([p for p in predictions if p.benchmark == benchmark])
        if steps:
            curves.append((series, steps))
    if not curves:
        return None
    last = max(max(steps) for _, steps in curves)
    stride = next(n * 10**power for power in range(10) for n in (1, 2, 5) if last / (n * 10**power) <= 6)
    end = 1.04 * last
    points = [
        (series, [_point(n / end + shift, pooled(steps[n]), f"{series.label}, update {n}") for n in sorted(steps)])
        for (series, steps), shift in zip(curves, _shifts(len(curves), 0.02), strict=True)
    ]
    ticks = [(step / end, f"{step:,}") for step in range(0, last + 1, stride)]
    return Chart(panel.title, "Updates", ticks, points, [(k, 0, 1, y) for k, y in references.items()], joined=True)


def by_difficulty(panel: Panel) -> Chart | None:
    """Templates in up to four equal bands of people's accuracy. Some benchmarks have no such figures."""
    if not (panel.benchmark.people and panel.benchmark.people.known_by == "template"):
        return None
    shares = defaultdict(list)
    for p in panel.series[0].predictions:
        if (share := people_on(p)) is not None:
            shares[p.template].append(share)
    ranked, count = sorted(shares, key=lambda template: fmean(shares[template])), min(4, len(shares) // 3)
    if count < 2:
        return None
    bands = {template: place * count // len(ranked) for place, template in enumerate(ranked)}
    points, references = [], set()
    for series, shift in zip(panel.series, _shifts(len(panel.series), 0.6 / count), strict=True):
        scores = {
            band: pooled(seeds) for band, seeds in split(series.headline, lambda p: bands.get(p.template)).items()
        }
        points.append((series, [_point((b + 0.5) / count + shift, s, series.label) for b, s in scores.items()]))
        references |= {
            ("people", (b + 0.06) / count, (b + 0.94) / count, s.people)
            for b, s in scores.items()
            if s.people is not None
        }
    ticks = [(0.5 / count, "hardest"), (1 - 0.5 / count, "easiest")]
    return Chart(
        panel.title, f"{len(ranked)} templates, by how hard people find them", ticks, points, sorted(references)
    )


def _point(x: float, score: PooledScore, what: str) -> Point:
    figures = f"{score.accuracy:.1%} ({100 * score.low:.1f} to {score.high:.1%}) of {score.puzzles} puzzles"
    return Point(x, score.accuracy, f"{what}: {figures}", score.low, score.high)


def _shifts(count: int, room: float) -> list[float]:
    """Side by side, so that no mark hides another."""
    return [(place - (count - 1) / 2) * min(0.028, room / count) for place in range(count)]


def _count(number: int) -> str:
    unit, letter = next(
        pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")) if number >= pair[0]
    )
    return f"{number / unit:.3g}{letter}"
