"""Which files of a data set on the Hugging Face Hub a reader could use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vcog_train import tables
from vcog_train.data_prep.hub.cache import Snapshot
from vcog_train.data_prep.hub.client import HubFile
from vcog_train.data_prep.sources.formats import data_suffixes
from vcog_train.puzzles.images import SUFFIXES
from vcog_train.suites.cvr import CVR_NAME

log = logging.getLogger(__name__)

CONTAINERS = frozenset({".parquet", ".zip"})  # a prepared folder's files, and zips in any format
_IN_PUZZLE = re.compile(r"(.*/)?(?:question|choice)s?/images?/[^/]+", re.IGNORECASE)


@dataclass(frozen=True)
class Contents:
    """The files that a reader could use."""

    puzzles: dict[PurePosixPath, list[HubFile]]  # by VCog-Bench folder
    others: list[HubFile]

    @classmethod
    def of(cls, files: Sequence[HubFile]) -> "Contents":
        folders = {PurePosixPath(match[1] or "") for file in files if (match := _IN_PUZZLE.fullmatch(file.path))}
        paths = [PurePosixPath(file.path) for file in files]
        # Whatever lies among a puzzle's pictures is fetched, for the reader to name an option that it cannot decode.
        with_pictures = {path.parent for path in paths if path.suffix.lower() in SUFFIXES and path.parent.name}
        readable = SUFFIXES | CONTAINERS | data_suffixes() | {".json"}
        if not folders:  # beside folders of puzzles, a table is only an index
            readable |= set(tables.SUFFIXES)
        contents, cvr = cls({}, []), set()
        for file, path in zip(files, paths, strict=True):
            folder = next((parent for parent in path.parents if parent in folders), None)
            if passed_over := _cvr_place(path):
                cvr.add(passed_over)
            elif _is_extra(path, folder):
                continue
            elif folder:
                contents.puzzles.setdefault(folder, []).append(file)
            elif path.suffix.lower() in readable or path.parent in with_pictures:
                contents.others.append(file)
        for folder in sorted(cvr):
            log.info("Passing over %s: CVR puzzles are odd-one-out tasks with no matrix.", folder)
        return contents

    @property
    def files(self) -> list[HubFile]:
        return [*(file for files in self.puzzles.values() for file in files), *self.others]


def _cvr_place(path: PurePosixPath) -> PurePosixPath | None:
    places = [*reversed(path.parents), path] if path.suffix.lower() == ".zip" else reversed(path.parents)
    return next((place for place in places if CVR_NAME.search(place.name)), None)


def _is_extra(path: PurePosixPath, puzzle: PurePosixPath | None) -> bool:
    """Hidden files, and the authors' `choiceX/` and `result/`. A user's `result/` may hold puzzles further down."""
    inner = path.parent.relative_to(puzzle).parts if puzzle else (path.parent.name,)
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return is_hidden or "choicex" in map(str.lower, path.parent.parts) or "result" in map(str.lower, inner)


def download(name: str) -> Path:
    """`OWNER/NAME[@REVISION]` as a local folder."""
    snapshot = Snapshot.open(name)
    return download_all(snapshot, Contents.of(snapshot.files))


def download_all(snapshot: Snapshot, contents: Contents) -> Path:
    snapshot.fetch(contents.files)
    snapshot.folder.mkdir(parents=True, exist_ok=True)
    return snapshot.folder
