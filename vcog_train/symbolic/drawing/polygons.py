"""Draws the groups of outlined polygons that RAVEN-like layouts hold. Lengths are in pixels of a 128 px cell."""

import math
from collections.abc import Mapping
from functools import lru_cache

from PIL import Image

from vcog_train.symbolic.drawing.geometry import in_pixels
from vcog_train.symbolic.drawing.outlines import moved, rasterise, regular
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.scenes import CONFIGURATIONS, Scene, taken

# For each slot: its middle, the distance between its places, and the radius of its largest polygon.
_SLOTS = {
    "centre": ((0, 0, 0, 58),),
    "left_right": ((-31.5, 0, 0, 29), (31.5, 0, 0, 29)),
    "up_down": ((0, -31.5, 0, 29), (0, 31.5, 0, 29)),
    "out_in": ((0, 0, 0, 61), (0, 0, 0, 27)),
    "four": ((0, 0, 62, 29),),
    "nine": ((0, 0, 41.5, 19.5),),
    "out_in_four": ((0, 0, 0, 61), (0, 0, 39, 18)),
}
_SCALES = {"tiny": 0.44, "small": 0.58, "medium": 0.72, "large": 0.86, "huge": 1.0}
_SIDES = {"triangle": 3, "square": 4, "pentagon": 5, "hexagon": 6, "circle": 64}
_STROKE = 1.4


@lru_cache(maxsize=4096)
def _stencil(sides: int, x: float, y: float, radius: float, size: int) -> tuple[Image.Image, tuple[int, int]]:
    coverage, left, top = rasterise(in_pixels(moved(regular(sides, radius), x, y, turn=45 * (sides == 4)), size))
    return Image.fromarray(coverage), (left, top)


def draw_groups(image: Image.Image, layout: str, scene: Scene, shades: Mapping[str, RGB]) -> None:
    """Later slots lie on top. A slot without size and shade is a white frame around the next."""
    for slot, (x, y, pitch, largest), group in zip(CONFIGURATIONS[layout], _SLOTS[layout], scene, strict=True):
        sides, radius = _SIDES[group["shape"]], largest * _SCALES[group.get("size", "huge")]
        inside = radius - _STROKE / math.cos(math.pi / sides)
        middle = (slot.side - 1) / 2
        for row, column in taken(group.get("position", "x")):
            centre = x + pitch * (column - middle), y + pitch * (row - middle)
            for reach, colour in ((radius, (0, 0, 0)), (inside, shades[group.get("shade", "white")])):
                stencil, corner = _stencil(sides, *centre, reach, image.width)
                image.paste(colour, corner, stencil)
