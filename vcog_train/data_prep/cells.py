"""The perception stage's cells: generated, or cut from puzzles whose scenes are known. Each is made when needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from vcog_train.config import Generator, Perception, Recipe
from vcog_train.data_prep.augment import augmented
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator.cells import generate_cells, training_spaces
from vcog_train.symbolic.naming import LETTERED, SHOWN, Naming, name_cell, name_rows, rehearsal
from vcog_train.symbolic.scenes import LABELLED_LAYOUTS, MIXED, Cell, Scene, Symbols


@dataclass(frozen=True)
class _Place:
    puzzle: Puzzle
    index: int  # among the matrix's cells and then the options
    layout: str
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
            is_left_out = symbols.layout in (*generator.held_out_layouts, *LABELLED_LAYOUTS)
            if is_left_out or (layouts and symbols.layout not in layouts):
                continue
            for index, scene in enumerate((*symbols.cells, *symbols.options)):
                is_named = not any(MIXED in element.values() for element in scene)
                if is_named and not any(element["shape"] in generator.held_out_glyphs for element in scene):
                    by_layout.setdefault(symbols.layout, []).append(_Place(puzzle, index, symbols.layout, scene))
        return cls(by_layout, [name for name in layouts if name in by_layout] if layouts else None)

    @cached_property
    def all(self) -> list[_Place]:
        return [place for places in self.by_layout.values() for place in places]

    def draw(self, rng: Random, count: int) -> list[_Place]:
        """Of one layout."""
        layout = rng.choice(self.layouts) if self.layouts else rng.choice(self.all).layout
        return rng.choices(self.by_layout[layout], k=count)


@dataclass(frozen=True)
class Cells:
    """A pure function of the seed and a cell's number."""

    settings: Perception
    generator: Generator
    seed: str
    training: _Places
    held_out: _Places
    first_cell: bool  # as in `train`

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
        cells = cls(
            settings, generator, f"cells/{generation}/{recipe.seed}", training, held_out, recipe.train.first_cell
        )
        for puzzle in cells.puzzles:  # so that a matrix which cannot be cut is refused before the first update
            _ = puzzle.cell_pictures
        return cells

    @cached_property
    def source_count(self) -> int:
        return sum(len(span) for span in self._spans(range(self.settings.count)) if self._is_cut(span))

    @cached_property
    def puzzles(self) -> list[Puzzle]:
        """Those that any cell may be cut from."""
        if self.settings.rehearsals and self.settings.source_share:
            return list({place.puzzle.id: place.puzzle for place in self.training.all}.values())
        spans = filter(self._is_cut, self._spans(range(self.settings.count)))
        return list({place.puzzle.id: place.puzzle for span in spans for place in self._places(span)}.values())

    def samples(self, numbers: range) -> list[Naming]:
        """Those that show the cells with these numbers."""
        return [*map(self._sample, self._spans(numbers))]

    def rehearsal(self, number: int) -> Naming:
        """Of pictures that recur, so that a frozen tower has nothing to do."""
        rng, count = Random(f"{self.seed}/rehearsal/{number}"), SHOWN + len(LETTERED)
        if self._is_cut(range(number, number + 1)):
            return rehearsal(*_cut(self.training.draw(rng, count)), self.first_cell)
        layout, _ = rng.choice(self._rehearsed)
        cells = [cell for own, block in self._rehearsed if own == layout for cell in block]
        return rehearsal(layout, rng.choices(cells, k=count), self.first_cell)

    @cached_property
    def _rehearsed(self) -> list[tuple[str, list[Cell]]]:
        """In blocks of one layout and look."""
        blocks = []
        for start in range(0, self.settings.rehearsed_cells, len(LETTERED)):
            layout, cells = self._generated(rng := Random(f"{self.seed}/rehearsed/{start}"), len(LETTERED))
            changed = (self._augmented(cell, rng) for cell in cells)
            blocks.append((layout, [Cell(cell.picture.cleaned(), cell.scene) for cell in changed]))
        return blocks

    def validation(self) -> dict[str, list[Naming]]:
        """The same whatever the seed, and with none generated for a stage that trains on none."""
        settings, places = self.settings, self.held_out.all
        count, generates = settings.validation_count, settings.source_share < 1
        singles = range(count if generates else 0)
        rows = range(count // SHOWN if settings.rows_share else 0)
        found = {
            "generated": [_named(*self._generated(Random(f"cells/validation/{n}"), 1)) for n in singles],
            "source": [name_cell(place.cell()) for place in Random(0).sample(places, min(count, len(places)))],
            "generated_rows": [_named(*self._generated(Random(f"rows/{n}"), SHOWN)) for n in rows if generates],
            "source_rows": [_named(*_cut(self.held_out.draw(Random(n), SHOWN))) for n in rows if places],
        }
        return {origin: samples for origin, samples in found.items() if samples}

    def _spans(self, numbers: range) -> Iterator[range]:
        """The numbers of each sample's cells."""
        for start in numbers[::SHOWN]:
            block = range(start, min(start + SHOWN, numbers.stop))
            if len(block) == SHOWN and Random(f"{self.seed}/rows/{start}").random() < self.settings.rows_share:
                yield block
            else:
                yield from (range(number, number + 1) for number in block)

    def _is_cut(self, span: range) -> bool:
        turn, share = span.start // len(span), self.settings.source_share
        return int(turn * share) < int((turn + 1) * share)

    def _sample(self, span: range) -> Naming:
        rng = Random(f"{self.seed}/{span.start}")
        layout, cells = _cut(self._places(span)) if self._is_cut(span) else self._generated(rng, len(span))
        return _named(layout, [self._augmented(cell, rng) for cell in cells])

    def _augmented(self, cell: Cell, rng: Random) -> Cell:
        if rng.random() >= self.settings.augment:
            return cell
        return Cell(Picture.from_image(cell.picture.name, augmented(cell.picture.load(), rng)), cell.scene)

    def _places(self, span: range) -> list[_Place]:
        return self.training.draw(Random(f"{self.seed}/source/{span.start}"), len(span))

    def _generated(self, rng: Random, count: int) -> tuple[str, list[Cell]]:
        layout = rng.choice(self.settings.layouts) if self.settings.layouts else None
        return generate_cells(rng, self.generator, layout, count)


def _cut(places: Sequence[_Place]) -> tuple[str, list[Cell]]:
    return places[0].layout, [place.cell() for place in places]


def _named(layout: str, cells: Sequence[Cell]) -> Naming:
    return name_cell(cells[0]) if len(cells) == 1 else name_rows(layout, cells)


def check_cells(recipe: Recipe) -> None:
    """Needs no data."""
    if recipe.perception.rows_share and recipe.perception.batch_size % SHOWN:
        raise UserError(f"perception.rows_share shows {SHOWN} cells at a time: make perception.batch_size a multiple")
    if recipe.perception.source_share == 1:
        return
    allowed = training_spaces(recipe.data.generator)
    if not allowed:
        raise UserError("the perception stage names what a cell shows, and looks have no names: add another kind")
    if unknown := [name for name in recipe.perception.layouts or () if name not in allowed]:
        raise UserError(
            f"perception.layouts has {unknown[0]}, which data.generator does not draw for training: "
            f"choose from {', '.join(allowed)}"
        )
