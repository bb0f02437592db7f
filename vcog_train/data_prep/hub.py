"""Which files of a data set on the Hugging Face Hub a reader could use."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vcog_train.data_prep.hub_cache import Snapshot
from vcog_train.data_prep.hub_client import HubFile
from vcog_train.puzzles.images import SUFFIXES

log = logging.getLogger(__name__)

_READ = SUFFIXES | {".json", ".npz", ".parquet", ".zip"}
_CVR = re.compile(r"(?<![a-z])cvr(?![a-z])", re.IGNORECASE)
_IN_PUZZLE = re.compile(r"(.*/)?(?:question|choice)s?/images?/[^/]+", re.IGNORECASE)
_AUTHORS_EXTRAS = {"choicex", "result"}


@dataclass(frozen=True)
class Contents:
    """The files that a reader could use."""

    puzzles: dict[PurePosixPath, list[HubFile]]  # by VCog-Bench folder
    others: list[HubFile]

    @classmethod
    def of(cls, files: Sequence[HubFile]) -> "Contents":
        folders = {PurePosixPath(match[1] or "") for file in files if (match := _IN_PUZZLE.fullmatch(file.path))}
        contents, cvr = cls({}, []), set()
        for file in files:
            path = PurePosixPath(file.path)
            if any(part.startswith((".", "__MACOSX")) for part in path.parts):
                continue
            if _CVR.search(str(path.parent)):
                cvr.add(next(parent for parent in reversed(path.parents) if _CVR.search(parent.name)))
                continue
            folder = next((parent for parent in path.parents if parent in folders), None)
            if _AUTHORS_EXTRAS.intersection(map(str.lower, path.parent.relative_to(folder or "").parts)):
                continue
            if folder:  # whatever its kind, for the reader to name an option that it cannot decode
                contents.puzzles.setdefault(folder, []).append(file)
            elif path.suffix.lower() in _READ:
                contents.others.append(file)
        for folder in sorted(cvr):
            log.info("Passing over %s: CVR puzzles are odd-one-out tasks with no matrix.", folder)
        return contents

    @property
    def files(self) -> list[HubFile]:
        return [*(file for files in self.puzzles.values() for file in files), *self.others]


def download(name: str) -> Path:
    """`OWNER/NAME[@REVISION]` as a local folder."""
    snapshot = Snapshot.open(name)
    return download_all(snapshot, Contents.of(snapshot.files))


def download_all(snapshot: Snapshot, contents: Contents) -> Path:
    snapshot.fetch(contents.files)
    snapshot.folder.mkdir(parents=True, exist_ok=True)
    return snapshot.folder
