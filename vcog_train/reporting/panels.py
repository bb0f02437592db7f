"""Finished evaluations and studies, read back and grouped by the puzzles that they share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vcog_train.errors import UserError
from vcog_train.evaluation import metrics
from vcog_train.evaluation.paired import PuzzlesOf, identified, read_with_content
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.protocols import PLAIN
from vcog_train.files import read_versioned
from vcog_train.studies.formats import Table
from vcog_train.studies.record import RECORD_SUFFIX, StudyRecord
from vcog_train.studies.table import BENCHMARKS

Seeds = list[list[Prediction]]


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    label: str
    series: str  # what a study's cells share if they differ only in their seed
    seed: int | None  # of a study's cell
    metrics: dict[str, Any]
    predictions: list[Prediction]

    @classmethod
    def read(
        cls, folder: Path, puzzles_of: PuzzlesOf, label: str | None = None, seed: int | None = None
    ) -> "Evaluation":
        found = read_versioned(folder / metrics.METRICS, metrics.FORMAT)
        series = str(folder).removesuffix(f"-seed{seed}")
        protocol = found.get("protocol", PLAIN)
        label = label or f"{found.get('model', folder.name)}{'' if protocol == PLAIN else f', {protocol}'}"
        return cls(folder, label, series, seed, found, read_with_content(folder, puzzles_of))

    @property
    def name(self) -> str:
        return self.label if self.seed is None else f"{self.label}, seed {self.seed}"

    def checkpoints(self) -> list["Evaluation"]:
        """They answered this evaluation's puzzles."""
        contents = {(p.benchmark, p.id): p.content for p in self.predictions}

        def as_here(p: Prediction) -> Prediction:
            return p.model_copy(update={"content": contents.get((p.benchmark, p.id), p.id)})

        paths = self.folder.glob(f"checkpoint-*/{metrics.METRICS}")
        saved = [Evaluation.read(path.parent, lambda folder: ()) for path in paths]
        return [replace(each, predictions=list(map(as_here, each.predictions))) for each in saved]


@dataclass(frozen=True)
class Series:
    """One responder on a panel's puzzles."""

    number: int  # the same in every panel, for its colour
    evaluations: list[Evaluation]
    seeds: Seeds

    @property
    def label(self) -> str:
        return self.evaluations[0].label

    @property
    def predictions(self) -> list[Prediction]:
        return [prediction for seed in self.seeds for prediction in seed]

    @property
    def headline(self) -> Seeds:
        """Breakdowns start from this, or a level that was wholly seen in training would count again."""
        return [metrics.headline(seed) for seed in self.seeds]


@dataclass(frozen=True)
class Panel:
    """Responders that answered just the same puzzles, so that they can be compared."""

    benchmark: str
    title: str
    series: list[Series]


def gather(folders: Iterable[Path], puzzles_of: PuzzlesOf) -> tuple[list[Evaluation], list[Table]]:
    """A folder is an evaluation or a study, or holds evaluations."""
    found: dict[Path, Evaluation] = {}
    tables = []
    for folder in dict.fromkeys(folder.expanduser().resolve() for folder in folders):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. For a file of predictions, first run `vcog score` on it")
        records = sorted(folder.glob(f"*{RECORD_SUFFIX}"))
        own = sorted(folder.glob(metrics.METRICS)) or ([] if records else sorted(folder.glob(f"*/{metrics.METRICS}")))
        if not own and not records:
            raise UserError(f"{folder} holds no finished evaluation or study: give an output= of eval, score or study")
        for path in records:
            record = StudyRecord.read(path)
            tables.append(record.table)
            for cell in record.cells:
                read = Evaluation.read(folder / cell.folder, puzzles_of, cell.line or cell.label, cell.seed)
                found[read.folder] = replace(read, series=read.series + (cell.line or ""))
        found |= {path.parent: Evaluation.read(path.parent, puzzles_of) for path in own if path.parent not in found}
    named = identified([(evaluation.series, evaluation.predictions) for evaluation in found.values()])
    return _told_apart([replace(e, predictions=p) for e, p in zip(found.values(), named, strict=True)]), tables


def _told_apart(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Labels that are shared gain the first part of their folders' paths that differs."""
    sharers = defaultdict(set)
    for evaluation in evaluations:
        sharers[evaluation.label].add(evaluation.series)

    def label(evaluation: Evaluation) -> str:
        own, others = Path(evaluation.series).parts, [Path(series).parts for series in sharers[evaluation.label]]
        if len(others) == 1:
            return evaluation.label
        depth = next(n for n in range(1, len(own) + 1) if sum(other[-n:] == own[-n:] for other in others) == 1)
        return f"{evaluation.label} ({'/'.join(own[-depth:])})"

    return [replace(evaluation, label=label(evaluation)) for evaluation in evaluations]


def panels(evaluations: Sequence[Evaluation]) -> list[Panel]:
    numbers = {series: number for number, series in enumerate(dict.fromkeys(e.series for e in evaluations))}
    # By the puzzles, and by which of one evaluation's benchmarks with those very puzzles it is.
    found: dict[tuple[frozenset[str | None], int], dict[str, Series]] = defaultdict(dict)
    names: dict[tuple[frozenset[str | None], int], str] = {}
    for evaluation in evaluations:
        copies = Counter[frozenset[str | None]]()
        for benchmark, seeds in split([evaluation.predictions], lambda p: p.benchmark).items():
            puzzles = frozenset(p.content for p in seeds[0])
            key = (puzzles, copies[puzzles])
            copies[puzzles] += 1
            names.setdefault(key, benchmark)
            series = found[key].setdefault(evaluation.series, Series(numbers[evaluation.series], [], []))
            series.evaluations.append(evaluation)
            series.seeds.extend(seeds)
    repeats, made = Counter(names.values()), []
    for key, name in sorted(names.items(), key=lambda item: item[1]):
        size = f", {len(key[0]):,} puzzles" if repeats[name] > 1 else ""
        made.append(Panel(name, BENCHMARKS.get(name, name) + size, list(found[key].values())))
    return made


def split(seeds: Seeds, key: Callable[[Prediction], Any]) -> dict[Any, Seeds]:
    parts = [metrics.grouped(seed, key) for seed in seeds]
    return {value: [part[value] for part in parts if value in part] for value in sorted(set().union(*parts))}
