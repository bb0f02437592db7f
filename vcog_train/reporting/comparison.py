"""A report's figures, before they are a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vcog_train.puzzles.words import listed
from vcog_train.reporting.entries import Entry, Gathered
from vcog_train.reporting.findings import Question, questions
from vcog_train.reporting.headlines import Headline, headline
from vcog_train.reporting.panels import panels
from vcog_train.reporting.responders import descriptions
from vcog_train.studies.formats import Table, Value, one_line
from vcog_train.studies.stored import StoredStudy
from vcog_train.studies.table import percent, with_interval
from vcog_train.suites import benchmark_named

_LONGEST_TITLE = 70  # in characters, of one that we make up
_ROUNDING = 1e-5  # of a CSV file's figures


@dataclass(frozen=True)
class Comparison:
    """`print` shows the findings and the tables."""

    title: str
    questions: list[Question] = field(repr=False)
    headlines: list[Headline] = field(repr=False)
    unpaired: Table | None = field(repr=False)  # of the evaluations whose predictions were not kept
    entries: list[Entry] = field(repr=False)
    studies: list[StoredStudy] = field(repr=False)
    other_runs: list[Path] = field(repr=False)
    notices: list[str] = field(repr=False)

    @classmethod
    def of(cls, found: Gathered, title: str | None) -> "Comparison":
        headlines = [headline(panel) for panel in panels(found.entries)]
        return cls(
            title=one_line(title or "") or _title(found),
            questions=questions(found.studies, headlines),
            headlines=headlines,
            unpaired=_unpaired([entry for entry in found.entries if not entry.predictions]),
            entries=found.entries,
            studies=found.studies,
            other_runs=found.other_runs,
            notices=[*found.notices, *_outdated(found.studies, headlines)],
        )

    @property
    def tables(self) -> list[Table]:
        """Each study's, and then the scores on each set of puzzles."""
        scores = [each.table(each.baselines[0]) for each in self.headlines]
        return [*(study.table for study in self.studies), *scores, *filter(None, [self.unpaired])]

    def __str__(self) -> str:
        parts = [self.title] if self.title not in (question.title for question in self.questions) else []
        for question in self.questions:
            lines = [question.title, *(f"{finding.answer} {finding.evidence}" for finding in question.findings)]
            parts.append("\n".join(map(one_line, lines)))
        said: set[str] = set()
        for table in self.tables:
            parts.append(replace(table, notes=[note for note in table.notes if note not in said]).markdown().strip())
            said.update(table.notes)
        described = descriptions(self.entries)
        rows = {f"{entry.label}: {described[entry.series]}." for entry in self.entries}
        parts.append("\n".join(sorted(map(one_line, rows))))
        return "\n\n".join(filter(None, parts))


def _title(found: Gathered) -> str:
    if len(found.studies) == 1:
        return one_line(found.studies[0].title)
    if not found.entries:
        return "Studies" if found.studies else "Training"
    labels = list(dict.fromkeys(entry.label for entry in found.entries))
    sets = list(dict.fromkeys(benchmark_named(name).title for e in found.entries for name in e.metrics.benchmarks))
    title = f"{listed(labels)} on {' / '.join(sets)}"
    if len(title) > _LONGEST_TITLE and len(labels) > 1:
        return f"{len(labels)} responders on {' / '.join(sets)}"
    return title


def _unpaired(entries: Sequence[Entry]) -> Table | None:
    shown, records = [], list[dict[str, Value]]()
    scores = [(name, entry, score) for entry in entries for name, score in entry.metrics.benchmarks.items()]
    for name, entry, score in sorted(scores, key=lambda each: (each[0], each[2].puzzles)):
        title, control = benchmark_named(name).title, score.options_only.accuracy if score.options_only else None
        low, high = score.interval
        shown.append(
            {
                "Puzzles": f"{title} ({score.puzzles})",
                "Responder": entry.name,
                "Accuracy": with_interval(score.accuracy, low, high),
                "Training": "every puzzle was seen in training" if score.by_training.keys() == {"seen"} else "",
                "Chance": percent(score.chance),
                "Options only": percent(control),
            }
        )
        named: dict[str, Value] = {"benchmark": title, "responder": entry.name, "puzzles": score.puzzles}
        figures = {"accuracy": score.accuracy, "low": low, "high": high, "chance": score.chance}
        records.append(named | figures | {"options_only": control})
    note = (
        "These folders hold metrics.json without predictions.jsonl. So their scores are as stored, with 95% intervals, "
        "and they are in no paired difference, chart or puzzle."
    )
    return Table.of("Scores whose predictions were not kept", shown, [note], records) if shown else None


def _outdated(studies: Sequence[StoredStudy], headlines: Sequence[Headline]) -> Iterator[str]:
    """A study's table is as it was written, while the replies are marked anew."""
    now = [(row.series.label, row.score) for each in headlines for row in each.rows]
    for study in studies:
        changed = []
        for row in study.overall:
            scores = [score for label, score in now if label == row.label and score.answered == row.score.answered]
            if scores and all(abs(score.accuracy - row.score.accuracy) > _ROUNDING for score in scores):
                changed.append(f"{row.label} on {row.test} has {row.score.accuracy:.1%} there")
        if changed:
            yield (
                f'The table and the findings of "{study.title}" are as the study wrote them, and its replies now '
                f"score otherwise ({'; '.join(changed)}): repeat its `vcog study` command to renew them."
            )
