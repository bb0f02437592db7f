"""Points and lines on two axes, and their drawing. Each axis runs from 0 to 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from xml.etree.ElementTree import Element

from vcog_train.reporting import svg
from vcog_train.reporting.headlines import REFERENCES
from vcog_train.studies.formats import Table

_WIDTH, _HEIGHT = 370, 200  # of the area between the axes
_LEFT, _RIGHT, _TOP = 56, 14, 8
_LONGEST_TICK = 24  # in characters; the table has the whole name
_MOST_TICKS = 6


@dataclass(frozen=True)
class Tick:
    place: float
    text: str


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    interval: tuple[float, float] | None = None
    tip: str = ""


@dataclass(frozen=True)
class Trace:
    number: int  # for its colour and its mark
    label: str
    points: list[Point]
    joined: bool = False
    marked: bool = True
    dashed: bool = False


@dataclass(frozen=True)
class Level:
    kind: str  # one of `REFERENCES`
    y: float
    start: float = 0
    end: float = 1


PERCENTAGES = tuple(Tick(value / 100, str(value)) for value in range(0, 101, 25))


@dataclass(frozen=True)
class Chart:
    table: Table  # its figures, under its title
    x_title: str
    x_ticks: Sequence[Tick]
    traces: Sequence[Trace]
    levels: Sequence[Level] = ()
    y_title: str = "Accuracy (%), with 95% interval"
    y_ticks: Sequence[Tick] = PERCENTAGES
    line_keys: Sequence[tuple[str, str]] = ()  # `solid` or `dashed`, and what such lines show


@dataclass(frozen=True)
class _Frame:
    left: float
    width: float

    def x(self, place: float) -> float:
        return self.left + place * self.width

    def y(self, place: float) -> float:
        return _TOP + (1 - place) * _HEIGHT


def round_steps(last: int) -> range:
    """A few round numbers from 0 up to `last`."""
    strides = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return range(0, last + 1, next(stride for stride in strides if last / stride <= _MOST_TICKS))


def plot(chart: Chart) -> str:
    texts = [_shortened(tick.text) for tick in chart.x_ticks]
    width, longest = max(_WIDTH, svg.LINE * len(texts)), max(map(svg.width_of, texts))
    slant = 0.71 * longest if longest > width / len(texts) else 0  # how far a slanted name reaches, down and left
    frame = _Frame(max(_LEFT, slant), width)
    bottom, whole = frame.y(0), frame.x(1) + _RIGHT

    parts = [svg.words(chart.y_title, 12, frame.y(0.5), "middle", turn=-90)]
    for tick in chart.y_ticks:
        y = frame.y(tick.place)
        parts += [svg.rule("grid", frame.x(0), y, frame.x(1), y), svg.words(tick.text, frame.x(0) - 5, y + 4, "end")]
    for tick, text in zip(chart.x_ticks, texts, strict=True):
        x = frame.x(tick.place)
        parts.append(svg.words(text, x, bottom + 18, "end" if slant else "middle", turn=-45 if slant else 0))
    parts.append(svg.words(chart.x_title, frame.x(0.5), bottom + slant + 36, "middle"))
    for level in chart.levels:
        parts.append(svg.rule(level.kind, frame.x(level.start), frame.y(level.y), frame.x(level.end), frame.y(level.y)))
    for trace in chart.traces:
        parts += _drawn(trace, frame)

    labels = {trace.number: trace.label for trace in chart.traces}
    lines = [*{level.kind: REFERENCES[level.kind] for level in chart.levels}.items(), *chart.line_keys]
    keys = [(svg.series_key(number), label) for number, label in labels.items()]
    legend, height = svg.legend(
        [*keys, *((svg.rule_key(kind), text) for kind, text in lines)], bottom + slant + 42, whole
    )
    return svg.drawing(chart.table.title, whole, height, [*parts, *legend])


def _shortened(text: str) -> str:
    """In the middle, since long names often differ only at their end."""
    half = _LONGEST_TICK // 2
    return text if len(text) <= _LONGEST_TICK else f"{text[: half - 1]}…{text[-half:]}"


def _drawn(trace: Trace, frame: _Frame) -> Iterator[Element]:
    if trace.joined:
        yield svg.node(
            "polyline",
            points=" ".join(f"{frame.x(point.x):.1f},{frame.y(point.y):.1f}" for point in trace.points),
            fill="none",
            stroke=svg.colour(trace.number),
            stroke_width=1.5,
            stroke_linejoin="round",
            stroke_dasharray="4 3" if trace.dashed else "none",
        )
    for point in trace.points if trace.marked else ():
        x = frame.x(point.x)
        if point.interval:
            low, high = map(frame.y, point.interval)
            yield svg.whisker(trace.number, x, low, x, high)
        yield svg.mark(trace.number, x, frame.y(point.y), point.tip)
