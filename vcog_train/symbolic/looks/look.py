"""Gives each of a puzzle's values something to look like, and paints its cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from vcog_train.symbolic.drawing.outlines import Glyph, moved, rasterise, regular
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.looks import glyphs, paints
from vcog_train.symbolic.looks.glyphs import Turn
from vcog_train.symbolic.looks.paints import Paint
from vcog_train.symbolic.looks.roles import Role, Spot
from vcog_train.symbolic.looks.sheet import Sheet
from vcog_train.symbolic.scenes import Feature

# Each feature's value as a number from 0; a count; or for places and parts, a bit for each. One that is absent is 0.
Values = Mapping[Feature, int]

Body = Literal["solid", "hollow", "edged"]

_BODIES: dict[Body, int] = {"solid": 5, "hollow": 2, "edged": 3}  # with their weights
_UPRIGHT: Turn = (0, False)
_LEAST_SIZE_STEP = 1.13


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a puzzle's pictures."""

    seed: float
    roles: Sequence[Role]
    cells: Sequence[Values]  # those of the matrix that are shown, and then the options
    scales: Mapping[Feature, int]  # how many values each has; for parts, how many parts
    ordered: frozenset[Feature]  # these rise or fall
    families: Sequence[str]
    grey: bool
    sheet: Sheet


@dataclass(frozen=True)
class _Element:
    """By its values' numbers."""

    role: Role
    glyphs: Sequence[Glyph]  # or its parts
    paints: Sequence[Paint]
    radii: Sequence[float]
    turns: Sequence[Turn]
    rays: Sequence[int]
    body: Body
    edge: RGB
    stroke: int  # pixels
    spins: bool  # it is turned at random, which means nothing
    shake: float  # how far it strays from its place
    sprites: dict[tuple[int, int, int, Turn], tuple[Image.Image, int, int]] = field(default_factory=dict)


def draw_matrix(plan: Plan) -> Image.Image:
    return plan.sheet.matrix([_cell(plan, number) for number in range(plan.sheet.side**2 - 1)])


def draw_option(plan: Plan, number: int) -> Image.Image:
    return plan.sheet.option(_cell(plan, plan.sheet.side**2 - 1 + number))


def size_steps(role: Role) -> int:
    """How many sizes can be told apart."""
    return 1 + int(math.log(1 / role.smallest, _LEAST_SIZE_STEP))


@lru_cache(maxsize=4)
def _elements(plan: Plan) -> list[_Element]:
    rng, sheet = Random(plan.seed), plan.sheet
    (body,) = rng.choices(list(_BODIES), list(_BODIES.values()))
    stroke = max(1, round(sheet.cell * rng.uniform(0.008, 0.024)))
    hollow_stroke = max(stroke, round(sheet.cell * 0.014))  # it must show a colour
    spins, shake = rng.random() < 0.15, rng.uniform(0.005, 0.02) if rng.random() < 0.2 else 0
    shares_paints, shares_glyphs, hollows_covered = (rng.random() < share for share in (0.7, 0.4, 0.5))
    paint_seed, glyph_seed = rng.random(), rng.random()
    # Elements that can meet need a family each, or they could not be followed from cell to cell.
    order = rng.sample(plan.families, len(plan.families))
    elements = []
    for slot, role in enumerate(plan.roles):

        def count(attribute: str, slot: int = slot) -> int:
            return plan.scales.get((slot, attribute), 1)

        is_stacked = role.layer > 0 or role.is_covered
        own = Random(rng.random() if is_stacked or not shares_glyphs else glyph_seed)
        families = [order[slot % len(order)]] if is_stacked else own.choice([order, *([each] for each in order)])
        turns = _turns(rng, count("turn"), (slot, "turn") in plan.ordered)
        can_spin = spins and len(turns) == 1
        if "parts" in role.attributes:
            pool = _in_order_of_appearance(glyphs.overlay_parts(own, count("parts")), plan, slot)
        elif (slot, "shape") in plan.ordered:
            families, first = ["polygons"], own.randint(3, 4 if count("shape") < 5 else 3)
            pool = [regular(sides if sides < 7 else 48) for sides in range(first, first + count("shape"))]
        else:
            pool = glyphs.pool(own, families, count("shape"), turns, can_spin or role.faces_outward)

        own_body, edge = body, sheet.ink
        if "parts" in role.attributes:
            own_body = "solid"
        elif role.is_covered and (hollows_covered or body == "hollow"):
            own_body = "hollow"
        elif role.layer and not hollows_covered and body == "solid":  # a gap parts it from what it lies on
            own_body, edge = "edged", sheet.paper
        is_inked = own_body == "edged" and edge == sheet.ink
        can_hatch = is_inked and role.radius >= 0.2 and not is_stacked and set(families) <= set(glyphs.BROAD)
        paint_rng = Random(paint_seed if shares_paints else rng.random())
        ratio = rng.uniform(_LEAST_SIZE_STEP, max(_LEAST_SIZE_STEP, role.smallest ** (-1 / max(1, count("size") - 1))))
        elements.append(
            _Element(
                role,
                pool,
                _paints(paint_rng, plan, count("colour"), (slot, "colour") in plan.ordered, is_inked, can_hatch),
                [role.radius / ratio**step for step in reversed(range(count("size")))],
                turns,
                range(len(role.spots)) if (slot, "ray") in plan.ordered else _rays(Random(plan.seed), role),
                own_body,
                edge,
                hollow_stroke if own_body == "hollow" else stroke,
                can_spin and "parts" not in role.attributes,
                shake,
            )
        )
    return elements


