"""Which glyphs each slot of a layout may take, and how large they are drawn there.

Lengths are in pixels of a 128 px cell, before the place's own scale.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from vcog_train.symbolic.drawing.outlines import Glyph, disc, hollow, regular
from vcog_train.symbolic.drawing.shapes import GLYPHS, cloud
from vcog_train.symbolic.scenes import LAYOUTS

__all__ = ["GLYPHS", "Kit", "Mark", "kit", "mars_kits", "mars_shape_sets", "pools"]


@dataclass(frozen=True)
class Mark:
    """A glyph at a size, and how far it sits from the middle of its place."""

    glyph: str
    radius: float
    x: float = 0
    y: float = 0
    drawing: Glyph | None = None  # where its proportions differ from those in `GLYPHS`
    spare: bool = False  # shown by MaRs-IB's distractors only, never by a matrix


Pool = tuple[Mark, ...]
Kit = tuple[Pool, ...]  # one pool per slot of a layout


def _marks(radius: float, *names: str, x: float = 0, y: float = 0) -> Pool:
    return tuple(Mark(name, radius, x, y) for name in names)


def _everything(radius: float, special: Iterable[Mark], without: str = "") -> Pool:
    marks = {name: Mark(name, radius) for name in GLYPHS} | {mark.glyph: mark for mark in special}
    return tuple(mark for name, mark in marks.items() if name != without)


_BITES = ("single bite", "double bite", "triple bite")
_WREATHS = ("ring wreath", "diamond wreath", "sunburst")

# Layouts whose elements never meet take every glyph, except that a large dot would pass for a small circle.
_ALONE = _everything(
    46,
    (
        *_marks(56, *_WREATHS),
        *_marks(47.5, *_BITES),
        Mark("triangle", 40.7, y=1),
        Mark("wedge", 40.7, y=-1),
        Mark("badge", 40),
        Mark("pentagon", 52),
        *_marks(38, "circle", "box"),
        Mark("square", 29.4),
    ),
    without="dot",
)

_DOTS = _marks(16.6, "colon", "twin dots", "four dots")
_ARCS = (Mark("ring", 17.7, drawing=hollow(disc(), 0.835)), *_marks(17.7, "opening arc", "closing arc"))
_LINES = _marks(11.5, "dash", "post", "plus")
_FLOWER_FRAMES = (Mark("cloud", 16.2, drawing=cloud(0.14)), Mark("hollow badge", 17.3))
_DASHES = _marks(17.7, "four dashes", "four posts", "four crosses")
_ARROWS = _marks(16.1, "rising arrows", "falling arrows", "four arrows")
_PETALS = _marks(18.4, "upright petals", "flat petals", "four petals")
_STROKES = _marks(20.1, "backslash", "arc", "snake")
_MOONS = _marks(8, "circle", "waxing moon", "waning moon")


def _solids(radius: float) -> Pool:
    return (
        Mark("circle", 0.8 * radius),
        Mark("square", 0.7 * radius),
        Mark("cross", 0.9 * radius),
        Mark("heart", 0.9 * radius),
        *_marks(radius, "triangle", "wedge", "star", "diamond"),
    )


# Elements that can share a place are drawn as a core, a frame around it and corners outside the frame.
_PETAL_CORES = (*_solids(8.5), *_marks(8, *_BITES))
_PETAL_FRAMES = (*_ARCS, *_FLOWER_FRAMES, *_DOTS, Mark("box", 13))
_FLOWER = (*_solids(13), *_marks(12, *_BITES), *_PETAL_FRAMES, *_LINES, *_marks(17, *_WREATHS))
_FRAMES = (*_marks(13, "ring", "cloud", "opening arc", "closing arc"), Mark("box", 10.5), Mark("hollow diamond", 16))
_CORES = (*_solids(7.2), *_marks(6.5, "waxing moon", "waning moon"))
_CORNERS = (*_marks(19, "four dashes", "four posts", "four crosses"), *_marks(19, *(mark.glyph for mark in _ARROWS)))
_ON_GRID = _everything(15, (*_DASHES, *_ARROWS, *_PETALS, *_STROKES, *_marks(18, *_WREATHS), *_solids(15)))


@cache
def kit(layout: str) -> Kit:
    """The marks that generated puzzles are drawn with. Any choice from its pools is legible."""
    kits = {
        "flower_single": (_FLOWER, _FLOWER),
        "flower_double": (_PETAL_CORES, _PETAL_CORES, _PETAL_FRAMES, _PETAL_FRAMES),
        "grid_single": (_ON_GRID,),
        "grid_double": (_FRAMES + _CORNERS, _CORES),
        "grid_triple": (_FRAMES, _CORNERS, _CORES),
    }
    return kits.get(layout, (_ALONE,) * len(LAYOUTS[layout]))


def pools(marks: Kit) -> list[list[str]]:
    """The names that a matrix may show in each slot, in the order of `GLYPHS`."""
    shown = ({mark.glyph for mark in pool if not mark.spare} for pool in marks)
    return [[name for name in GLYPHS if name in pool] for pool in shown]


def _spare(name: str, radius: float, x: float = 0, y: float = 0, drawing: Glyph | None = None) -> Mark:
    return Mark(name, radius, x, y, drawing, spare=True)


_MARS_FLOWERS = (
    ((*_DOTS, _spare("dot", 13.3)), _LINES),
    (
        (Mark("circle", 5.4, y=0.2), Mark("cross", 4.7), Mark("wedge", 6.5, -0.15, -0.3), _spare("square", 4.4)),
        (Mark("ring", 15.8), *_FLOWER_FRAMES),
    ),
    ((*_ARCS, _spare("dotted ring", 13.6)), _marks(9.4, *_BITES)),
)
_ARROWS_OR_DOT = (*_ARROWS, _spare("dot", 15))  # this dot can vanish under the second element's circle
_MARS_GRIDS = (
    (
        _STROKES,
        (
            Mark("chevron", 6.1, -13.1, 12.85),
            Mark("cross", 8, -11.25, 11.2),
            Mark("asterisk", 8.1, -11.25, 10.8),
            _spare("diamond", 7.9, -11.25, 11.1, regular(4)),
        ),
        (
            Mark("circle", 6, 13, -13),
            Mark("square", 6.05, 13.1, -13.1),
            Mark("caret", 6.1, 13.15, -13.15),
            _spare("bar", 8, 11.3, -11.1),
        ),
    ),
    (
        (Mark("ring", 11.9, drawing=hollow(disc(), 0.78)), Mark("box", 9.5), Mark("cloud", 11.8)),
        (*_DASHES, _spare("four squares", 15.5)),
        (Mark("circle", 6.05), Mark("cross", 5.35), Mark("square", 5.15), _spare("wedge", 7.2, y=-0.2)),
    ),
    (_PETALS, (*_MOONS, _spare("dot", 14.8)), _ARROWS_OR_DOT),
)


def mars_kits(layout: str) -> tuple[Kit, ...]:
    """MaRs-IB's three shape sets, for the layouts in which it sizes or pairs glyphs otherwise than `kit` does."""
    count = len(LAYOUTS[layout])
    if layout.startswith("flower"):
        return tuple((first, first, second, second)[:count] for first, second in _MARS_FLOWERS)
    if layout.startswith("grid"):
        return tuple(shapes[1:2] if count == 1 else shapes[:count] for shapes in _MARS_GRIDS)
    return ()


def mars_shape_sets(layout: str) -> tuple[Kit, ...]:
    """MaRs-IB's three shape sets as the generator draws them, for any layout."""
    sets = (("triangle", "square", "badge"), _WREATHS, _BITES)
    alone = [tuple(mark for mark in _ALONE if mark.glyph in names) for names in sets]
    legible = tuple(tuple(_ARROWS if pool == _ARROWS_OR_DOT else pool for pool in marks) for marks in mars_kits(layout))
    return legible or tuple((pool,) * len(LAYOUTS[layout]) for pool in alone)
