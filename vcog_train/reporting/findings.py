"""What a report leads with: each study's own comparison, or else who beats the control, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vcog_train.evaluation.paired import Difference
from vcog_train.puzzles.words import listed
from vcog_train.reporting.baselines import CHANCE, CONTROL
from vcog_train.reporting.headlines import Headline
from vcog_train.studies.lmms_table import TaskRow
from vcog_train.studies.pooling import PooledScore
from vcog_train.studies.stored import StoredStudy
from vcog_train.studies.table import ScoreRow, percent, signed

_MANY_UNANSWERED, _MOSTLY_UNANSWERED = 0.05, 0.5


@dataclass(frozen=True)
class Finding:
    answer: str
    evidence: str


@dataclass(frozen=True)
class Question:
    title: str
    findings: list[Finding]


def questions(studies: Sequence[StoredStudy], headlines: Sequence[Headline]) -> list[Question]:
    asked = [Question(study.title, [*_of_scores(study.overall), *_of_tasks(study.tasks)]) for study in studies]
    asked = [question for question in asked if question.findings]
    rest = [each for each in headlines if not asked or any(row.series.entries[0].seed is None for row in each.rows)]
    findings = list(filter(None, map(_beside_baseline, rest)))
    return [*asked, Question("Who does better than the baseline?", findings)] if findings else asked


def _of_scores(rows: Sequence[ScoreRow]) -> Iterator[Finding]:
    """A study asks about its protocols, and about the models whose rival it names, or else about them all."""
    pairs = []
    for row in rows:
        rivals = [other for other in rows if other is not row and (other.test, other.label) == (row.test, row.against)]
        if rivals and row.difference:
            pairs.append((row, rivals[0], row.difference))
    names_rivals = any(row.against_stated and not _is_same_model(row, rival) for row, rival, _ in pairs)
    for row, rival, gap in pairs:
        if row.against_stated or not names_rivals or _is_same_model(row, rival):
            yield _between(row, rival, gap)


def _is_same_model(row: ScoreRow, other: ScoreRow) -> bool:
    return row.name.partition("/")[0] == other.name.partition("/")[0]


def _between(row: ScoreRow, rival: ScoreRow, gap: Difference) -> Finding:
    ours, theirs = _quoted(row.label), _quoted(rival.label)
    answers = {
        1: f"{ours} scores higher than {theirs}",
        -1: f"{ours} scores lower than {theirs}",
        0: f"no difference is shown between {ours} and {theirs}",
    }
    low, high = (percent(end, "+") for end in gap.interval)
    basis = f" {gap.basis}" if gap.basis else ""
    size = f" of {row.score.puzzles:,} puzzles" if row.score.puzzles == rival.score.puzzles else ""
    evidence = [
        f"The difference is {percent(gap.mean, '+')} points ({low} to {high}){basis}: "
        f"{row.score.accuracy:.1%} against {rival.score.accuracy:.1%}{size}.",
        "" if gap.sign else "The interval includes zero: the two may be equal, or differ by any amount within it.",
        _unanswered(row.label, row.score),
        _unanswered(rival.label, rival.score),
        _below_controls(row.score, rival.score),
    ]
    is_hollow = gap.sign and (rival if gap.sign > 0 else row).score.no_answer >= _MOSTLY_UNANSWERED
    but = ", but the lower one mostly gave no answer, so this does not show better reasoning" if is_hollow else ""
    return Finding(f"On {row.test}, {answers[gap.sign]}{but}.", " ".join(filter(None, evidence)))


def _unanswered(label: str, score: PooledScore) -> str:
    if score.no_answer < _MANY_UNANSWERED:
        return ""
    return f"{_quoted(label)} gave no answer to {score.no_answer:.1%}, which count as wrong."


def _below_controls(first: PooledScore, second: PooledScore) -> str:
    if first.chance and max(first.low, second.low) <= first.chance:
        return f"Neither is shown to beat chance ({first.chance:.1%})."
    if first.options_only and max(first.accuracy, second.accuracy) <= first.options_only:
        return f"Neither beats {CONTROL} ({first.options_only:.1%})."
    return ""


def _of_tasks(rows: Sequence[TaskRow]) -> Iterator[Finding]:
    changes = defaultdict(list)
    for row in rows:
        if row.change is not None:
            changes[row.label].append((row.change, f"{row.task} ({row.metric}) {row.change:+.2f}"))
    for label, own in changes.items():
        higher, lower = sum(change > 0 for change, _ in own), sum(change < 0 for change, _ in own)
        yield Finding(
            f"{_quoted(label)} is higher on {higher} and lower on {lower} of {len(own)} measures, but these have no "
            "intervals, so no difference is shown.",
            f"The changes: {'; '.join(text for _, text in own)}.",
        )


def _beside_baseline(headline: Headline) -> Finding | None:
    baseline = headline.baselines[0]
    gaps = [(row, gap) for row, gap in zip(headline.rows, baseline.gaps, strict=True) if gap]
    if not gaps:
        return None
    level = headline.references.get({CONTROL: "options_only", CHANCE: "chance"}.get(baseline.name, ""))
    name = _quoted(baseline.name) if level is None else baseline.name
    clauses: list[str] = []
    for sign, one, several in (
        (1, "scores above", "score above"),
        (-1, "scores below", "score below"),
        (0, "is not shown to differ from", "are not shown to differ from"),
    ):
        if labels := [_quoted(row.series.label) for row, gap in gaps if gap.sign == sign]:
            clauses.append(f"{listed(labels)} {several if len(labels) > 1 else one} {'it' if clauses else name}")
    score = headline.rows[0].score.accuracy if level is None else level
    differences = "; ".join(f"{row.series.label} {signed(gap)}" for row, gap in gaps)
    evidence = [
        f"{name[0].upper()}{name[1:]} gets {score:.1%} of {headline.puzzles:,} puzzles.",
        f"Differences from it, in points: {differences}.",
        "" if baseline.name == CONTROL else "There is no options-only control for these puzzles.",
        *(_unanswered(row.series.label, row.score) for row in headline.rows),
        *(f"{_quoted(row.series.label)}: {row.score.seen_note}." for row in headline.rows if row.score.seen),
    ]
    return Finding(f"On {headline.panel.title}, {'; '.join(clauses)}.", " ".join(filter(None, evidence)))


def _quoted(label: str) -> str:
    """A label may be any words, which would run into the sentence."""
    return f'"{label}"'
