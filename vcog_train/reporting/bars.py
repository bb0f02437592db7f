"""Drawings with a row for each responder: its score with the interval, and its kinds of error."""

from vcog_train.reporting import svg
from vcog_train.reporting.headlines import OUTCOMES, Headline, HeadlineRow
from vcog_train.reporting.plots import PERCENTAGES
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.table import percent

_FILLS = {
    "right": "#74c2a0",
    "perception": "#f2cf6b",
    "rule": "#c9a3d6",
    "choice": "#8fbfe6",
    "wrong": "#eda692",
    "unparsed": "#d5d9de",
    "truncated": "#a9b1bb",
    "error": "#e0756b",
}
_NAMES, _SCALE, _FIGURES = 200, 280, 50  # the widths of the scores' three columns
_BAR_WIDTH, _BAR_HEIGHT = 436, 18
_LEAST_LABELLED = 0.08  # of a bar


def scores(headline: Headline) -> str:
    """For a paper. On the page, the table's own rows show the same."""

    def x(share: float) -> float:
        return _NAMES + share * _SCALE

    rows, top = [], 0
    for row in headline.rows:
        score, number = row.score, row.series.number
        name = svg.wrapped(row.series.label + (" (seen in training)" if score.all_seen else ""), _NAMES - 12)
        middle = top + 4 + svg.LINE * len(name) / 2
        rows += [
            *svg.lines(name, 2, top + svg.LINE, "ink"),
            svg.whisker(number, x(score.low), middle, x(score.high), middle),
            svg.mark(number, x(score.accuracy), middle),
            svg.words(percent(score.accuracy), x(1) + _FIGURES - 4, middle + 4, "end", "ink"),
        ]
        top += 8 + svg.LINE * len(name)
    axes = [svg.words("Accuracy (%), with 95% interval", x(0.5), top + 34, "middle")]
    for tick in PERCENTAGES:
        axes += [
            svg.rule("grid", x(tick.place), 0, x(tick.place), top),
            svg.words(tick.text, x(tick.place), top + 16, "middle"),
        ]
    axes += [svg.rule(kind, x(level), 0, x(level), top) for kind, level in headline.references.items()]
    keys = [(svg.rule_key(kind), text) for kind, text in headline.reference_labels.items()]
    legend, height = svg.legend(keys, top + 40, x(1) + _FIGURES)
    return svg.drawing(headline.title, x(1) + _FIGURES, height, [*axes, *rows, *legend])


def strip(headline: Headline, row: HeadlineRow) -> str:
    """One row of `scores`, in percentages of whatever width the table gives it."""
    score, number = row.score, row.series.number
    rules = [*(("grid", tick.place) for tick in PERCENTAGES), *headline.references.items()]
    parts = [svg.rule(kind, f"{place:.2%}", 0, f"{place:.2%}", "100%") for kind, place in rules]
    parts.append(svg.whisker(number, f"{score.low:.2%}", "50%", f"{score.high:.2%}", "50%"))
    parts.append(svg.node("svg", svg.mark(number, 0, 0), x=f"{score.accuracy:.2%}", y="50%"))
    return svg.markup(svg.node("svg", *parts, class_="interval", aria_hidden="true"))


def errors(headline: Headline) -> str:
    parts, top = [], 0
    for row in headline.rows:
        name = svg.wrapped(row.series.label, _BAR_WIDTH)
        parts += svg.lines(name, 2, top + 12, "ink")
        top, left = top + svg.LINE * len(name), 2.0
        for kind in (kind for kind in OUTCOMES if row.outcomes[kind]):
            share = row.outcomes[kind] / row.outcomes.total()
            width, tip = share * _BAR_WIDTH, svg.node("title", text=f"{OUTCOMES[kind]}: {row.outcomes[kind]}")
            parts.append(svg.node("rect", tip, x=left, y=top, width=width, height=_BAR_HEIGHT, fill=_FILLS[kind]))
            if share >= _LEAST_LABELLED:
                parts.append(
                    svg.node("text", text=f"{share:.0%}", x=left + width / 2, y=top + 13, text_anchor="middle")
                )
            left += width
        top += _BAR_HEIGHT + 8
    keys = [(svg.node("rect", x=6, y=-6, width=12, height=12, fill=_FILLS[k]), OUTCOMES[k]) for k in _kinds(headline)]
    legend, height = svg.legend(keys, top - 4, _BAR_WIDTH)
    return svg.drawing(_errors_title(headline), _BAR_WIDTH + 4, height, [*parts, *legend])


def error_table(headline: Headline) -> Table:
    shown, records, kinds = [], list[dict[str, Value]](), _kinds(headline)
    for row in headline.rows:
        counts, label = row.outcomes, row.series.label
        cells = {OUTCOMES[kind].capitalize(): f"{counts[kind]} ({counts[kind] / counts.total():.1%})" for kind in kinds}
        shown.append({"Responder": label} | cells)
        named: dict[str, Value] = {"benchmark": headline.panel.benchmark.title, "responder": label}
        records.append(named | {kind: counts[kind] for kind in OUTCOMES})
    return Table.of(_errors_title(headline), shown, ["Counts of replies, over all seeds."], records)


def _errors_title(headline: Headline) -> str:
    return f"{headline.panel.title}, by outcome"


def _kinds(headline: Headline) -> list[str]:
    return [kind for kind in OUTCOMES if any(row.outcomes[kind] for row in headline.rows)]
