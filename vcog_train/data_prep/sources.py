"""Finds the puzzles in a source, at any depth and in any mix of layouts."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from vcog_train.data_prep.fetch import fetch, unpack
from vcog_train.data_prep.layouts import natural_order, read_bench_folder, read_mars_form, read_raven_file
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle

log = logging.getLogger(__name__)

_ITEM_SET = re.compile(r"(?:set|task)[ _-]?([123])(?!\d)", re.IGNORECASE)
_CVR = re.compile(r"(?<![a-z])cvr(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    puzzles: list[Puzzle]
    item_sets: dict[str, int] = field(default_factory=dict)  # by puzzle id, where a folder's name gives it


def read_source(source: str) -> Source:
    return read_folder(fetch(source), source)


def read_folder(root: Path, shown_as: str) -> Source:
    found = list(_walk(root))
    if not found:  # a repository or a download folder that holds only archives
        found = [entry for archive in sorted(root.rglob("*.zip")) for entry in _walk(unpack(archive))]
    if not found:
        raise UserError(
            f"no puzzles in {shown_as}. Expected VCog-Bench folders (question/image beside choice/image), "
            "MaRs-IB files (tf1_1_M_ss1.jpeg with its T1 to T4) or RAVEN_*.npz files"
        )
    found = _with_distinct_ids(found)
    item_sets = {puzzle.id: int(sets[-1]) for place, puzzle in found if (sets := _ITEM_SET.findall(str(place)))}
    return Source([puzzle for _, puzzle in found], item_sets)


def _walk(root: Path) -> Iterator[tuple[Path, Puzzle]]:
    """Each puzzle with its folder, which starts at the root's own name."""
    visited: set[Path] = set()
    for name, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        folder = Path(name)
        place = root.name / folder.relative_to(root)
        inside, real = set(folders), folder.resolve()
        folders.clear()
        if real in visited:  # a link that leads back
            continue
        visited.add(real)
        if _CVR.search(folder.name) and (folder != root or folder.name.lower() == "cvr"):
            log.info("Passing over %s: CVR puzzles are odd-one-out tasks with no matrix.", place)
        elif any((folder / part / "image").is_dir() for part in inside & {"question", "choice"}):
            yield place, read_bench_folder(folder)
        else:
            yield from ((place, puzzle) for puzzle in read_mars_form(folder))
            for file in sorted(files, key=natural_order):
                if file.lower().endswith(".npz") and file.upper().startswith("RAVEN_"):
                    yield place, read_raven_file(folder / file)
            folders += sorted((sub for sub in inside if not sub.startswith((".", "__MACOSX"))), key=natural_order)


def _raise(error: OSError) -> None:
    raise error


def _with_distinct_ids(found: list[tuple[Path, Puzzle]]) -> list[tuple[Path, Puzzle]]:
    """File names repeat across item sets, so a repeated id gains the folders that tell its puzzles apart."""
    places = defaultdict(list)
    for place, puzzle in found:
        places[puzzle.id].append(place)
    distinct = []
    for place, puzzle in found:
        if len(places[puzzle.id]) > 1:
            if places[puzzle.id].count(place) > 1:
                raise UserError(f"two archives hold the same puzzle, {place}/{puzzle.id}: remove one")
            new_id = (place.relative_to(os.path.commonpath(places[puzzle.id])) / puzzle.id).as_posix()
            puzzle = replace(puzzle, id=new_id, template=new_id if puzzle.benchmark == "raven" else puzzle.template)
        distinct.append((place, puzzle))
    return distinct
