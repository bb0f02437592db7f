"""Tables of puzzles: a file, or those in a folder, as `datasets` and the Hub lay them out."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from vcog_train.config import Data
from vcog_train.data_prep.sources.mars import as_mars
from vcog_train.data_prep.sources.places import Found, is_hidden, natural_order, split_named
from vcog_train.data_prep.sources.table_columns import Layout, split_in
from vcog_train.data_prep.sources.table_keys import settle_base
from vcog_train.data_prep.sources.table_pictures import TablePictures
from vcog_train.data_prep.sources.table_rows import Draft, NoAnswer, NoOptions, read_row
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import MARS, RAVEN, facts_from_id
from vcog_train.suites.mars import mars_name
from vcog_train.tables import SUFFIXES, bad_rows, read_rows

log = logging.getLogger(__name__)

_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def table_name(path: Path) -> str:
    """The same for all shards of a table. Empty for the names that `datasets` gives every set's files."""
    name = _SHARD.sub("", path.stem)
    return "" if name == "metadata" or (name == "data" and name != path.stem) else name


def tables_in(root: Path, data: Data, deep: bool = True) -> list[Path]:
    """Those that have the columns of puzzles. Others are notes, predictions or a library's own files."""
    layout, found = Layout(data.columns), []
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted((name for name in subfolders if deep and not is_hidden(name)), key=natural_order)
        for name in sorted((name for name in files if name.lower().endswith(SUFFIXES)), key=natural_order):
            path = Path(folder, name)
            # `datasets` leaves the results of `map` beside a saved set.
            if not (is_hidden(name) or re.fullmatch(r"cache-.*\.arrow", name)) and _holds_puzzles(path, layout):
                found.append(path)
    return found


def _holds_puzzles(path: Path, layout: Layout) -> bool:
    """A file that cannot be opened counts if it is named like a part of a set, which must not go missing unseen."""
    try:
        with closing(read_rows(path, layout.known)) as rows:
            first = next((row.values for row in rows if not row.fault), {})
    except UserError as error:
        if path.suffix.lower() in (".parquet", ".arrow") or split_in(path.stem) or not table_name(path):
            raise
        log.warning("Passing over %s.", error)
        return False
    has_picture = layout.has("matrix", first) or layout.has("cells", first)
    if has_picture and not layout.has("answer", first):
        log.warning("Passing over %s: it has no column of answers (data.columns.answer names one).", path)
    return has_picture and layout.has("answer", first)


@dataclass
class _Reading:
    """What the tables of a source have given so far."""

    data: Data
    within: Path | None
    top: Path
    drafts: list[tuple[Draft, Path, Path]] = field(default_factory=list)  # with its file and its table's place
    faults: list[tuple[str, str]] = field(default_factory=list)
    keyless_tests: list[tuple[str, str]] = field(default_factory=list)  # faults only if other test rows have keys
    rows: Counter[Path] = field(default_factory=Counter)  # by place, so that numbering goes on through the shards
    first_with: dict[tuple[Path, str | None, str], str] = field(default_factory=dict)  # a place, a split and an id

    def add(self, table: Path, place: Path) -> None:
        pictures = TablePictures(table, self.within, self.data)
        with pictures.collecting():
            drafts = list(self._drafts(table, place, pictures))
            matrices = {draft.puzzle.id: draft.puzzle.matrix for draft in drafts if draft.borrows is None}
            for draft in drafts:
                try:
                    if name := draft.borrows:
                        matrix = matrices.get(name) or pictures.read(name, "matrix.png", draft.place)
                        draft = replace(draft, puzzle=replace(draft.puzzle, matrix=matrix))
                    self.drafts.append((draft, table, place))
                except UserError as error:
                    self.faults.append((draft.place, f"{error}, and no row with an image has that id"))
            if self.faults:  # rows that were given up on have left gaps among the pictures
                pictures.discard()

    def _drafts(self, table: Path, place: Path, pictures: TablePictures) -> Iterator[Draft]:
        layout, columns, lacks_options, has_given = Layout(self.data.columns), dict[str, object](), [], False
        for row in tqdm(read_rows(table, layout.known), f"Reading {table.name}", unit="row", delay=1, leave=False):
            columns |= dict.fromkeys(row.values)
            self.rows[place] += 1
            try:
                if row.fault:
                    raise UserError(row.fault)
                yield self._checked(read_row(row, str(self.rows[place] - 1), layout, pictures, self.data), place)
                has_given = True
            except NoOptions as error:
                lacks_options.append((row.place, str(error)))
            except NoAnswer as error:
                split = split_in(str(layout.cell("split", row.values))) or _split_named(place, self.top)
                (self.keyless_tests if split == "test" else self.faults).append((row.place, str(error)))
            except UserError as error:
                self.faults.append((row.place, str(error)))
        if columns or not self.faults:
            _check_columns(table, columns, layout)
        if lacks_options and not has_given:
            raise UserError(f"{table}: {lacks_options[0][1]}")
        self.faults += lacks_options

    def _checked(self, draft: Draft, place: Path) -> Draft:
        first = self.first_with.setdefault((place, draft.puzzle.split, draft.puzzle.id), draft.place)
        if first != draft.place:
            raise UserError(f"the id {draft.puzzle.id} is also that of {first}: give each row its own")
        return draft


