"""What the charts of accuracy show, with the same figures as a table. Both axes run from 0 to 1."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from vcog_train.evaluation.metrics import in_order
from vcog_train.evaluation.people import people_on
from vcog_train.evaluation.predictions import Prediction
from vcog_train.reporting.headlines import reference_levels
from vcog_train.reporting.panels import Panel, Seeds, Series, split
from vcog_train.reporting.plots import Chart, Level, Point, Tick, Trace, round_steps
from vcog_train.reporting.responders import parameter_count
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.pooling import PooledScore, pooled
from vcog_train.studies.table import METHOD_NOTE, percent, with_interval


@dataclass(frozen=True)
class _Mark:
    series: Series
    x: float
    value: str | int  # what `x` stands for
    score: PooledScore


def by_group(panel: Panel, name: str | None = None) -> Chart | None:
    """By category, or by default by level or configuration."""
    name = name or panel.benchmark.grouped_by

    def group_of(prediction: Prediction) -> str | None:
        group = {"level": prediction.level, "category": prediction.category}.get(name, prediction.layout)
        return None if group is None else str(group)

    groups = [split(series.headline, group_of) for series in panel.series]
    names = in_order(set[str]().union(*groups))
    return _side_by_side(panel, name, names, groups) if len(names) > 1 else None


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
    names = ["hardest", *{2: (), 3: ("middle",), 4: ("harder", "easier")}[count], "easiest"]
    bands = {template: names[place * count // len(ranked)] for place, template in enumerate(ranked)}
    groups = [split(series.headline, lambda p: bands.get(p.template)) for series in panel.series]
    return _side_by_side(panel, "difficulty for people", names, groups)


def by_size(panel: Panel, references: dict[str, float]) -> Chart | None:
    sizes = {s.number: n for s in panel.series if (n := s.entries[0].metrics.parameters)}
    if not sizes:
        return None
    least, most = math.floor(math.log10(min(sizes.values())) - 0.05), math.ceil(math.log10(max(sizes.values())) + 0.05)
    marks = []
    for series in (series for series in panel.series if series.number in sizes):
        size = sizes[series.number]
        equals = [number for number in sizes if sizes[number] == size]
        x = (math.log10(size) - least) / (most - least) + _shifts(len(equals), 0.08)[equals.index(series.number)]
        marks.append(_Mark(series, x, size, pooled(series.seeds)))
    ticks = [Tick((power - least) / (most - least), parameter_count(10**power)) for power in range(least, most + 1)]
    return _chart(panel, "parameters", ticks, marks, _across(references))


def by_step(panel: Panel, references: dict[str, float]) -> Chart | None:
    curves = []
    for series in panel.series:
        steps: dict[int, Seeds] = defaultdict(list)
        for entry, seed in zip(series.entries, series.seeds, strict=True):
            for step, predictions in entry.checkpoints().items():
                if own := [p for p in predictions if p.benchmark == seed[0].benchmark]:
                    steps[step].append(own)
        if steps:
            curves.append((series, steps))
    if not curves:
        return None
    last = max(max(steps) for _, steps in curves)
    end = 1.04 * last
    marks = [
        _Mark(series, step / end + shift, step, pooled(steps[step]))
        for (series, steps), shift in zip(curves, _shifts(len(curves), 0.02), strict=True)
        for step in sorted(steps)
    ]
    ticks = [Tick(step / end, f"{step:,}") for step in round_steps(last)]
    return _chart(panel, "update", ticks, marks, _across(references), joined=True)


def _side_by_side(panel: Panel, name: str, names: Sequence[str], groups: Sequence[dict[str, Seeds]]) -> Chart:
    """`groups` has each series' predictions, under `names`."""
    width, shifts = 1 / len(names), _shifts(len(groups), 0.6 / len(names))
    ticks, marks, levels = [], [], []
    for place, group in enumerate(names):
        x = (place + 0.5) * width
        ticks.append(Tick(x, group))
        own = [
            _Mark(series, x + shift, group, pooled(seeds[group]))
            for series, seeds, shift in zip(panel.series, groups, shifts, strict=True)
            if group in seeds
        ]
        marks += own
        references = reference_levels([mark.score for mark in own])
        levels += [Level(kind, y, x - 0.44 * width, x + 0.44 * width) for kind, y in references.items()]
    return _chart(panel, name, ticks, marks, levels)


def _chart(
    panel: Panel, name: str, ticks: list[Tick], marks: Sequence[_Mark], levels: list[Level], joined: bool = False
) -> Chart:
    """`name` is what the horizontal axis shows."""
    points, shown, records = defaultdict(list), [], list[dict[str, Value]]()
    for mark in marks:
        score, label = mark.score, mark.series.label
        value = f"{mark.value:,}" if isinstance(mark.value, int) else mark.value
        accuracy = with_interval(score.accuracy, score.low, score.high)
        tip = f"{label}, {name} {value}: {accuracy} on {score.puzzles} puzzles"
        points[mark.series.number].append(Point(mark.x, score.accuracy, (score.low, score.high), tip))
        shown.append(
            {name.capitalize(): value, "Responder": label, "Accuracy": accuracy, "Puzzles": str(score.puzzles)}
            | {"Chance": percent(score.chance), "Options only": percent(score.options_only)}
            | {"People": percent(score.people)}
        )
        figures = ("puzzles", "accuracy", "low", "high", "chance", "options_only", "people")
        named: dict[str, Value] = {"benchmark": panel.benchmark.title, name: mark.value, "responder": label}
        records.append(named | {figure: getattr(score, figure) for figure in figures})
    traces = [Trace(s.number, s.label, points[s.number], joined) for s in panel.series if s.number in points]
    table = Table.of(f"{panel.title}, by {name}", shown, [METHOD_NOTE], records)
    return Chart(table, name.capitalize(), ticks, traces, levels)


def _across(references: dict[str, float]) -> list[Level]:
    return [Level(kind, y) for kind, y in references.items()]


def _shifts(count: int, room: float) -> list[float]:
    """Side by side, so that no mark hides another."""
    return [(place - (count - 1) / 2) * min(0.028, room / count) for place in range(count)]
