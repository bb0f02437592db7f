"""A study's table as typed rows again: from its record or, where that is missing, from its CSV file."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from vcog_train.errors import UserError
from vcog_train.evaluation.paired import Difference
from vcog_train.files import read_text
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.lmms_table import TaskRow
from vcog_train.studies.paper import Quote
from vcog_train.studies.pooling import PooledScore
from vcog_train.studies.record import ScoredCell, StudyRecord, row_of_folder, without_served_paths
from vcog_train.studies.specification import EVALS
from vcog_train.studies.table import ScoreRow
from vcog_train.studies.terms import explained

_HEADERS = (b"test,row,label,", b"task,metric,questions,label,")
_NOT_IN_FORMAT_1 = {"seen": 0, "all_seen": False, "including_seen": None, "in_format": None}
_SCORE, _TASK = TypeAdapter(PooledScore), TypeAdapter(TaskRow)


@dataclass(frozen=True)
class StoredStudy:
    title: str
    scores: list[ScoreRow]
    tasks: list[TaskRow]  # in place of `scores`, from lmms-eval
    notes: list[str]
    cells: list[ScoredCell]  # their folders are under the one that holds the table

    @classmethod
    def read(cls, path: Path) -> "StoredStudy":
        record = StudyRecord.read(path)
        return cls(record.table.title, *_rows(record.table.records, path), record.table.notes, record.cells)

    @classmethod
    def from_csv(cls, path: Path) -> "StoredStudy":
        """The title and the notes are those of the Markdown file beside it, and the cells are known by their names."""
        lines = csv.DictReader(read_text(path).splitlines(keepends=True))
        scores, tasks = _rows([{name: _value(line[name]) for name in lines.fieldnames or ()} for line in lines], path)
        markdown = path.with_suffix(".md")
        text = without_served_paths(re.sub(r"\\(.)", r"\1", read_text(markdown))) if markdown.is_file() else ""
        titles, notes = (re.findall(rf"^{mark} (.+)$", text, re.MULTILINE) for mark in "#-")
        return cls(next(iter(titles), path.stem), scores, tasks, notes, _cells(scores, path.parent))

    @property
    def rows(self) -> list[ScoreRow | TaskRow]:
        return [*self.scores, *self.tasks]

    @property
    def overall(self) -> list[ScoreRow]:
        """Without the rows of single levels."""
        tests = {row.test for row in self.scores}
        return [row for row in self.scores if row.test.rpartition(", level ")[0] not in tests]

    @property
    def table(self) -> Table:
        table = Table.of(self.title, [row.shown() for row in self.rows], [], [row.values() for row in self.rows])
        return replace(table, notes=list(dict.fromkeys([*self.notes, *explained(table.header)])))

    def relabelled(self, labels: Mapping[str, str]) -> "StoredStudy":
        def label(old: str) -> str:
            return labels.get(old, old)

        return replace(
            self,
            scores=[replace(r, label=label(r.label), against=r.against and label(r.against)) for r in self.scores],
            tasks=[replace(row, label=label(row.label)) for row in self.tasks],
            notes=[label(start) + colon + rest for start, colon, rest in (n.partition(": ") for n in self.notes)],
        )


def is_table(path: Path) -> bool:
    """Whether it is a study's CSV file."""
    if path.suffix != ".csv" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(64).decode("utf-8-sig", errors="replace").encode().startswith(_HEADERS)


def _value(cell: str | None) -> Value:
    return without_served_paths(re.sub(r"^'(?=\s*[=+@-])", "", cell)) if cell else None


class _Quoted(BaseModel):
    paper: float | None
    paper_label: str | None
    paper_differs: str | None

    def quote(self, scale: float) -> Quote | None:
        if self.paper is None:
            return None
        return Quote(scale * self.paper, self.paper_label or "", self.paper_differs or "")


class _Compared(_Quoted):
    test: str
    row: str
    label: str
    against: str | None
    against_stated: bool | None = None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    difference_basis: str | None = None
    p: float | None

    def gap(self) -> Difference | None:
        if self.difference is None or self.difference_low is None or self.difference_high is None:
            return None
        interval = (self.difference_low, self.difference_high)
        return Difference(self.difference, interval, self.p, self.difference_basis or "")


def _rows(records: Sequence[Mapping[str, Value]], path: Path) -> tuple[list[ScoreRow], list[TaskRow]]:
    if not records:
        raise UserError(f"{path} has no rows: move it away, and repeat the study's command")
    try:
        if "task" not in records[0]:
            return [_score_row(record, records[0].get("label")) for record in records], []
        return [], [_TASK.validate_python({**r, "paper": _Quoted.model_validate(r).quote(1)}) for r in records]
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{problem['loc'][0]}: {problem['msg']}"
        raise UserError(f"{path} is not as a study wrote it ({cause}): move it away, and repeat the study") from None


def _score_row(record: Mapping[str, Value], first_label: Value) -> ScoreRow:
    row, score = _Compared.model_validate(record), _SCORE.validate_python({**_NOT_IN_FORMAT_1, **record})
    # Where a table does not say: only a study's own file can have chosen another rival than the first row.
    is_stated = row.against not in (None, first_label) if row.against_stated is None else row.against_stated
    return ScoreRow(row.test, row.row, row.label, score, row.against, row.gap(), row.quote(100), is_stated)


def _cells(rows: Sequence[ScoreRow], folder: Path) -> list[ScoredCell]:
    labels = {row.name: row.label for row in rows}
    split_rows = {row.name for row in rows if row.label != labels[row.name]}  # which seeds made which line is lost
    cells = []
    for path in sorted([*folder.glob(f"{EVALS}/*-seed*"), *folder.glob("*-seed*")]):
        name, seed = "/".join(row_of_folder(path.name, labels)), path.name.rpartition("-seed")[2]
        if name in labels.keys() - split_rows and seed.isdecimal() and path.is_dir():
            cell = ScoredCell(folder=path.relative_to(folder).as_posix(), label=labels[name], seed=int(seed))
            cells.append((list(labels).index(name), cell))
    return [cell for _, cell in sorted(cells, key=lambda pair: (pair[0], pair[1].seed))]
