"""What a format is, where a puzzle was found, and what the names of folders say."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TypedDict, Unpack

from vcog_train.puzzles.puzzle import Puzzle

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Listing:
    """A folder of a source, with the names of what it holds, in natural order and without hidden files."""

    folder: Path
    subfolders: list[str]
    files: list[str]


@dataclass(frozen=True)
class Format:
    description: str  # for the message about a source with no puzzles
    read: Callable[[Listing], list[Puzzle]]  # those that lie in this very folder, if any
    recognises: Callable[[PurePosixPath], bool]  # whether a file may be of a puzzle, so that its zip is worth unpacking
    suffixes: tuple[str, ...] = ()  # of the files besides pictures that hold its puzzles, for the Hub to send
    # For a format with a folder for each puzzle: which subfolders of that are further puzzles.
    is_nested_puzzle: Callable[[Path], bool] | None = None


class _Changes(TypedDict, total=False):
    id: str
    benchmark: str
    template: str
    layout: str | None
    split: str | None


@dataclass(frozen=True)
class Found:
    puzzle: Puzzle
    folder: Path  # on disk
    place: Path  # the folder as the user knows it, with each zip as a folder of its name
    archive: Path | None = None  # the zip inside the source that holds it
    has_own_folder: bool = False

    @property
    def holder(self) -> Path:
        """The place that it shares with other puzzles."""
        return self.place.parent if self.has_own_folder else self.place

    @property
    def origin(self) -> Path:
        return self.archive or self.folder

    def changed(self, **fields: Unpack[_Changes]) -> "Found":
        return replace(self, puzzle=replace(self.puzzle, **fields))


def split_named(name: str) -> str | None:
    return _SPLITS.get(name.lower())


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]


def name_pattern(name: str) -> str:
    """What the names of a series have in common: `p12` and `P3` give `p#`, `option_b` gives `option_#`."""
    return re.sub(r"\d+|(?<![a-z])[a-z]$", "#", name.lower())


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX", "@eaDir"))
