"""The puzzles of a data set on the Hub before any is downloaded, so that a job can fetch only those that it reads.

The file names of MaRs and RAVEN puzzles give their ids, templates and keys. The usual reader works these out from a
folder of placeholders under the same names, so they cannot differ from those of a full copy.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from PIL import Image

from vcog_train.data_prep.hub.cache import Snapshot
from vcog_train.data_prep.hub.contents import CONTAINERS, Contents
from vcog_train.data_prep.sources import Source, read_folder
from vcog_train.data_prep.sources.formats import data_suffixes
from vcog_train.data_prep.sources.generated import PUZZLE_JSON
from vcog_train.errors import UserError
from vcog_train.puzzles.images import SUFFIXES, Picture, png_bytes
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import MARS, RAVEN_SPLIT

_PLACEHOLDER_SIDE = 32


@dataclass(frozen=True)
class Outline:
    snapshot: Snapshot
    contents: Contents
    source: Source  # its pictures have names and paths, and cannot be loaded

    @classmethod
    def of(cls, snapshot: Snapshot, contents: Contents) -> "Outline | None":
        """None unless the names say all: only MaRs and RAVEN puzzles, each in a VCog-Bench folder."""
        if not contents.puzzles:
            return None
        paths = [PurePosixPath(file.path) for file in contents.files]
        opaque = CONTAINERS | data_suffixes()
        if any(path.suffix.lower() in opaque or path.name == PUZZLE_JSON for path in paths):
            return None
        with TemporaryDirectory() as scratch:
            root = Path(scratch).resolve() / snapshot.folder.name
            _write_placeholders(root, paths)
            try:
                source = read_folder(root, f"hf:{snapshot.repo}")
            except UserError:  # the real files will settle it, or give the message with their own paths
                return None
        puzzles = [_unloadable(puzzle, root, snapshot.folder) for puzzle in source.puzzles]
        outline = cls(snapshot, contents, replace(source, puzzles=puzzles))
        is_named = all(puzzle.benchmark == MARS.name or puzzle.split == RAVEN_SPLIT for puzzle in puzzles)
        is_one_a_folder = Counter(map(outline._folder, puzzles)) == Counter(list(contents.puzzles))
        is_nested = any(parent in contents.puzzles for folder in contents.puzzles for parent in folder.parents)
        return outline if is_named and is_one_a_folder and not is_nested else None

    def fetch(self, wanted: Iterable[Puzzle]) -> Source:
        """The source, with real pictures and descriptions in the puzzles that are `wanted` or have a copy there."""
        folders = dict.fromkeys(filter(None, map(self._folder, wanted)))
        self.snapshot.fetch([file for folder in folders for file in self.contents.puzzles[folder]])
        puzzles = [
            self._read(puzzle, folder) if (folder := self._folder(puzzle)) and folder in folders else puzzle
            for puzzle in self.source.puzzles
        ]
        return replace(self.source, puzzles=puzzles)

    def _folder(self, puzzle: Puzzle) -> PurePosixPath | None:
        assert puzzle.matrix.path
        path = PurePosixPath(puzzle.matrix.path.relative_to(self.snapshot.folder).as_posix())
        return next((parent for parent in path.parents if parent in self.contents.puzzles), None)

    def _read(self, puzzle: Puzzle, folder: PurePosixPath) -> Puzzle:
        # One folder at a time, because its neighbours may be absent or half downloaded.
        path = self.snapshot.folder / folder
        (real,) = read_folder(path, str(path)).puzzles
        return replace(puzzle, matrix=real.matrix, options=real.options, key=real.key, descriptions=real.descriptions)


def _write_placeholders(root: Path, paths: Iterable[PurePosixPath]) -> None:
    @cache
    def image(stem: str) -> bytes:
        """Options differ from each other, and an answer equals the option of its name."""
        noise = hashlib.shake_128(stem.encode()).digest(_PLACEHOLDER_SIDE**2)
        return png_bytes(Image.frombytes("L", (_PLACEHOLDER_SIDE, _PLACEHOLDER_SIDE), noise))

    root.mkdir()
    for path in paths:
        if path.suffix.lower() in SUFFIXES:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(image(path.stem.lower()))


def _unloadable(puzzle: Puzzle, root: Path, folder: Path) -> Puzzle:
    def moved(picture: Picture) -> Picture:
        assert picture.path
        path = folder / picture.path.relative_to(root)
        return Picture(picture.name, partial(_not_downloaded, path), path)

    return replace(puzzle, matrix=moved(puzzle.matrix), options=tuple(map(moved, puzzle.option_pictures)))


def _not_downloaded(path: Path) -> Image.Image:
    raise LookupError(f"{path} is not among the files that this job selected")
