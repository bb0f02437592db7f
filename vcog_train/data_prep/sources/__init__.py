"""Finds the puzzles in a source, at any depth and in any mix of formats."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from vcog_train.config import Data
from vcog_train.data_prep.fetch import fetch
from vcog_train.data_prep.sources.archives import without_zipped_copies
from vcog_train.data_prep.sources.formats import FORMATS
from vcog_train.data_prep.sources.naming import with_set_name
from vcog_train.data_prep.sources.options import check_option_counts
from vcog_train.data_prep.sources.places import Found, split_named
from vcog_train.data_prep.sources.table import is_table, read_tables, table_name, tables_in
from vcog_train.data_prep.sources.variants import with_raven_benchmarks
from vcog_train.data_prep.sources.walk import walk
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle, custom_template
from vcog_train.suites import GENERATED, MARS, RAVEN, RAVEN_SPLIT, benchmark_named, facts_from_id

log = logging.getLogger(__name__)

_ITEM_SET = re.compile(r"(?:set|task)[ _-]?([123])(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    puzzles: list[Puzzle]
    item_sets: dict[str, int] = field(default_factory=dict)  # by puzzle id, where a folder's name gives it
    tables: Sequence[Path] = ()  # the files that it was read from, if it is made of tables


def read_source(source: str, data: Data | None = None) -> Source:
    return read_folder(fetch(source), source, data)


def read_folder(root: Path, shown_as: str, data: Data | None = None) -> Source:
    """`shown_as` is the source as the user gave it. `root` is the folder that holds its files, or its one table.

    With `data.limit`, a table's pictures stay closed, so its puzzles may still need `with_template`.
    """
    data, top = data or Data(), _known_as(root, shown_as)
    found, tables = ([], [root]) if root.is_file() else _contents(root, top, data)
    if tables:
        is_foreign = shown_as.startswith("hf:") or _is_zip(shown_as)
        top = top.parent / (data.benchmark or top.name).replace("/", "-")  # it says which variant RAVEN's ids are of
        found = read_tables(tables, root, top, is_foreign, data)
        found = _with_distinct_ids(_with_ravens_of_table(found, top))
    elif found:
        found = _of_folders(found, top, _is_zip(shown_as))
    else:
        *others, last = (each.description for each in FORMATS)
        raise UserError(
            f"no puzzles in {shown_as}. Expected a table with the columns matrix (or image, or cells) and answer, "
            f"{', '.join(others)} or {last}"
        )
    item_sets = {
        entry.puzzle.id: int(sets[-1])
        for entry in found
        if entry.puzzle.benchmark == MARS.name and (sets := _ITEM_SET.findall(str(entry.place.relative_to(top.parent))))
    }
    puzzles = with_set_name([_with_benchmark(entry.puzzle) for entry in found], top.name, data)
    return Source(puzzles if tables and data.limit else with_templates(puzzles), item_sets, tables)


def _contents(root: Path, top: Path, data: Data) -> tuple[list[Found], list[Path]]:
    """The puzzles that are laid out in folders, or else the tables. Beside such puzzles, a table is only an index."""
    beside: list[Path] = []
    with suppress(UserError):  # it is raised again below, unless there are folders to read
        beside = tables_in(root, data, deep=False)
    try:
        found = list(walk(root, top))
    except UserError:
        if not beside:  # a table's images may lie in folders that look like a broken puzzle
            raise
        found = []
    if not found:
        return [], tables_in(root, data)
    for table in beside:
        log.warning("Passing over %s, beside folders of puzzles. To read it, give it as data.source.", table)
    return found, []


def _of_folders(found: list[Found], top: Path, is_zip: bool) -> list[Found]:
    if is_zip and all(entry.place.is_relative_to(top / top.name) for entry in found):
        # Zipping a folder repeats its name, which is still the root's own.
        found = [replace(entry, place=top / entry.place.relative_to(top / top.name)) for entry in found]
    found = without_zipped_copies([_with_stated_split(entry, top) for entry in found])
    found = _with_distinct_ids(with_raven_benchmarks(found, top))
    check_option_counts(found)
    return found


def _with_ravens_of_table(found: list[Found], top: Path) -> list[Found]:
    """Only a row's id makes it one of RAVEN's, and never the names of its files."""
    ravens = iter(with_raven_benchmarks([entry for entry in found if entry.puzzle.benchmark == RAVEN.name], top))
    return [next(ravens) if entry.puzzle.benchmark == RAVEN.name else entry for entry in found]


def _with_benchmark(puzzle: Puzzle) -> Puzzle:
    """For a puzzle that no reader has claimed."""
    facts = facts_from_id(puzzle.id) if puzzle.own else None
    return facts.applied_to(puzzle) if facts and not benchmark_named(facts.benchmark).has_own_reader else puzzle


def with_templates(puzzles: Sequence[Puzzle]) -> list[Puzzle]:
    """A puzzle that states none is a template with those that have its matrix, which is decoded for this."""
    counted = tqdm(puzzles, desc="Opening matrices", unit="puzzle", delay=1, leave=False)
    return [each if each.template else replace(each, template=custom_template(each.matrix)) for each in counted]


def _is_zip(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() and not is_table(path)


def _known_as(root: Path, shown_as: str) -> Path:
    """Zips and downloads are read from the cache, whose folders' names say nothing about the puzzles."""
    if shown_as.startswith("hf:"):
        return Path("/", shown_as.partition("@")[0].rpartition("/")[2])
    if _is_zip(shown_as):
        archive = Path(shown_as).expanduser()
        return archive.parent.resolve() / archive.stem
    return root.parent.resolve() / table_name(root) if root.is_file() else root.resolve()


def _with_stated_split(entry: Found, top: Path) -> Found:
    """The innermost folder that names a split. A generated puzzle has its own, unless it lies in another's folder."""
    for name in reversed(entry.place.relative_to(top).parts):
        split = "ood" if name == "ood" and entry.puzzle.benchmark == GENERATED.name else split_named(name)
        if split:
            return entry.changed(split=split)
    return entry


def _with_distinct_ids(found: list[Found]) -> list[Found]:
    """File names repeat across item sets, so a repeated id gains the folders that tell its puzzles apart."""
    namesakes = defaultdict(list)
    for entry in found:
        namesakes[entry.puzzle.id].append(entry)
    shared = {name: os.path.commonpath([e.place for e in same]) for name, same in namesakes.items() if len(same) > 1}
    templates = Counter(entry.puzzle.template for entry in found)
    distinct: dict[str, Found] = {}
    for entry in found:
        puzzle = entry.puzzle
        if puzzle.id in shared:
            new_id = (entry.place.relative_to(shared[puzzle.id]) / puzzle.id).as_posix()
            entry = entry.changed(id=new_id)
            if puzzle.split == RAVEN_SPLIT and templates[puzzle.template] > 1:
                entry = entry.changed(template=f"{puzzle.benchmark}/{new_id}")
        if other := distinct.get(entry.puzzle.id):
            raise UserError(f"{other.origin} and {entry.origin} hold different puzzles named {puzzle.id}: remove one")
        distinct[entry.puzzle.id] = entry
    return list(distinct.values())
