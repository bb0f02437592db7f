"""Training curves, from the logs of the runs that are at hand."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vcog_train.reporting.entries import Entry
from vcog_train.reporting.panels import series_numbers
from vcog_train.reporting.plots import PERCENTAGES, Chart, Point, Tick, Trace, round_steps
from vcog_train.runs.layout import LOG, PERCEPTION
from vcog_train.studies.formats import Table, Value, one_line

_MOST_POINTS = 100  # of a line
_MOST_MARKED = 25
_NOTE = f"Where a run logged more than {_MOST_POINTS} values, each is the mean of those since the one before."

Curve = dict[int, float]  # by update


@dataclass(frozen=True)
class _Measure:
    title: str
    solid: tuple[str, str] | None  # a key in the log, and its name here
    dashed: tuple[str, str]
    is_share: bool = False


_MEASURES = (
    _Measure("Loss", ("loss", "training"), ("validation_loss", "validation")),
    _Measure("Reward", ("reward", "training"), ("validation_reward", "validation")),
    _Measure("Validation accuracy", None, ("validation_accuracy", "validation"), is_share=True),
    _Measure(
        "Cells named rightly",
        ("generated_accuracy/cell", "new generated cells"),
        ("source_accuracy/cell", "cells of validation puzzles"),
        is_share=True,
    ),
)


@dataclass(frozen=True)
class _Run:
    number: int
    label: str  # of its series
    name: str  # with its seed
    folder: Path


@dataclass(frozen=True)
class _Axis:
    place: Callable[[float], float]
    ticks: Sequence[Tick]
    unit: str


def training_charts(entries: Sequence[Entry], other_runs: Sequence[Path]) -> list[Chart]:
    numbers, runs = series_numbers(entries), dict[Path, _Run]()
    for entry in entries:
        if entry.run:
            runs.setdefault(entry.run, _Run(numbers[entry.series], entry.label, entry.name, entry.run))
    names = [folder.name for folder in other_runs]
    for number, folder in enumerate(other_runs, len(numbers)):
        name = one_line(folder.name if names.count(folder.name) == 1 else f"{folder.parent.name}/{folder.name}")
        runs[folder] = _Run(number, name, name, folder)
    charts = []
    for stage, suffix in ((PERCEPTION, " in the perception stage"), ("", "")):
        logs = {run: _read(run.folder / stage / LOG) for run in runs.values()}
        charts += [_chart(measure, measure.title + suffix, logs) for measure in _MEASURES]
    return list(filter(None, charts))


def _read(path: Path) -> dict[str, Curve]:
    curves: dict[str, Curve] = defaultdict(dict)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):  # a run that is still going, or was killed, can have half a last line
            logged = json.loads(line)
            for key, value in logged.items():
                if isinstance(value, int | float) and math.isfinite(value):
                    curves[key][logged["step"]] = value
    return {key: _thinned(curve) for key, curve in curves.items()}


def _thinned(curve: Curve) -> Curve:
    steps, size = sorted(curve), math.ceil(len(curve) / _MOST_POINTS)
    windows = (steps[start : start + size] for start in range(0, len(steps), size))
    return {window[-1]: fmean(curve[step] for step in window) for window in windows}


def _chart(measure: _Measure, title: str, logs: dict[_Run, dict[str, Curve]]) -> Chart | None:
    lines = {"solid": measure.solid, "dashed": measure.dashed}
    curves = [
        (run, style, line[1], log[line[0]])
        for run, log in logs.items()
        for style, line in lines.items()
        if line and line[0] in log
    ]
    if not curves:
        return None
    last = max(1, *(max(curve) for *_, curve in curves))
    values = [value for *_, curve in curves for value in curve.values()]
    axis = _Axis(float, PERCENTAGES, " (%)") if measure.is_share else _axis(min(values), max(values))
    traces = []
    for run, style, _, curve in curves:
        points = [Point(step / (1.04 * last), axis.place(value)) for step, value in curve.items()]
        is_marked = len(points) <= (_MOST_MARKED if style == "dashed" else 1)
        traces.append(Trace(run.number, run.label, points, joined=True, marked=is_marked, dashed=style == "dashed"))
    keys = {style: f"{name}{' (marks)' if style == 'dashed' else ''}" for _, style, name, _ in curves}
    return Chart(
        table=_table(measure, title, logs),
        x_title="Update",
        x_ticks=[Tick(step / (1.04 * last), f"{step:,}") for step in round_steps(last)],
        traces=traces,
        y_title=measure.title + axis.unit,
        y_ticks=axis.ticks,
        line_keys=list(keys.items()) if measure.solid else [],
    )


def _axis(least: float, most: float) -> _Axis:
    """Logarithmic where the values span so much that the end of training would be a flat line."""
    if least > 0 and most / least > 100:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        powers = range(high, low - 1, -math.ceil((high - low) / 8))
        ticks = [Tick((n - low) / (high - low), f"{10.0**n:g}" if n > -4 else f"1e{n}") for n in powers]
        return _Axis(lambda value: (math.log10(value) - low) / (high - low), ticks, " (logarithmic)")
    span = max(most, 0) - min(least, 0) or 1
    stride = next(each for each in _strides(span) if span / each <= 5)
    first = min(math.floor(least / stride), 0)
    count = max(math.ceil(most / stride) - first, -first, 1)
    ticks = [Tick(n / count, f"{(first + n) * stride:.3g}") for n in range(count + 1)]
    return _Axis(lambda value: (value / stride - first) / count, ticks, "")


def _strides(span: float) -> Iterator[float]:
    return (digit * 10.0 ** (math.floor(math.log10(span)) - 1) for digit in (2, 5, 10, 20))


def _table(measure: _Measure, title: str, logs: dict[_Run, dict[str, Curve]]) -> Table:
    columns = dict(filter(None, (measure.solid, measure.dashed)))
    shown, records = [], list[dict[str, Value]]()
    for run, log in logs.items():
        for step in sorted({step for key in columns for step in log.get(key, ())}):
            values = {key: log.get(key, {}).get(step) for key in columns}
            cells = {columns[key].capitalize(): _figure(value, measure.is_share) for key, value in values.items()}
            shown.append({"Run": run.name, "Update": f"{step:,}"} | cells)
            records.append({"run": run.name, "update": step, **values})
    return Table.of(title, shown, [_NOTE], records)


def _figure(value: float | None, is_share: bool) -> str:
    if value is None:
        return ""
    return f"{value:.1%}" if is_share else f"{value:.4g}"
