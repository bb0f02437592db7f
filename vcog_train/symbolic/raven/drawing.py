"""RAVEN's look: black outlines round ten greys. Lengths are shares of a panel's side, measured on its pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from PIL import Image

from vcog_train.symbolic.drawing.outlines import moved, rasterise, regular
from vcog_train.symbolic.raven.panels import Panel

Box = tuple[float, float, float]  # the x and y of its middle, and its side


def _grid(steps: Sequence[float], side: float) -> tuple[Box, ...]:
    return tuple((x, y, side) for y in steps for x in steps)


_WHOLE = _grid([0.5], 1)
_BOXES: dict[str, tuple[tuple[Box, ...], ...]] = {  # by slot and place
    "raven_centre": (_WHOLE,),
    "raven_left_right": (((0.25, 0.5, 0.5),), ((0.75, 0.5, 0.5),)),
    "raven_up_down": (((0.5, 0.25, 0.5),), ((0.5, 0.75, 0.5),)),
    "raven_out_in": (_WHOLE, _grid([0.5], 0.33)),
    "raven_four": (_grid([0.25, 0.75], 0.5),),
    "raven_nine": (_grid([0.16, 0.5, 0.83], 0.33),),
    "raven_out_in_four": (_WHOLE, _grid([0.42, 0.58], 0.15)),
}
_GREYS = (255, 224, 196, 168, 140, 112, 84, 56, 28, 0)
GRID_LINE = 3  # pixels


@dataclass(frozen=True)
class Pen:
    """RAVEN works in whole pixels, so its proportions depend on the size at which a set was made."""

    made_at: int  # the side of a panel
    stroke: float  # in those pixels


@lru_cache(maxsize=16384)
def _stencil(shape: int, radius: float, turn: int) -> tuple[Image.Image, int, int]:
    outline = moved(regular(64 if shape == 7 else shape, radius), 0.5, 0.5, turn=45 * (shape == 4) - turn)
    coverage, left, top = rasterise(outline)
    return Image.fromarray(coverage), left, top


def _panel(layout: str, panel: Panel, pen: Pen, size: int) -> Image.Image:
    image, scale = Image.new("L", (size, size), 255), size / pen.made_at
    for boxes, group in zip(_BOXES[layout], panel, strict=True):
        for member in group:
            x, y, side = boxes[member.place]
            radius = int(side * pen.made_at / 2 * (member.size + 3) / 10)
            half, slant = pen.stroke / 2, 1 if member.shape == 7 else math.cos(math.pi / member.shape)
            # Its corners are rounded, and so reach less far than these would.
            for reach, grey in ((radius + half / slant**0.7, 0), (radius - half / slant, _GREYS[member.shade])):
                stencil, left, top = _stencil(member.shape, reach * scale, member.turn * (member.shape != 7))
                image.paste(grey, (int(x * size) + left, int(y * size) + top), stencil)
    middle = size // 2
    if layout == "raven_left_right":
        image.paste(0, (middle, 0, middle + 1, size))
    elif layout == "raven_up_down":
        image.paste(0, (0, middle, size, middle + 1))
    return image


def draw_panel(layout: str, panel: Panel, pen: Pen, size: int) -> Image.Image:
    return _panel(layout, panel, pen, size).convert("RGB")


def draw_matrix(layout: str, panels: Sequence[Panel], pen: Pen, size: int, grid_lines: bool) -> Image.Image:
    return as_matrix([_panel(layout, panel, pen, size) for panel in panels], grid_lines)


def as_matrix(panels: Sequence[Image.Image], grid_lines: bool = True) -> Image.Image:
    """Eight grey panels, with lines between them as the paper shows RAVEN to a model."""
    width, height = panels[0].size
    matrix = Image.new("L", (3 * width, 3 * height), 255)
    for cell, panel in enumerate(panels):
        matrix.paste(panel, (cell % 3 * width, cell // 3 * height))
    for line in (1, 2) if grid_lines else ():
        x, y = line * width - GRID_LINE // 2, line * height - GRID_LINE // 2
        matrix.paste(0, (x, 0, x + GRID_LINE, 3 * height))
        matrix.paste(0, (0, y, 3 * width, y + GRID_LINE))
    return matrix.convert("RGB")
