"""Writes generated puzzles as VCog-Bench folders, each with its scenes and rules."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import overload

from tqdm import tqdm

from vcog_train.config import Generator
from vcog_train.data_prep.sources.generated import GENERATED_JSON, PUZZLE_JSON, GeneratedManifest, PuzzleTruth
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import png_bytes
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator.generate import generate, split_sizes


@dataclass(frozen=True, repr=False)
class Generated(Sequence[Puzzle]):
    """The puzzles that were just written, split after split. Each is drawn again when it is asked for."""

    folder: Path  # or the table
    settings: Generator
    counts: dict[str, int]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Generated(folder={str(self.folder)!r}, counts={self.counts})"

    def __len__(self) -> int:
        return sum(self.counts.values())

    @overload
    def __getitem__(self, index: int) -> Puzzle: ...
    @overload
    def __getitem__(self, index: slice) -> list[Puzzle]: ...
    def __getitem__(self, index: int | slice) -> Puzzle | list[Puzzle]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        for split, count in self.counts.items():
            if chosen < count:
                return generate(self.settings, split, chosen)
            chosen -= count
        raise IndexError(index)


def write_generated(settings: Generator, output: Path) -> dict[str, int]:
    """Fill an empty folder and return the size of each split. `generated.json` is written last."""
    counts = split_sizes(settings)
    total = sum(counts.values())
    places = ((split, index) for split, count in counts.items() for index in range(count))
    # A puzzle is cheap, so it takes more of them to be worth starting processes for.
    written = parallel_map(partial(_write_puzzle, settings, output), places, total // 3)
    with closing(written):
        for _ in tqdm(written, total=total, desc="Generating", unit="puzzle", delay=1):
            pass
    manifest = GeneratedManifest(settings=settings, counts=counts).model_dump(mode="json")
    (output / GENERATED_JSON).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    return counts


def _write_puzzle(settings: Generator, output: Path, place: tuple[str, int]) -> None:
    split, index = place
    puzzle, folder = generate(settings, split, index), output / split / str(index)
    options = {picture.name: png_bytes(picture.load()) for picture in puzzle.option_pictures}
    key = puzzle.options[puzzle.key].name
    truth = PuzzleTruth(
        id=puzzle.id,
        split=split,
        template=puzzle.template,
        level=puzzle.level if isinstance(puzzle.level, int) else None,
        layout=puzzle.layout,
        distractors=puzzle.distractors,
        scenes=puzzle.scenes,
    )
    files = {
        "question/image/question.png": png_bytes(puzzle.matrix.load()),
        **{f"choice/image/{name}": data for name, data in options.items()},
        f"answer/image/{key}": options[key],
        PUZZLE_JSON: json.dumps(truth.model_dump()).encode(),
    }
    if puzzle.descriptions:
        files["choice/text/annotation.json"] = json.dumps(dict(zip(options, puzzle.descriptions, strict=True))).encode()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
