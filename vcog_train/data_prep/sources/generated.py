"""What `vcog generate` adds to VCog-Bench folders: a puzzle.json in each, and a generated.json above them all."""

from pathlib import Path

from vcog_train.config import Generator
from vcog_train.data_prep.stored import Stored
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle, Scenes
from vcog_train.suites import GENERATED

GENERATED_JSON = "generated.json"
PUZZLE_JSON = "puzzle.json"

_OPTIONS = (4, 8)


class GeneratedManifest(Stored, frozen=True):
    format: int = 1
    settings: Generator
    counts: dict[str, int]


class PuzzleTruth(Stored, frozen=True):
    """What the generator knows of a puzzle besides its pictures."""

    format: int = 1
    id: str
    split: str | None = None
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None
    scenes: Scenes | None = None


def read_generated(
    folder: Path, matrix: Path, options: list[Path], key: int, descriptions: tuple[str, ...] | None
) -> Puzzle:
    if len(options) not in _OPTIONS:
        raise UserError(f"{options[0].parent} has {len(options)} options, and was generated with 4 or 8")
    truth = PuzzleTruth.read(folder / PUZZLE_JSON)
    return Puzzle(
        id=truth.id,
        benchmark=GENERATED.name,
        template=truth.template,
        matrix=Picture.from_file(matrix),
        options=tuple(map(Picture.from_file, options)),
        key=key,
        level=truth.level,
        layout=truth.layout,
        distractors=truth.distractors,
        descriptions=descriptions,
        scenes=truth.scenes,
        split=truth.split,
    )
