"""What a study has written into its folder, so that a repeat replaces only that and loses no finished row."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.files import read_versioned, write_bytes, write_json
from vcog_train.remote.public import served_name
from vcog_train.runs.layout import result
from vcog_train.runs.metrics import METRICS, Metrics
from vcog_train.runs.record import read_run
from vcog_train.studies.formats import SUFFIXES, TEX_WIDTH, Table
from vcog_train.studies.specification import Cell, Model, Row, Study, Variant, rows_of

FORMAT = 2
RECORD_SUFFIX = ".study.json"


class ScoredCell(BaseModel, frozen=True):
    folder: str
    label: str
    seed: int
    line: str | None = None  # its label in the table, where that is not its row's
    image_size: int | None = None

    @classmethod
    def of(cls, cell: Cell, line: str) -> "ScoredCell":
        return cls(
            folder=cell.folder.as_posix(),
            label=cell.row.label,
            seed=cell.seed,
            line=None if line == cell.row.label else line,
            image_size=cell.scoring.image_size,
        )


class StudyRecord(BaseModel, frozen=True):
    format: int = FORMAT
    table: Table
    cells: list[ScoredCell]
    written: list[str] = []  # digests of the table's files

    @classmethod
    def read(cls, path: Path) -> "StudyRecord":
        try:
            record = cls.model_validate(read_versioned(path, FORMAT))
        except ValidationError:
            raise UserError(f"{path} is not the record of a study: move it away, or choose another output=") from None
        return record._from_format_1() if record.format == 1 else record

    def _from_format_1(self) -> "StudyRecord":
        """It had no digests, named a served model by its path, and stretched every LaTeX table to the line's width."""
        files = self.table.files()
        files["tex"] = files["tex"].replace(TEX_WIDTH.encode(), rb"\linewidth")
        table = replace(
            self.table,
            rows=[list(map(without_served_paths, row)) for row in self.table.rows],
            notes=list(map(without_served_paths, self.table.notes)),
            records=[
                {name: without_served_paths(cell) if isinstance(cell, str) else cell for name, cell in record.items()}
                for record in self.table.records
            ],
        )
        cells = [cell.model_copy(update={"label": without_served_paths(cell.label)}) for cell in self.cells]
        return StudyRecord(table=table, cells=cells, written=list(map(_digest, files.values())))

    @classmethod
    def find(cls, output: Path, name: str) -> "StudyRecord | None":
        path = output / f"{name}{RECORD_SUFFIX}"
        return cls.read(path) if path.exists() else None


def require_own_tables(output: Path, name: str) -> list[str]:
    """Each file that the table would replace is just as a study wrote it. Returns their digests."""
    record = StudyRecord.find(output, name)
    ours = record.written if record else []
    found = []
    for path in (output / f"{name}.{suffix}" for suffix in SUFFIXES):
        if path.exists() or path.is_symlink():
            if not path.is_file() or (digest := _digest(path.read_bytes())) not in ours:
                cause = "has changed since the study wrote it" if record else "was not written by this study"
                raise UserError(f"{path} {cause}, and would be replaced: move it away, or choose another output=")
            found.append(digest)
    return found


def write_table(table: Table, cells: list[ScoredCell], output: Path, name: str) -> None:
    """The record comes first, and names the old files and the new, so that after a kill both are known as ours."""
    files = table.files()
    record = StudyRecord(
        table=table,
        cells=cells,
        written=sorted({*require_own_tables(output, name), *map(_digest, files.values())}),
    )
    write_json(output / f"{name}{RECORD_SUFFIX}", record.model_dump())
    for suffix, data in files.items():
        write_bytes(output / f"{name}.{suffix}", data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def without_served_paths(text: str) -> str:
    return re.sub(r"\b[a-z]+:[^\s,;]*[^\s,;.)]", lambda match: served_name(match[0]), text)


def earlier_cells(study: Study, record: StudyRecord, output: Path) -> list[Cell]:
    """The evaluations of an earlier table that are still there."""
    cells = []
    for scored in record.cells:
        folder = output / scored.folder
        if (folder / METRICS).is_file():
            names = row_of_folder(folder.name, record.table.column("row"))
            test = "".join(folder.name.split("-")[len(names) : -1])
            row = Row(names[0], "".join(names[1:]), scored.label, None)
            scoring = Recipe(model=Metrics.read(folder).model, image_size=scored.image_size)
            cells.append(finished_cell(study, row, test, scored.seed, scoring, output))
    return cells


def row_of_folder(name: str, rows: Iterable[str]) -> list[str]:
    """The model, and the protocol if there is one, of an evaluation named MODEL[-PROTOCOL][-TEST]-seedN."""
    parts, candidates = name.split("-")[:-1], [row.split("/") for row in rows]
    return max((row for row in candidates if row == parts[: len(row)]), key=len, default=parts[:1])


def finished_cell(study: Study, row: Row, test: str, seed: int, untrained: Recipe, output: Path) -> Cell:
    """Told by what is on disk, since this command's settings may not be those that it ran with."""
    cell = Cell(row, test, seed, None, untrained, has_source=True)
    if (row.model in study.models and not study.models[row.model].train) or not result(output / cell.run):
        return cell
    recipe = read_run(output / cell.run).recipe
    return replace(cell, training=recipe, scoring=recipe)


def joined(study: Study, cells: Sequence[Cell], earlier: Sequence[Cell]) -> tuple[Study, list[Cell]]:
    """This command's cells and the earlier ones in the study's order, compared as if all had been run at once."""
    every = {cell.folder: cell for cell in (*earlier, *cells)}.values()
    models, protocols, tests = dict(study.models), dict(study.protocols), dict(study.tests)
    for cell in every:  # an earlier also=, or what has since been taken out of the study's file
        responder = None if cell.training else cell.scoring.model
        models.setdefault(cell.row.model, Model(label=cell.row.label, responder=responder))
        protocols.setdefault(cell.row.protocol, Variant())
        tests.setdefault(cell.test, Variant())
    extended = study.model_copy(update={"models": models, "protocols": protocols, "tests": tests})
    rows = {row.name: row for row in rows_of(extended, {cell.row.model for cell in every})}
    ordered = sorted(every, key=lambda c: (list(rows).index(c.row.name), list(tests).index(c.test), c.seed))
    return extended, [replace(c, row=replace(c.row, against=rows[c.row.name].against)) for c in ordered]
