"""Zips inside a source: which of them to unpack, and which of their puzzles are there already."""

import filecmp
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path, PurePosixPath

from vcog_train.data_prep.fetch import entries_of
from vcog_train.data_prep.sources.formats import FORMATS
from vcog_train.data_prep.sources.places import Found, is_hidden
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle

_CHECKSUMS = 200  # RAVEN's zip has 140,000 files, so all sizes are compared but only this many checksums


def needs_unpacking(archive: Path) -> bool:
    """Whether it may hold puzzles, and does not lie beside its own unpacked copy."""
    entries = [e for e in entries_of(archive) if not any(map(is_hidden, PurePosixPath(e.filename).parts))]
    if not any(_may_be_of_a_puzzle(PurePosixPath(entry.filename)) for entry in entries):
        return False
    return not _is_unpacked(entries, archive.with_suffix("")) and not (
        # Unpacked here, it would lose what its own name says, such as `test` or `I-RAVEN`.
        all(entry.filename.startswith(f"{archive.stem}/") for entry in entries)
        and _is_unpacked(entries, archive.parent)
    )


def _may_be_of_a_puzzle(path: PurePosixPath) -> bool:
    return path.suffix.lower() == ".zip" or any(each.recognises(path) for each in FORMATS)


def _is_unpacked(entries: list[zipfile.ZipInfo], folder: Path) -> bool:
    for entry in entries:
        path = folder / entry.filename
        if not path.is_file() or path.stat().st_size != entry.file_size:
            return False
    spread = entries[:: 1 + len(entries) // _CHECKSUMS]
    return all(zlib.crc32((folder / entry.filename).read_bytes()) == entry.CRC for entry in spread)


def without_zipped_copies(found: list[Found]) -> list[Found]:
    """A zipped puzzle is left out if the same files lie elsewhere, unless the two state different splits."""
    if not any(entry.archive for entry in found):
        return found
    kept: dict[int, Found] = {}
    by_matrix_size: dict[int, list[int]] = defaultdict(list)
    for index, entry in sorted(enumerate(found), key=lambda pair: pair[1].archive is not None):
        if not entry.puzzle.matrix.path:  # it has no files to compare; a copy is found later, by its pixels
            kept[index] = entry
            continue
        candidates = by_matrix_size[_files(entry.puzzle)[0].stat().st_size]
        original = (
            next((other for other in candidates if _is_copy(entry, kept[other])), None) if entry.archive else None
        )
        if original is None:
            kept[index] = entry
            candidates.append(index)
        elif kept[original].puzzle.split is None:
            kept[original] = kept[original].changed(split=entry.puzzle.split)
    return [kept[index] for index in sorted(kept)]


def _is_copy(zipped: Found, other: Found) -> bool:
    ours, theirs = _files(zipped.puzzle), _files(other.puzzle)
    splits = {zipped.puzzle.split, other.puzzle.split} - {None}
    if zipped.archive == other.archive or len(splits) > 1 or not filecmp.cmp(ours[0], theirs[0], shallow=False):
        return False
    if (zipped.puzzle.key, len(ours)) == (other.puzzle.key, len(theirs)) and all(
        filecmp.cmp(first, second, shallow=False) for first, second in zip(ours, theirs, strict=True)
    ):
        return True
    # The same path, but for the zip's own name.
    if zipped.puzzle.id == other.puzzle.id and zipped.archive and not other.archive:
        names = [[part for part in entry.place.parts if part != zipped.archive.stem] for entry in (zipped, other)]
        if names[0] == names[1]:
            raise UserError(
                f"{zipped.archive} holds another version of {other.puzzle.id} in {other.folder}: remove one"
            )
    return False


def _files(puzzle: Puzzle) -> list[Path]:
    return [picture.path for picture in puzzle.pictures if picture.path]
