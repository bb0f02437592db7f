"""Goes through a source's folders and zips, and passes each to the reader of its format."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from vcog_train.data_prep.fetch import unpack
from vcog_train.data_prep.sources.archives import needs_unpacking
from vcog_train.data_prep.sources.bench import part_named
from vcog_train.data_prep.sources.formats import FORMATS
from vcog_train.data_prep.sources.pictures import is_picture_name
from vcog_train.data_prep.sources.places import Found, Listing, is_hidden, name_pattern, natural_order
from vcog_train.errors import UserError
from vcog_train.files import is_litter, require_whole
from vcog_train.suites.cvr import CVR_NAME

log = logging.getLogger(__name__)

MAX_NESTED_ZIPS = 3
_OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst", ".7z", ".rar")


def walk(root: Path, top: Path) -> Iterator[Found]:
    """`top` is the place of `root`."""
    if top.name.lower() != "cvr":
        yield from _walk(root, top, (), set())


def _walk(folder: Path, place: Path, archives: tuple[Path, ...], visited: set[Path]) -> Iterator[Found]:
    real = folder.resolve()
    if real in visited:  # a link that leads back, or a second copy of a zip
        return
    visited.add(real)
    require_whole(folder)
    with os.scandir(folder) as entries:
        is_folder = {
            entry.name: entry.is_dir() for entry in entries if not (is_hidden(entry.name) or is_litter(entry.name))
        }
    names = sorted(is_folder, key=natural_order)
    folders, files = [name for name in names if is_folder[name]], [name for name in names if not is_folder[name]]
    archive = archives[0] if archives else None

    listing = Listing(folder, folders, files)
    for source_format in FORMATS:
        puzzles, is_nested = source_format.read(listing), source_format.is_nested_puzzle
        yield from (Found(puzzle, folder, place, archive, has_own_folder=is_nested is not None) for puzzle in puzzles)
        if puzzles and is_nested:  # the folder is one puzzle, and its files are that puzzle's
            folders = [name for name in folders if is_nested(folder / name)]
            break

    patterns, barren = set(), []
    for name in folders:
        if _is_cvr(folder / name):
            continue
        is_new = (folder / name).resolve() not in visited
        inside = list(_walk(folder / name, place / name, archives, visited))
        yield from inside
        if inside and inside[0].has_own_folder and inside[0].place == place / name:
            patterns.add(name_pattern(name))
        elif is_new and not inside:
            barren.append(folder / name)
    for other in barren:
        _check_is_no_puzzle(other, patterns)

    for name in files:
        path = folder / name
        if name.lower().endswith(_OTHER_ARCHIVES):
            log.warning("Passing over %s: only zips are opened. Unpack it if it holds puzzles.", path)
        elif path.suffix.lower() == ".zip" and not _is_cvr(path) and needs_unpacking(path):
            if len(archives) == MAX_NESTED_ZIPS:
                raise UserError(f"{archive} holds zips more than {MAX_NESTED_ZIPS} deep, the limit: unpack it yourself")
            yield from _walk(unpack(path), place / path.stem, (*archives, path), visited)


def _is_cvr(path: Path) -> bool:
    if not CVR_NAME.search(path.name):
        return False
    log.info("Passing over %s: CVR puzzles are odd-one-out tasks with no matrix.", path.name)
    return True


def _check_is_no_puzzle(folder: Path, patterns: set[str]) -> None:
    """A folder that gave no puzzle may still be meant as one. `patterns` are the names of the puzzles beside it."""
    if not patterns:
        return
    has_part = any(part_named(path.stem) for path in folder.iterdir() if path.is_dir() or is_picture_name(path.name))
    is_in_series = name_pattern(folder.name) in patterns
    if has_part or (is_in_series and any(is_picture_name(path.name) for path in folder.rglob("*"))):
        raise UserError(
            f"{folder} lies among puzzles but is not laid out as one. "
            "Put its images in question/image, choice/image and answer/image, or move it out of the source"
        )
