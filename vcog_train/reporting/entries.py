"""The evaluations and study tables of a report, read back and named so that a reader can tell them apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.evaluation.paired import PuzzlesOf, identified, read_with_content
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.result import Evaluation
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.remote.public import served_name
from vcog_train.runs.metrics import METRICS, PLAIN, Metrics
from vcog_train.studies.formats import Table
from vcog_train.studies.record import RECORD_SUFFIX, StudyRecord


@dataclass(frozen=True)
class Entry:
    """One evaluation in a report."""

    folder: Path | None
    label: str
    series: str  # what a study's cells share if they differ only in their seed
    metrics: Metrics
    predictions: list[Prediction]
    seed: int | None = None  # of a study's cell
    puzzles: Sequence[Puzzle] = ()  # where no folder keeps them

    @classmethod
    def read(cls, folder: Path, puzzles_of: PuzzlesOf) -> "Entry":
        metrics = Metrics.read(folder)
        return cls(folder, _label(metrics), str(folder), metrics, read_with_content(folder, puzzles_of))

    @classmethod
    def of(cls, evaluation: Evaluation, number: int) -> "Entry":
        folder, metrics = evaluation.folder.resolve() if evaluation.folder else None, evaluation.metrics
        series = str(folder or f"evaluation {number}")
        return cls(folder, _label(metrics), series, metrics, evaluation.predictions, puzzles=evaluation.puzzles)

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


def _label(metrics: Metrics) -> str:
    model = served_name(metrics.model)  # format 1 has a served model's path
    return model if metrics.protocol == PLAIN else f"{model}, {metrics.protocol}"


def gather(given: Iterable[Path | Evaluation], puzzles_of: PuzzlesOf) -> tuple[list[Entry], list[Table]]:
    """A folder is an evaluation or a study, or holds evaluations. What is given twice counts once."""
    found: dict[Path | int, Entry] = {}
    tables: dict[Path, Table] = {}
    for number, item in enumerate(given, 1):
        if isinstance(item, Evaluation):
            entry = Entry.of(item, number)
            found.setdefault(entry.folder or id(item), entry)
            continue
        folder = item.expanduser().resolve()
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. For a file of predictions, first run `vcog score` on it")
        studies = sorted(folder.glob(f"*{RECORD_SUFFIX}"))
        own = sorted(folder.glob(METRICS)) or ([] if studies else sorted(folder.glob(f"*/{METRICS}")))
        if not own and not studies:
            raise UserError(f"{folder} holds no finished evaluation or study: give an output= of eval, score or study")
        for path in studies:
            record = StudyRecord.read(path)
            tables[path] = record.table
            for cell in record.cells:
                entry = Entry.read(folder / cell.folder, puzzles_of)
                series = entry.series.removesuffix(f"-seed{cell.seed}") + (cell.line or "")
                found[folder / cell.folder] = replace(
                    entry, label=cell.line or cell.label, series=series, seed=cell.seed
                )
        found |= {path.parent: Entry.read(path.parent, puzzles_of) for path in own if path.parent not in found}
    named = identified([(entry.series, entry.predictions) for entry in found.values()])
    entries = [replace(entry, predictions=own) for entry, own in zip(found.values(), named, strict=True)]
    return _told_apart(entries), list(tables.values())


def _told_apart(entries: list[Entry]) -> list[Entry]:
    """Labels that are shared gain the first part of their folders' paths that differs."""
    sharers = defaultdict(set)
    for entry in entries:
        sharers[entry.label].add(entry.series)

    def label(entry: Entry) -> str:
        own, others = Path(entry.series).parts, [Path(series).parts for series in sharers[entry.label]]
        if len(others) == 1:
            return entry.label
        depth = next(n for n in range(1, len(own) + 1) if sum(other[-n:] == own[-n:] for other in others) == 1)
        return f"{entry.label} ({'/'.join(own[-depth:])})"

    return [replace(entry, label=label(entry)) for entry in entries]
