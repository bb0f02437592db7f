"""Scenes to pictures. Each glyph is rasterised once per place and size, so a puzzle is a few dozen pastes."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from PIL import Image

from vcog_train.symbolic.drawing.geometry import CELL, Place, guides, in_pixels, outline, place
from vcog_train.symbolic.drawing.glyphs import Kit, Mark, kit
from vcog_train.symbolic.drawing.outlines import rasterise
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.drawing.polygons import draw_groups
from vcog_train.symbolic.scenes import CONFIGURATIONS, Scene


@lru_cache(maxsize=4096)
def _stencil(mark: Mark, where: Place, size: int) -> tuple[Image.Image, tuple[int, int]]:
    coverage, left, top = rasterise(in_pixels(outline(mark, where), size))
    return Image.fromarray(coverage), (left, top)


@lru_cache(maxsize=32)
def _background(layout: str, size: int) -> Image.Image:
    image = Image.new("RGB", (size, size), "white")
    for glyph, grey in guides(layout):
        coverage, left, top = rasterise(in_pixels(glyph, size))
        image.paste((grey, grey, grey), (left, top), Image.fromarray(coverage))
    return image


def _by_name(marks: Kit) -> list[dict[str, Mark]]:
    return [{mark.glyph: mark for mark in pool} for pool in marks]


@cache
def _own_marks(layout: str) -> list[dict[str, Mark]]:
    return _by_name(kit(layout))


def draw_cell(
    layout: str, scene: Scene, colours: Mapping[str, RGB], size: int = CELL, marks: Kit | None = None
) -> Image.Image:
    """One cell or option. Each shape must be in its slot's pool: that of `glyphs.kit`, unless `marks` is given."""
    image = _background(layout, size).copy()
    if layout in CONFIGURATIONS:
        draw_groups(image, layout, scene, colours)
        return image
    pools = _by_name(marks) if marks else _own_marks(layout)
    for slot, element in reversed(list(enumerate(scene))):  # earlier slots lie on top
        if element["shape"] not in pools[slot]:
            raise ValueError(f"slot {slot} of {layout} cannot take the shape {element['shape']!r}")
        stencil, corner = _stencil(pools[slot][element["shape"]], place(layout, slot, element), size)
        image.paste(colours[element["colour"]], corner, stencil)
    return image


def draw_matrix(
    layout: str,
    cells: Sequence[Scene],
    colours: Mapping[str, RGB],
    size: int = CELL,
    grid_lines: bool = False,
    marks: Kit | None = None,
) -> Image.Image:
    """The eight cells, each `size` pixels wide, with the ninth left blank."""
    side = 3 * size
    image = Image.new("RGB", (side, side), "white")
    for index, scene in enumerate(cells):
        image.paste(draw_cell(layout, scene, colours, size, marks), (index % 3 * size, index // 3 * size))
    if grid_lines:
        half = max(1, round(size / CELL))
        for edge in range(0, side + 1, size):
            image.paste((0, 0, 0), (edge - half, 0, edge + half, side))
            image.paste((0, 0, 0), (0, edge - half, side, edge + half))
    return image
