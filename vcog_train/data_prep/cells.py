"""The perception stage's cells: generated, or cut from puzzles whose scenes are known. Each is made when needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from vcog_train.config import Generator, Perception, Recipe
from vcog_train.data_prep.augment import augmented
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator.cells import generate_cell, training_spaces
from vcog_train.symbolic.scenes import Cell, Scene, Symbols


@dataclass(frozen=True)
class _Place:
    puzzle: Puzzle
    index: int  # among the matrix's cells and then the options
    scene: Scene

    def cell(self) -> Cell:
        return Cell(self.puzzle.cell_pictures[self.index], self.scene)


@dataclass(frozen=True)
class _Places:
    """Those of one split."""

    by_layout: dict[str, list[_Place]]
    layouts: Sequence[str] | None  # each entry is drawn equally often

    @classmethod
    def of(cls, puzzles: Sequence[Puzzle], layouts: Sequence[str] | None, generator: Generator) -> "_Places":
        by_layout: dict[str, list[_Place]] = {}
        for puzzle in puzzles:
            if puzzle.scenes is None:
                continue
            symbols = Symbols.from_json(puzzle.scenes)
            if symbols.layout in generator.held_out_layouts or (layouts and symbols.layout not in layouts):
                continue
            for index, scene in enumerate((*symbols.cells, *symbols.options)):
                if not any(element["shape"] in generator.held_out_glyphs for element in scene):
                    by_layout.setdefault(symbols.layout, []).append(_Place(puzzle, index, scene))
        return cls(by_layout, [name for name in layouts if name in by_layout] if layouts else None)

    @cached_property
    def all(self) -> list[_Place]:
        return [place for places in self.by_layout.values() for place in places]

    def draw(self, rng: Random) -> _Place:
        return rng.choice(self.by_layout[rng.choice(self.layouts)] if self.layouts else self.all)


@dataclass(frozen=True)
class Cells:
    """A pure function of the seed and a cell's number."""

    settings: Perception
    generator: Generator
    seed: str
    training: _Places
    held_out: _Places

    @classmethod
    def of(cls, recipe: Recipe, train: Sequence[Puzzle], validation: Sequence[Puzzle], generation: int) -> "Cells":
        """`generation` counts the runs that the model has been through. Each gets new cells."""
        settings, generator = recipe.perception, recipe.data.generator
        training, held_out = (_Places.of(puzzles, settings.layouts, generator) for puzzles in (train, validation))
        if settings.source_share and not training.all:
            raise UserError(
                f"perception.source_share={settings.source_share:g} needs training puzzles that the solver has read"
                f"{', in one of perception.layouts' if settings.layouts else ''}, and there are none: set it to 0, or "
                "use data.reasoning=solver (with data.think=false for answers alone) on MaRs-style puzzles"
            )
        absent = [name for name in settings.layouts or () if name not in training.by_layout]
        if settings.source_share == 1 and absent:
            raise UserError(f"perception.layouts has {absent[0]}, which no training puzzle has: leave it out")
        cells = cls(settings, generator, f"cells/{generation}/{recipe.seed}", training, held_out)
        for puzzle in cells.puzzles:  # so that a matrix which cannot be cut is refused before the first update
            _ = puzzle.cell_pictures
        return cells

    @property
    def source_count(self) -> int:
        return int(self.settings.count * self.settings.source_share)

    @cached_property
    def puzzles(self) -> list[Puzzle]:
        """Those that any cell is cut from."""
        drawn = (self._place(number).puzzle for number in range(self.source_count))
        return list({puzzle.id: puzzle for puzzle in drawn}.values())

    def cell(self, number: int) -> Cell:
        rng, share = Random(f"{self.seed}/{number}"), self.settings.source_share
        taken = int(number * share)
        cell = self._generated(rng) if taken == int((number + 1) * share) else self._place(taken).cell()
        if rng.random() >= self.settings.augment:
            return cell
        return Cell(Picture.from_image(cell.picture.name, augmented(cell.picture.load(), rng)), cell.scene)

    def validation(self) -> dict[str, list[Cell]]:
        """The same whatever the seed, and with none generated for a stage that trains on none."""
        count, places = self.settings.validation_count, self.held_out.all
        drawn = range(count if self.settings.source_share < 1 else 0)
        found = {
            "generated": [self._generated(Random(f"cells/validation/{number}")) for number in drawn],
            "source": [place.cell() for place in Random(0).sample(places, min(count, len(places)))],
        }
        return {origin: cells for origin, cells in found.items() if cells}

    def _place(self, number: int) -> _Place:
        return self.training.draw(Random(f"{self.seed}/source/{number}"))

    def _generated(self, rng: Random) -> Cell:
        layout = rng.choice(self.settings.layouts) if self.settings.layouts else None
        return generate_cell(rng, self.generator, layout)


def check_cells(recipe: Recipe) -> None:
    """Needs no data."""
    if recipe.perception.source_share == 1:
        return
    allowed = training_spaces(recipe.data.generator)
    if unknown := [name for name in recipe.perception.layouts or () if name not in allowed]:
        raise UserError(
            f"perception.layouts has {unknown[0]}, which data.generator does not draw for training: "
            f"choose from {', '.join(allowed)}"
        )