def _rays(rng: Random, role: Role) -> list[int]:
    return rng.sample(range(len(role.spots)), len(role.spots))


def _turns(rng: Random, count: int, is_ordered: bool) -> list[Turn]:
    if count == 1:
        return [_UPRIGHT]
    if is_ordered or rng.random() < 0.5:
        step = rng.choice([each for each in (30, 45, 60, 90, 120) if each * count <= 360])
        turns: list[Turn] = [(step * each, False) for each in range(count)]
        return turns if is_ordered else rng.sample(turns, count)
    return rng.sample([(0, False), (0, True), (180, True), (180, False)], count)


def _paints(rng: Random, plan: Plan, count: int, is_ordered: bool, is_edged: bool, can_hatch: bool) -> list[Paint]:
    paper, ink, kind = plan.sheet.paper, plan.sheet.ink, rng.random()
    if not (is_ordered or plan.grey) and kind < 0.65:
        return paints.hues(rng, max(count, 5), paper, ink)[:count]
    full = ink if plan.grey or rng.random() < 0.65 else paints.mixed(paints.any_colour(rng), ink, 0.45)
    if can_hatch and not is_ordered and rng.random() < 0.7:
        return paints.hatchings(rng, count, full, plan.sheet.cell)
    tints = paints.tints(rng, count, paper, full, is_edged) if count > 1 or is_edged else [Paint(full)]
    return tints if is_ordered else rng.sample(tints, count)


def _in_order_of_appearance(parts: Sequence[Glyph], plan: Plan, slot: int) -> list[Glyph]:
    """Parts that first show in the same cell are lettered in reading order."""
    firsts = [
        next(n for n, cell in enumerate(plan.cells) if cell[slot, "parts"] >> bit & 1) for bit in range(len(parts))
    ]
    places = [_reading_place(*np.vstack([each.points for each in part]).mean(axis=0) / 2) for part in parts]
    return [parts[each] for each in sorted(range(len(parts)), key=lambda each: (firsts[each], places[each]))]


def _reading_place(x: float, y: float) -> float:
    return y + 0.3 * x


def reading_order(roles: Sequence[Role], first: Values) -> list[int]:
    """The elements as they lie in the first cell; of those in one place, the lowest first."""
    return sorted(
        range(len(roles)), key=lambda slot: (round(_reading_place(*_home(roles[slot], first, slot)), 1), slot)
    )


def _home(role: Role, values: Values, slot: int) -> Spot:
    if "row" in role.attributes:
        return role.spots[3 * values.get((slot, "row"), 1) + values.get((slot, "column"), 1)]
    x, y = np.mean(role.spots, axis=0)
    return x, y + ("ray" in role.attributes)  # what moves round the middle comes after what stays


def _cell(plan: Plan, number: int) -> Image.Image:
    image, values, size = plan.sheet.background(), plan.cells[number], plan.sheet.cell
    rng = Random(plan.seed + number + 1)
    for slot, element in enumerate(_elements(plan)):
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
                key = shape, own.get("colour", 0), own.get("size", 0), (degrees, is_mirrored)
                if key not in element.sprites:
                    element.sprites[key] = _sprite(element, *key, plan.sheet)
                sprite, left, top = element.sprites[key]
                image.paste(sprite, (round(x * size) + left, round(y * size) + top), sprite)
    return image


def _bits(value: int) -> list[int]:
    return [bit for bit in range(value.bit_length()) if value >> bit & 1]


def _spots(rng: Random, element: _Element, own: Mapping[str, int]) -> list[Spot]:
    role, spots = element.role, element.role.spots
    if "position" in own:
        return [spots[place] for place in _bits(own["position"])]
    if "number" in role.attributes:
        count = own.get("number", 1)
        return list(spots[:count]) if element.rays[0] % 2 else rng.sample(spots, count)
    if "row" in role.attributes:
        return [spots[3 * own.get("row", 1) + own.get("column", 1)]]
    return [spots[element.rays[own.get("ray", 0)]]]


def _sprite(
    element: _Element, shape: int, colour: int, size: int, turn: Turn, sheet: Sheet
) -> tuple[Image.Image, int, int]:
    """With the left and top of its box, from its middle."""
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
