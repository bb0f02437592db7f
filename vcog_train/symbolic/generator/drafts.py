"""What each kind of puzzle hands to the generator to be drawn and explained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from random import Random
from typing import Protocol

from PIL import Image

from vcog_train.config import Generator
from vcog_train.symbolic.drawing import draw
from vcog_train.symbolic.drawing.geometry import CELL, Place, outline, place
from vcog_train.symbolic.drawing.glyphs import Kit, Mark
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.scenes import Symbols


@dataclass(frozen=True)
class Drawing:
    """Nothing is drawn until it is called. The functions must be picklable."""

    matrix: Callable[[], Image.Image]
    options: Sequence[Callable[[], Image.Image]]
    palette: str
    grid_lines: bool
    cuts: tuple[float, ...] | None = None  # as in `Scenes`, where the cells need not be looked for


class Draft(Protocol):
    @property
    def symbols(self) -> Symbols: ...

    @property
    def key(self) -> int: ...

    @property
    def distractors(self) -> str: ...

    def drawing(self, rng: Random, settings: Generator) -> Drawing: ...


def has_grid_lines(rng: Random, settings: Generator) -> bool:
    return rng.random() < 0.5 if settings.grid_lines == "mixed" else settings.grid_lines


@dataclass(frozen=True)
class NamedDraft:
    """Its symbols name all that there is to draw."""

    symbols: Symbols
    key: int
    distractors: str
    palette: str
    colours: Mapping[str, RGB]  # by the names that the symbols use
    marks: Kit | None = None  # polygons need none

    def drawing(self, rng: Random, settings: Generator) -> Drawing:
        symbols, marks, size = self.symbols, self.marks, settings.cell_size
        grid_lines = has_grid_lines(rng, settings)
        if marks and rng.random() < settings.jitter:
            marks = jittered(rng, marks, symbols)
        return Drawing(
            partial(draw.draw_matrix, symbols.layout, symbols.cells, self.colours, size, grid_lines, marks),
            [partial(draw.draw_cell, symbols.layout, scene, self.colours, size, marks) for scene in symbols.options],
            self.palette,
            grid_lines,
        )


def jittered(rng: Random, marks: Kit, symbols: Symbols) -> Kit:
    """Each glyph that is used, up to a tenth off in size and in place. It is the same in every cell."""
    scenes = [*symbols.cells, *symbols.options]
    pools: list[list[Mark]] = [[] for _ in marks]
    for slot, pool in enumerate(marks):
        for mark in pool:
            places = {place(symbols.layout, slot, each[slot]) for each in scenes if each[slot]["shape"] == mark.glyph}
            if places:
                x, y, growth = (rng.choice((-0.1, -0.05, 0, 0.05, 0.1)) * mark.radius for _ in range(3))
                moved = replace(mark, radius=mark.radius + growth, x=mark.x + x, y=mark.y + y)
                pools[slot].append(moved if all(_within_cell(moved, where) for where in places) else mark)
    return tuple(map(tuple, pools))


@lru_cache(maxsize=4096)
def _within_cell(mark: Mark, where: Place) -> bool:
    return all(abs(part.points).max() <= CELL / 2 for part in outline(mark, where) if part.ink)
