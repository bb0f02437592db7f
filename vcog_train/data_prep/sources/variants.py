"""Which puzzles are of the RAVEN family, and which of its benchmarks each belongs to. Only folders' names tell."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from vcog_train.data_prep.sources.places import Found, split_named
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import CUSTOM
from vcog_train.suites import BENCHMARKS, RAVEN, RAVEN_SPLIT, facts_from_id
from vcog_train.suites.benchmark import read_table
from vcog_train.suites.raven import OWN_SUFFIX, RAVEN_CONFIGURATIONS, RAVEN_OPTIONS, raven_variant

_WRAPPERS = frozenset({"data", "dataset", "datasets", "npz", "files", "raw", "puzzles"})
_NUMBERS = [str(index) for index in range(RAVEN_OPTIONS)]
_KEYS_AS_PROOF = 5  # so many keys agree with the paper's by chance once in 32,768 sets


def with_raven_benchmarks(found: list[Found], top: Path) -> list[Found]:
    sets = defaultdict(list)
    for index, entry in enumerate(found):
        if entry.puzzle.benchmark in (RAVEN.name, CUSTOM):
            sets[_set_folder(entry.holder, top)].append(index)
    variants = {folder: _variant(folder, [found[index] for index in indices]) for folder, indices in sets.items()}
    members = {
        folder: [index for index in indices if _is_of_family(found[index], variants[folder])]
        for folder, indices in sets.items()
    }
    own_names = _own_names([folder for folder in sets if members[folder] and not variants[folder]])
    named = list(found)
    for folder, indices in members.items():
        for index in indices:
            named[index] = _as_member(found[index], variants[folder] or own_names[folder])
    return named


def _set_folder(holder: Path, top: Path) -> Path:
    """The nearest folder that is named for more than a configuration, a split or the fact that it holds data."""
    for folder in (holder, *holder.parents):
        name = folder.name.lower()
        if name in RAVEN_CONFIGURATIONS or name in _WRAPPERS or split_named(name):
            continue
        # The name gets published, so one from outside the source is taken only if it is plainly the data set's.
        holds_configurations = folder == top.parent != Path.home() and top.name in RAVEN_CONFIGURATIONS
        if folder.is_relative_to(top) or "raven" in name or (name and holds_configurations):
            return folder.parent if folder.parent.name == folder.name else folder  # as unzipping leaves it
        break
    return top


def _variant(folder: Path, entries: list[Found]) -> str | None:
    """By the folder's name, or else by the keys, for a renamed copy of the paper's folders."""
    if variant := raven_variant(folder.name):
        return variant
    folders = [entry for entry in entries if entry.has_own_folder and _option_names(entry) == _NUMBERS]
    if not folders or not all((entry.puzzle.id, entry.puzzle.key) in _paper_ids() for entry in folders):
        return None
    return RAVEN.name if len(folders) >= _KEYS_AS_PROOF or not folders[0].puzzle.id.isdecimal() else None


def _is_of_family(entry: Found, variant: str | None) -> bool:
    puzzle = entry.puzzle
    if puzzle.benchmark == RAVEN.name:
        return True
    names = _option_names(entry)
    is_numbered = all(name.isdecimal() for name in names)
    is_placed = variant is not None or entry.holder.name in RAVEN_CONFIGURATIONS
    has_ravens_name = re.search(r"RAVEN_\d", puzzle.id) is not None
    if is_numbered and len(names) < RAVEN_OPTIONS and (has_ravens_name or (is_placed and puzzle.id.isdecimal())):
        missing = next(number for number in _NUMBERS if number not in names)
        raise UserError(f"{entry.folder}: the image of option {missing} is missing, of RAVEN's eight")
    return len(names) == RAVEN_OPTIONS and (has_ravens_name or (is_placed and is_numbered))


def _own_names(folders: list[Path]) -> dict[Path, str]:
    """Each folder's name, after those of its parents where that alone would not tell it from another."""
    namesakes = defaultdict(list)
    for folder in folders:
        namesakes[_plain(folder.name)].append(folder)
    names: dict[Path, str] = {}
    for name, same in namesakes.items():
        for folder in same:
            own = name if len(same) == 1 else _plain(str(folder.relative_to(os.path.commonpath(same)))) or name
            if own in ("", CUSTOM, *BENCHMARKS) or raven_variant(own) or OWN_SUFFIX in own:
                own = f"{own.replace(OWN_SUFFIX, '')}-variant".lstrip("-")
            names[folder] = own if own not in names.values() else f"{own}-{len(names) + 1}"
    return names


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")


def _as_member(entry: Found, benchmark: str) -> Found:
    puzzle_id = entry.puzzle.id
    if "raven_" not in puzzle_id.lower():
        # The Hub's folders are only numbered. The key guards against a copy that is numbered otherwise.
        known = _paper_ids().get((puzzle_id, entry.puzzle.key)) if benchmark == RAVEN.name else None
        puzzle_id = known or f"RAVEN_{puzzle_id}"
    facts = facts_from_id(puzzle_id)
    nearest = next((name for name in reversed(entry.holder.parts[-2:]) if name in RAVEN_CONFIGURATIONS), "")
    layout = facts.layout if facts and facts.layout else RAVEN_CONFIGURATIONS.get(nearest)
    # RAVEN draws each puzzle's rules afresh, so each is its own template. The variants repeat RAVEN's file names.
    template = puzzle_id if benchmark == RAVEN.name else f"{benchmark}/{puzzle_id}"
    return entry.changed(id=puzzle_id, benchmark=benchmark, template=template, layout=layout, split=RAVEN_SPLIT)


def _option_names(entry: Found) -> list[str]:
    return [option.name.partition(".")[0] for option in entry.puzzle.options]


@cache
def _paper_ids() -> dict[tuple[str, int], str]:
    """The paper's 560 puzzles by key and folder, which is a number on the Hub and the id in the authors' own copies."""
    rows = read_table("raven_folders.csv")
    return {(row[name], int(row["key"])): row["id"] for row in rows for name in ("folder", "id")}
