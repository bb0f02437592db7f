"""The evaluations, studies and runs of a report, read back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vcog_train.evaluation.paired import PuzzlesOf, identified, read_with_content
from vcog_train.evaluation.predictions import PREDICTIONS, Prediction
from vcog_train.evaluation.result import Evaluation
from vcog_train.evaluation.trained import Training
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.remote.public import served_name
from vcog_train.reporting.folders import search
from vcog_train.reporting.runs import Runs
from vcog_train.runs.metrics import METRICS, PLAIN, Metrics
from vcog_train.runs.record import RunRecord
from vcog_train.studies.formats import one_line
from vcog_train.studies.record import ScoredCell
from vcog_train.studies.stored import StoredStudy


@dataclass(frozen=True)
class Entry:
    """One evaluation in a report."""

    folder: Path | None
    label: str
    series: str  # what a study's cells share if they differ only in their seed
    metrics: Metrics
    predictions: list[Prediction]  # none where only the metrics were kept
    training: Training | None
    run: Path | None = None
    seed: int | None = None  # of a study's cell
    puzzles: Sequence[Puzzle] = ()  # where no folder keeps them

    @classmethod
    def read(cls, folder: Path, puzzles_of: PuzzlesOf) -> "Entry":
        metrics = Metrics.read(folder)
        predictions = read_with_content(folder, puzzles_of) if (folder / PREDICTIONS).exists() else []
        return cls(folder, _label(metrics), str(folder), metrics, predictions, Training.find(folder))

    @classmethod
    def of(cls, evaluation: Evaluation, number: int) -> "Entry":
        folder, metrics = evaluation.folder.resolve() if evaluation.folder else None, evaluation.metrics
        series, run = str(folder or f"evaluation {number}"), evaluation.run.resolve() if evaluation.run else None
        predictions, puzzles = evaluation.predictions, evaluation.puzzles
        return cls(folder, _label(metrics), series, metrics, predictions, evaluation.training, run, puzzles=puzzles)

    def in_study(self, cell: ScoredCell) -> "Entry":
        series = self.series.removesuffix(f"-seed{cell.seed}") + (cell.line or "")
        return replace(self, label=cell.line or cell.label, series=series, seed=cell.seed)

    @property
    def name(self) -> str:
        return self.label if self.seed is None else f"{self.label}, seed {self.seed}"

    def checkpoints(self) -> dict[int, list[Prediction]]:
        """Their answers to this evaluation's puzzles, by step."""
        contents = {(p.benchmark, p.id): p.content for p in self.predictions}

        def as_here(p: Prediction) -> Prediction:
            return p.model_copy(update={"content": contents.get((p.benchmark, p.id), p.id)})

        paths = self.folder.glob(f"checkpoint-*/{METRICS}") if self.folder else ()
        saved = [Entry.read(path.parent, lambda folder: ()) for path in paths]
        return {each.metrics.step: list(map(as_here, each.predictions)) for each in saved if each.metrics.step}


@dataclass(frozen=True)
class Gathered:
    entries: list[Entry]
    studies: list[StoredStudy]
    other_runs: list[Path]  # given, and scored by no entry
    notices: list[str]  # of whatever is missing or left out


def gather(given: Iterable[Path | Evaluation], puzzles_of: PuzzlesOf) -> Gathered:
    """What is given twice counts once."""
    found: dict[Path | int, Entry] = {}
    studies: dict[Path, StoredStudy] = {}
    records: dict[Path, RunRecord] = {}
    notices = []
    for number, item in enumerate(given, 1):
        if isinstance(item, Evaluation):
            entry = Entry.of(item, number)
            found.setdefault(entry.folder or id(item), entry)
            continue
        held = search(item.expanduser().resolve())
        studies |= held.studies
        records |= {folder.resolve(): record for folder, record in held.runs.items()}
        notices += held.notices
        for path, cell in held.evaluations.items():
            folder = path.resolve()
            if cell or folder not in found:
                entry = Entry.read(folder, puzzles_of)
                found[folder] = entry.in_study(cell) if cell else entry
    runs = Runs(records)
    named = identified([(entry.series, entry.predictions) for entry in found.values()])
    entries = [replace(_with_run(e, runs), predictions=own) for e, own in zip(found.values(), named, strict=True)]
    other_runs = [run for run in records if run not in {entry.run for entry in entries}]
    return Gathered(entries, list(studies.values()), other_runs, list(dict.fromkeys(notices)))


def _with_run(entry: Entry, runs: Runs) -> Entry:
    if entry.run or not (found := runs.find(entry.metrics, entry.training, entry.folder)):
        return entry
    run, record = found
    return replace(entry, run=run, training=entry.training or Training.of(record, entry.metrics.step))


def _label(metrics: Metrics) -> str:
    model = served_name(metrics.model)  # format 1 has a served model's path
    return one_line(model if metrics.protocol == PLAIN else f"{model}, {metrics.protocol}")
