"""Gives each of a puzzle's values something to look like."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

import numpy as np

from vcog_train.symbolic.drawing.outlines import Glyph, regular
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.looks import glyphs, paints
from vcog_train.symbolic.looks.glyphs import Turn
from vcog_train.symbolic.looks.paints import Paint
from vcog_train.symbolic.looks.roles import Role, Spot
from vcog_train.symbolic.looks.sheet import Sheet
from vcog_train.symbolic.scenes import Feature

# Each feature's value as a number from 0; a count; or for places and parts, a bit for each.
Values = Mapping[Feature, int]
Body = Literal["solid", "hollow", "edged"]

_BODIES: dict[Body, int] = {"solid": 5, "hollow": 2, "edged": 3}  # with their weights
_UPRIGHT: Turn = (0, False)
_LEAST_SIZE_STEP = 1.13


@dataclass(frozen=True, eq=False)
class Plan:
    """What a puzzle's pictures must show, in whatever look."""

    roles: Sequence[Role]
    cells: Sequence[Values]  # those of the matrix that are shown, and then the options
    scales: Mapping[Feature, int]  # how many values each has; for parts, how many parts
    ordered: frozenset[Feature]  # these rise or fall
    families: Sequence[str]
    grey: bool

    def count(self, slot: int, attribute: str) -> int:
        return self.scales.get((slot, attribute), 1)


@dataclass(frozen=True)
class Element:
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
    scatters: bool  # a group that only counts takes any of its places, and not the first


@dataclass(frozen=True)
class _Style:
    """What the elements of a puzzle share. Those with one seed get the same values."""

    body: Body
    stroke: int
    spins: bool
    shake: float
    hollows_covered: bool
    paint_seed: float | None
    glyph_seed: float | None
    ray_seed: float
    families: Sequence[str]  # shuffled


def elements_of(plan: Plan, sheet: Sheet, rng: Random) -> list[Element]:
    style = _Style(
        body=rng.choices(list(_BODIES), list(_BODIES.values()))[0],
        stroke=max(1, round(sheet.cell * rng.uniform(0.008, 0.024))),
        spins=rng.random() < 0.15,
        shake=rng.uniform(0.005, 0.02) if rng.random() < 0.2 else 0,
        hollows_covered=rng.random() < 0.5,
        paint_seed=rng.random() if rng.random() < 0.7 else None,
        glyph_seed=rng.random() if rng.random() < 0.4 else None,
        ray_seed=rng.random(),
        families=rng.sample(plan.families, len(plan.families)),
    )
    return [_element(rng, plan, sheet, style, slot) for slot in range(len(plan.roles))]


def size_steps(role: Role) -> int:
    """How many sizes can be told apart."""
    return 1 + int(math.log(1 / role.smallest, _LEAST_SIZE_STEP))


def _element(rng: Random, plan: Plan, sheet: Sheet, style: _Style, slot: int) -> Element:
    role, sizes = plan.roles[slot], plan.count(slot, "size")
    turns = _turns(rng, plan.count(slot, "turn"), (slot, "turn") in plan.ordered)
    spins = style.spins and len(turns) == 1 and "parts" not in role.attributes
    pool, is_broad = _glyphs(rng, plan, style, slot, turns, spins or role.faces_outward)
    body, edge = _body(role, style, sheet)
    is_inked = body == "edged" and edge == sheet.ink
    can_hatch = is_inked and is_broad and role.radius >= 0.2 and not role.is_stacked
    ratio = rng.uniform(_LEAST_SIZE_STEP, max(_LEAST_SIZE_STEP, role.smallest ** (-1 / max(1, sizes - 1))))
    rays = range(len(role.spots))
    return Element(
        role=role,
        glyphs=pool,
        paints=_paints(Random(style.paint_seed or rng.random()), plan, sheet, slot, is_inked, can_hatch),
        radii=[role.radius / ratio**step for step in reversed(range(sizes))],
        turns=turns,
        rays=rays if (slot, "ray") in plan.ordered else Random(style.ray_seed).sample(rays, len(rays)),
        body=body,
        edge=edge,
        stroke=max(style.stroke, round(sheet.cell * 0.014)) if body == "hollow" else style.stroke,  # to show a colour
        spins=spins,
        shake=style.shake,
        scatters=rng.random() < 0.5,
    )


def _glyphs(
    rng: Random, plan: Plan, style: _Style, slot: int, turns: Sequence[Turn], spins: bool
) -> tuple[list[Glyph], bool]:
    """With whether they have room for hatching."""
    role, count = plan.roles[slot], plan.count(slot, "shape")
    if "parts" in role.attributes:
        return _in_order_of_appearance(glyphs.overlay_parts(rng, plan.count(slot, "parts")), plan, slot), False
    if (slot, "shape") in plan.ordered:
        first = rng.randint(3, 4) if count < 5 else 3
        return [regular(sides if sides < 7 else 48) for sides in range(first, first + count)], True
    if role.is_stacked:  # elements that can meet need a family each, or they could not be followed from cell to cell
        families: Sequence[str] = [style.families[slot % len(style.families)]]
    else:
        rng = Random(style.glyph_seed or rng.random())
        families = rng.choice([style.families, *([each] for each in style.families)])
    return glyphs.pool(rng, families, count, turns, spins), set(families) <= set(glyphs.BROAD)


def _body(role: Role, style: _Style, sheet: Sheet) -> tuple[Body, RGB]:
    """With the colour of its edge."""
    if "parts" in role.attributes:
        return "solid", sheet.ink
    if role.is_covered and style.hollows_covered:
        return "hollow", sheet.ink
    if role.layer and style.body == "solid" and not style.hollows_covered:  # a gap parts it from what it lies on
        return "edged", sheet.paper
    return style.body, sheet.ink


def _turns(rng: Random, count: int, is_ordered: bool) -> list[Turn]:
    if count == 1:
        return [_UPRIGHT]
    if is_ordered or rng.random() < 0.5:
        step = rng.choice([each for each in (30, 45, 60, 90, 120) if each * count <= 360])
        turns: list[Turn] = [(step * each, False) for each in range(count)]
        return turns if is_ordered else rng.sample(turns, count)
    return rng.sample([(0, False), (0, True), (180, True), (180, False)], count)


def _paints(rng: Random, plan: Plan, sheet: Sheet, slot: int, is_edged: bool, can_hatch: bool) -> list[Paint]:
    count, is_ordered = plan.count(slot, "colour"), (slot, "colour") in plan.ordered
    paper, ink, kind = sheet.paper, sheet.ink, rng.random()
    if not (is_ordered or plan.grey) and kind < 0.65:
        return paints.hues(rng, max(count, 5), paper, ink)[:count]
    full = ink if plan.grey or rng.random() < 0.65 else paints.mixed(paints.any_colour(rng), ink, 0.45)
    if can_hatch and not is_ordered and rng.random() < 0.7:
        return paints.hatchings(rng, count, full, sheet.cell)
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
