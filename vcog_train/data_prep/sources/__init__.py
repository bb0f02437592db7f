"""Finds the puzzles in a source, at any depth and in any mix of formats."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from vcog_train.data_prep.fetch import fetch
from vcog_train.data_prep.sources.archives import without_zipped_copies
from vcog_train.data_prep.sources.formats import FORMATS
from vcog_train.data_prep.sources.options import check_option_counts
from vcog_train.data_prep.sources.places import Found, split_named
from vcog_train.data_prep.sources.variants import with_raven_benchmarks
from vcog_train.data_prep.sources.walk import walk
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle, custom_template
from vcog_train.suites import GENERATED, RAVEN_SPLIT, benchmark_named, facts_from_id

_ITEM_SET = re.compile(r"(?:set|task)[ _-]?([123])(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    puzzles: list[Puzzle]
    item_sets: dict[str, int] = field(default_factory=dict)  # by puzzle id, where a folder's name gives it


def read_source(source: str) -> Source:
    return read_folder(fetch(source), source)


def read_folder(root: Path, shown_as: str) -> Source:
    """`shown_as` is the source as the user gave it. `root` is the folder that holds its files."""
    top = _known_as(root, shown_as)
    found = list(walk(root, top))
    if not found:
        *others, last = (each.description for each in FORMATS)
        raise UserError(f"no puzzles in {shown_as}. Expected {', '.join(others)} or {last}")
    if _is_zip(shown_as) and all(entry.place.is_relative_to(top / top.name) for entry in found):
        # Zipping a folder repeats its name, which is still the root's own.
        found = [replace(entry, place=top / entry.place.relative_to(top / top.name)) for entry in found]
    found = without_zipped_copies([_with_stated_split(entry, top) for entry in found])
    found = _with_distinct_ids(with_raven_benchmarks(found, top))
    check_option_counts(found)
    item_sets = {
        entry.puzzle.id: int(sets[-1])
        for entry in found
        if (sets := _ITEM_SET.findall(str(entry.place.relative_to(top.parent))))
    }
    return Source([_with_template(entry.puzzle) for entry in found], item_sets)


def _with_template(puzzle: Puzzle) -> Puzzle:
    """For a puzzle that no reader has claimed for a benchmark. This comes last, since it may decode the matrix."""
    if puzzle.benchmark != CUSTOM:
        return puzzle
    facts = facts_from_id(puzzle.id)
    if facts and not benchmark_named(facts.benchmark).has_own_reader:
        return facts.applied_to(puzzle)
    return replace(puzzle, template=custom_template(puzzle.matrix))


def _is_zip(source: str) -> bool:
    return Path(source).expanduser().is_file()


def _known_as(root: Path, shown_as: str) -> Path:
    """Zips and downloads are read from the cache, whose folders' names say nothing about the puzzles."""
    if shown_as.startswith("hf:"):
        return Path("/", shown_as.partition("@")[0].rpartition("/")[2])
    if _is_zip(shown_as):
        archive = Path(shown_as).expanduser()
        return archive.parent.resolve() / archive.stem
    return root.resolve()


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