def read_tables(tables: Sequence[Path], root: Path, top: Path, is_foreign: bool, data: Data) -> list[Found]:
    """`root` is the one table or their folder, and `top` its place. A download or a zip `is_foreign`."""
    reading = _Reading(data, root if is_foreign else None, top)
    for table in tables:
        reading.add(table, top if table == root else top / table.parent.relative_to(root) / table_name(table))
    try:
        base = settle_base([draft.number for draft, _, _ in reading.drafts if draft.number], data.answer_base)
    except UserError as error:
        raise UserError(f"{error}\n{bad_rows(reading.faults)}" if reading.faults else str(error)) from None
    named = _named_splits({place for _, _, place in reading.drafts}, top)
    found, faults = [], reading.faults
    for draft, table, place in reading.drafts:
        puzzle = draft.puzzle
        key = draft.number.key(base) if draft.number else puzzle.key
        if key is None:
            counted = f", counted from {base} (data.answer_base)" if base is not None else ""
            faults.append((draft.place, f"the answer is not one of its {len(puzzle.options)} options{counted}"))
            continue
        if puzzle.split and not named[place]:  # ids may start again in each split
            place = place / puzzle.split
        split = puzzle.split or named[place]
        found.append(Found(_claimed(replace(puzzle, key=key, split=split)), table, place))
    if not found or any(entry.puzzle.split == "test" for entry in found):
        faults += reading.keyless_tests
    if faults:
        raise bad_rows(sorted(faults, key=lambda fault: natural_order(fault[0])))
    if reading.keyless_tests:
        log.warning("Passing over the test split, whose %d rows have no answers.", len(reading.keyless_tests))
    return found


def _check_columns(table: Path, columns: dict[str, object], layout: Layout) -> None:
    if not columns:
        raise UserError(f"{table} has no rows")
    listed = f"Its columns are {', '.join(name[:40] for name in columns if name)}"
    for role, names in layout.given.items():
        if absent := [name for name in names if name not in columns]:
            raise UserError(f"{table} has no column '{absent[0]}', which data.columns.{role} names. {listed}")
    if not (layout.has("matrix", columns) or layout.has("cells", columns)):
        raise UserError(f"{table} has no column matrix, image or cells: name it with data.columns.matrix. {listed}")
    if not layout.has("answer", columns):
        raise UserError(f"{table} has no column answer: name it with data.columns.answer. {listed}")


def _named_splits(places: set[Path], top: Path) -> dict[Path, str | None]:
    """`datasets` calls a set that has no splits `train`, so that name alone states none."""
    splits = {place: _split_named(place, top) for place in places}
    return dict.fromkeys(places) if set(splits.values()) == {"train"} else splits


def _split_named(place: Path, top: Path) -> str | None:
    """By the name of a table's file, or of a folder that it lies in."""
    parts = place.relative_to(top).parts
    return next(filter(None, [*map(split_in, parts[-1:]), *map(split_named, reversed(parts))]), None)


def _claimed(puzzle: Puzzle) -> Puzzle:
    """A published puzzle belongs to its benchmark, whichever table holds it."""
    facts = facts_from_id(puzzle.id) if puzzle.own else None
    if facts and facts.is_published:
        if facts.benchmark == MARS.name and len(puzzle.options) == MARS.options:
            return facts.applied_to(puzzle)
        if facts.benchmark != MARS.name and len(puzzle.options) == RAVEN.options:
            return replace(puzzle, benchmark=RAVEN.name)  # the set's name says which variant
    elif puzzle.own and puzzle.has_option_images and len(puzzle.options) == MARS.options:
        name = mars_name(puzzle.options[0].name.rpartition(".")[0])
        if name and name.distractors and puzzle.id.isdecimal():
            return as_mars(puzzle, name)
    return puzzle
