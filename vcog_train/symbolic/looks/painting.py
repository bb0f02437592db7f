"""Paints a puzzle's cells in its look."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import cv2
import numpy as np
from PIL import Image

from vcog_train.symbolic.drawing.outlines import moved, rasterise
from vcog_train.symbolic.looks import glyphs, paints
from vcog_train.symbolic.looks.glyphs import Turn
from vcog_train.symbolic.looks.look import Element, Plan, elements_of
from vcog_train.symbolic.looks.roles import Spot
from vcog_train.symbolic.looks.sheet import Sheet


@dataclass(frozen=True, eq=False)
class Painting:
    """It holds no glyph and no pixel, so a puzzle that is never shown costs little."""

    plan: Plan
    sheet: Sheet
    seed: float

    def matrix(self) -> Image.Image:
        return self.sheet.matrix([_cell(self, number) for number in range(self.sheet.side**2 - 1)])

    def option(self, number: int) -> Image.Image:
        return self.sheet.option(_cell(self, self.sheet.side**2 - 1 + number))


@lru_cache(maxsize=4)
def _elements(painting: Painting) -> list[Element]:
    return elements_of(painting.plan, painting.sheet, Random(painting.seed))


def _cell(painting: Painting, number: int) -> Image.Image:
    image, values, size = painting.sheet.background(), painting.plan.cells[number], painting.sheet.cell
    rng = Random(painting.seed + number + 1)
    for slot, element in enumerate(_elements(painting)):
        own = {attribute: value for (each, attribute), value in values.items() if each == slot}
        shapes = _bits(own["parts"]) if "parts" in own else [own.get("shape", 0)]
        for x, y in _spots(rng, element, own):
            degrees, is_mirrored = element.turns[own.get("turn", 0)]
            if element.spins:
                degrees = rng.randrange(0, 360, 45)
            elif element.role.faces_outward:
                degrees = round(math.degrees(math.atan2(x, -y)))
            x, y = (each + 0.5 + rng.uniform(-element.shake, element.shake) for each in (x, y))
            for shape in shapes:
                looks = shape, own.get("colour", 0), own.get("size", 0), (degrees, is_mirrored)
                sprite, left, top = _sprite(painting, slot, *looks)
                image.paste(sprite, (round(x * size) + left, round(y * size) + top), sprite)
    return image


def _bits(value: int) -> list[int]:
    return [bit for bit in range(value.bit_length()) if value >> bit & 1]


def _spots(rng: Random, element: Element, own: Mapping[str, int]) -> list[Spot]:
    role, spots = element.role, element.role.spots
    if "position" in own:
        return [spots[place] for place in _bits(own["position"])]
    if "number" in role.attributes:
        count = own.get("number", 1)
        return rng.sample(spots, count) if element.scatters else list(spots[:count])
    if "row" in role.attributes:
        return [spots[3 * own.get("row", 1) + own.get("column", 1)]]
    return [spots[element.rays[own.get("ray", 0)]]]


@lru_cache(maxsize=128)
def _sprite(
    painting: Painting, slot: int, shape: int, colour: int, size: int, turn: Turn
) -> tuple[Image.Image, int, int]:
    """With the left and top of its box, from its middle."""
    element, sheet = _elements(painting)[slot], painting.sheet
    paint, width = element.paints[colour], 0 if element.body == "solid" else element.stroke
    radius = max(2, element.radii[size] * sheet.cell - width)
    coverage, left, top = rasterise(moved(glyphs.turned(element.glyphs[shape], turn), scale=radius))
    inside = np.pad(coverage, width)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
    whole = cv2.dilate(inside, kernel) if width else inside
    sprite = Image.new("RGB", inside.shape[::-1], element.edge if element.body == "edged" else paint.colour)
    if element.body == "edged":
        sprite.paste(sheet.paper, mask=Image.fromarray(inside))
        coloured = inside if paint.hatching == "full" else inside * paints.hatched(paint, inside.shape)
        sprite.paste(paint.colour, mask=Image.fromarray(coloured))
    sprite.putalpha(Image.fromarray(whole - inside if element.body == "hollow" else whole))
    return sprite, left - width, top - width
