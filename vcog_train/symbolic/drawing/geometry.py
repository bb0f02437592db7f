"""Where each layout puts its elements and its faint guides, in pixels from the middle of a 128 px cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from vcog_train.symbolic.drawing.glyphs import Mark
from vcog_train.symbolic.drawing.outlines import Glyph, around, hollow, moved, rectangle
from vcog_train.symbolic.drawing.shapes import GLYPHS
from vcog_train.symbolic.scenes import CONFIGURATIONS, FIXED_VALUES

CELL = 128


@dataclass(frozen=True)
class Place:
    x: float = 0
    y: float = 0
    scale: float = 1
    turn: float = 0


_SCALES = {"tiny": 0.1, "small": 0.328, "medium": 0.656, "large": 1.0}
_FIXED = {
    "double": (Place(12.5, -25.5, 0.4), Place(-12.5, 25.5, 0.4)),
    "triple": (Place(0.2, -21.25, 1 / 3), Place(-21.25, 21.25, 1 / 3), Place(21.25, 21.25, 1 / 3)),
}
_CLOCK = {"top": (0, -25.5), "lower right": (25.5, 25.5), "bottom": (0, 25.5), "lower left": (-25.5, 25.5)}
_PETAL_ANGLES = {"top": 0, "lower right": 120, "bottom": 180, "lower left": 240}
_PETAL_REACH = 39
_PETAL_MIDDLE = 0.27
_GRID_STEP = 41.5
_GRID_MIDDLE = -0.5


def place(layout: str, slot: int, element: Mapping[str, str]) -> Place:
    """Depends on the element's size or position alone."""
    if "size" in element:
        return Place(scale=_SCALES[element["size"]])
    if "row" in element:
        x, y = (FIXED_VALUES[axis].index(element[axis]) - 1 for axis in ("column", "row"))
        return Place(_GRID_MIDDLE + _GRID_STEP * x, _GRID_MIDDLE + _GRID_STEP * y)
    if "ray" in element:
        if layout == "clockwork3_single":
            return Place(*_CLOCK[element["ray"]], 0.4)
        # A flower's outer glyphs turn with their ray, as petals do.
        turn = _PETAL_ANGLES[element["ray"]]
        sin, cos = math.sin(math.radians(turn)), math.cos(math.radians(turn))
        return Place(_PETAL_MIDDLE + _PETAL_REACH * sin, _PETAL_MIDDLE - _PETAL_REACH * cos, turn=turn)
    return _FIXED[layout][slot] if layout in _FIXED else Place()


def in_pixels(glyph: Glyph, size: int) -> Glyph:
    """From a 128 px cell's middle to the top left corner of a cell of this size."""
    return moved(glyph, size / 2, size / 2, size / CELL)


def outline(mark: Mark, where: Place) -> Glyph:
    sized = moved(mark.drawing or GLYPHS[mark.glyph], mark.x, mark.y, mark.radius)
    return moved(sized, where.x, where.y, where.scale, where.turn)


def guides(layout: str) -> tuple[tuple[Glyph, int], ...]:
    """The lines that show the places an element can take, each with its grey level."""
    if layout in CONFIGURATIONS:  # without a border, the groups of neighbouring cells would run together
        dividers = {"left_right": rectangle(0.5, 64), "up_down": rectangle(64, 0.5)}
        border = (hollow(rectangle(64, 64), 63 / 64), 150)
        return ((dividers[layout], 200), border) if layout in dividers else (border,)
    if layout == "clockwork3_single":
        return ((moved(around(rectangle(0.6, 27.5, y=27.5), 3), y=1), 225),)
    if layout.startswith("flower"):
        return ((around(rectangle(0.6, 16, y=40), 3), 225),)
    if layout.startswith("grid"):
        inner = around(rectangle(0.4, 61.5, x=21.4), 4)
        frame = hollow(rectangle(62.1, 62.1), 0.98)
        return tuple((moved(lines, _GRID_MIDDLE, _GRID_MIDDLE), grey) for lines, grey in ((inner, 238), (frame, 225)))
    return ()
