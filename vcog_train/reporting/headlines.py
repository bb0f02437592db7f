"""A panel's scores, as the report's first table shows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from vcog_train.evaluation.paired import Difference, compare
from vcog_train.evaluation.predictions import Prediction
from vcog_train.reporting.panels import Panel, Series
from vcog_train.studies.pooling import PooledScore, pooled

REFERENCES = {"chance": "chance", "options_only": "options only", "people": "people"}
OUTCOMES = {
    "right": "right",
    "perception": "misread the picture",
    "rule": "wrong rule",
    "choice": "right reasoning, wrong option",
    "wrong": "wrong option",
    "unparsed": "no answer found",
    "truncated": "ran out of tokens",
    "error": "request failed",
}


@dataclass(frozen=True)
class HeadlineRow:
    series: Series
    score: PooledScore
    gap: Difference | None  # from the first row
    outcomes: list[tuple[str, int, float]]  # kind, count and share


@dataclass(frozen=True)
class Headline:
    panel: Panel
    puzzles: int
    templates: int
    rows: list[HeadlineRow]
    references: dict[str, float]


def headline(panel: Panel) -> Headline:
    first, rows = panel.series[0].predictions, []
    for series in panel.series:
        counts = Counter(outcome(p) for seed in series.headline for p in seed)
        outcomes = [(kind, counts[kind], counts[kind] / counts.total()) for kind in OUTCOMES if counts[kind]]
        gap = None if series is panel.series[0] else compare(series.predictions, first)
        rows.append(HeadlineRow(series, pooled(series.seeds), gap, outcomes))
    references = reference_levels([row.score for row in rows])
    return Headline(panel, len({p.content for p in first}), len({p.template for p in first}), rows, references)


def outcome(prediction: Prediction) -> str:
    if prediction.status != "ok":
        return prediction.status
    if prediction.correct:
        return "right"
    return prediction.error_kind if prediction.error_kind in OUTCOMES else "wrong"


def reference_levels(scores: Sequence[PooledScore]) -> dict[str, float]:
    """Those of `REFERENCES` that are known."""
    known = {kind: [value for score in scores if (value := getattr(score, kind)) is not None] for kind in REFERENCES}
    return {kind: fmean(values) for kind, values in known.items() if values}
