"""A panel's scores, as the report's first table shows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from scipy.special import chdtrc

from vcog_train.evaluation.predictions import Prediction
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.reporting.baselines import Baseline, baselines
from vcog_train.reporting.panels import Panel, Series
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.pooling import PooledScore, pooled
from vcog_train.studies.table import METHOD_NOTE, SEEN_NOTE, difference_values, percent, signed, with_interval
from vcog_train.studies.terms import explained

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

_LEAST_BIAS, _BIAS_P = 0.25, 0.001


@dataclass(frozen=True)
class HeadlineRow:
    series: Series
    score: PooledScore
    outcomes: Counter[str]
    favoured: str | None  # the letter that it is biased towards

    @property
    def others(self) -> dict[str, str]:
        """The figures beside accuracy, by their columns. One that does not apply is empty."""
        score = self.score
        return {
            "SD over seeds": percent(score.seed_sd),
            "No answer": percent(score.no_answer),
            "In format": percent(score.in_format),
            "Where options only fails": percent(score.where_options_only_fails),
            "By letter likelihood": percent(score.letter_likelihood),
            "Right in every rotation": percent(score.all_rotations_right),
            "Letter bias": f"{percent(score.letter_bias)} towards {self.favoured}" if self.favoured else "",
        }


@dataclass(frozen=True)
class Headline:
    panel: Panel
    puzzles: int
    templates: int
    rows: list[HeadlineRow]
    references: dict[str, float]
    baselines: list[Baseline]

    @property
    def title(self) -> str:
        return f"Accuracy on {self.panel.benchmark.title}, {self.puzzles:,} puzzles"

    @property
    def reference_labels(self) -> dict[str, str]:
        labels = {kind: f"{REFERENCES[kind]} {percent(value)}" for kind, value in self.references.items()}
        with_people = self.rows[0].score.people_puzzles
        if with_people and with_people < self.puzzles:
            labels["people"] += f" (on {with_people} of them)"
        return labels

    def table(self, baseline: Baseline) -> Table:
        shown, records = [], list[dict[str, Value]]()
        for row, gap in zip(self.rows, baseline.gaps, strict=True):
            score, label = row.score, row.series.label
            shown.append(
                {
                    "Responder": label,
                    "Accuracy": with_interval(score.accuracy, score.low, score.high),
                    f"Difference from {baseline.name}": f"{signed(gap)} {gap.basis}".strip() if gap else "",
                    **row.others,
                    "Training": score.seen_note,
                }
            )
            named = {"benchmark": self.panel.benchmark.title, "responder": label}
            records.append(named | asdict(score) | difference_values(baseline.name if gap else None, gap))
        levels = f"On these puzzles: {', '.join(self.reference_labels.values())}."
        notes = [levels, METHOD_NOTE] if self.references else [METHOD_NOTE]
        if any(row.score.seen for row in self.rows):
            notes.append(SEEN_NOTE)
        notes += explained(columns([self]))
        return Table.of(self.title, shown, notes, records)


def headline(panel: Panel) -> Headline:
    first, rows = panel.series[0].predictions, []
    for series in panel.series:
        score = pooled(series.seeds)
        favoured = _favoured(series.counted) if (score.letter_bias or 0) >= _LEAST_BIAS else None
        rows.append(HeadlineRow(series, score, Counter(map(outcome, series.counted)), favoured))
    puzzles, templates = len({p.content for p in first}), len({p.template for p in first})
    references = reference_levels([row.score for row in rows])
    if panel.control:
        references.setdefault("options_only", fmean(panel.control.values()))
    return Headline(panel, puzzles, templates, rows, references, baselines(panel))


def columns(headlines: Sequence[Headline]) -> list[str]:
    """Those of `HeadlineRow.others` that some row has."""
    rows = [row.others for each in headlines for row in each.rows]
    return [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]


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


def _favoured(predictions: Sequence[Prediction]) -> str | None:
    """None unless Pearson's test rejects an even spread: on few puzzles, even guesses are far from the keys'."""
    parsed = [p for p in predictions if p.predicted and p.order]
    chosen, expected = Counter(p.predicted for p in parsed), dict[str, float]()
    for options, count in Counter(len(p.order or ()) for p in parsed).items():
        for letter in LETTERS[:options]:
            expected[letter] = expected.get(letter, 0) + count / options
    statistic = sum((chosen[letter] - even) ** 2 / even for letter, even in expected.items())
    statistic *= len({p.content for p in parsed}) / len(parsed)  # asking again does not make another puzzle
    if chdtrc(len(expected) - 1, statistic) >= _BIAS_P:
        return None
    return max(expected, key=lambda letter: chosen[letter] - expected[letter])
