"""Where the elements of a cell lie, and what each of them can change. A cell's side is 1, and its middle is 0, 0."""

import math
from dataclasses import dataclass, replace
from random import Random

Spot = tuple[float, float]

_LOOKS = ("colour", "shape")


@dataclass(frozen=True)
class Role:
    """One element, or one group of equal ones."""

    attributes: tuple[str, ...]
    radius: float  # at its largest
    spots: tuple[Spot, ...]  # its one place; or by ray; or row by row; or a group's places
    smallest: float = 0.45  # of its radius
    layer: int = 0  # among elements that can overlap, counted from the lowest
    is_covered: bool = False  # another can lie on it
    faces_outward: bool = False  # it turns with its ray

    @property
    def is_stacked(self) -> bool:
        return self.layer > 0 or self.is_covered


def compose(rng: Random, count: int) -> list[Role]:
    """For so many elements, from the lowest layer up."""
    if count == 1:
        return rng.choices((_apart, _orbits, _lattice), (8, 1, 1))[0](rng, 1)
    weights = {2: (5, 2, 2, 2), 3: (3, 1, 2, 2), 4: (2, 0, 3, 0)}[count]
    return rng.choices((_apart, _nested, _orbits, _lattice), weights)[0](rng, count)


def _apart(rng: Random, count: int) -> list[Role]:
    """Each in a region of its own."""
    if count == 1:
        radius = rng.uniform(0.25, 0.46)
        x, y = (rng.choice((0, 0, rng.uniform(-1, 1))) * (0.46 - radius) for _ in range(2))
        return [_in_region(rng, (x, y), radius, (3, 3, 2))]
    start, reach = rng.choice((rng.uniform(0, 360), rng.randrange(0, 360, 45))), rng.uniform(0.19, 0.27)
    if count == 3 and rng.random() < 0.3:
        spots = [_polar(step * 0.31, start) for step in (-1, 0, 1)]
    else:
        spots = [_polar(reach * (1 + 0.15 * (count - 2)), start + 360 * each / count) for each in range(count)]
    room = min(math.dist(spots[0], spots[1]) / 2, 0.48 - max(abs(each) for spot in spots for each in spot))
    radius = room * rng.uniform(0.8, 0.98)
    return [_in_region(rng, spot, radius, (6, 2, 1) if count == 2 else (1, 0, 0)) for spot in spots]


def _in_region(rng: Random, middle: Spot, radius: float, weights: tuple[int, int, int]) -> Role:
    """`weights` are those of a glyph, a group and an overlay."""
    kind = rng.choices(("glyph", "group", "overlay"), weights)[0]
    if kind == "overlay":
        return Role(("colour", "parts"), max(radius, 0.38) if middle == (0, 0) else radius, (middle,))
    if kind == "glyph":
        return Role((*_LOOKS, "size", "turn"), radius, (middle,), min(0.7, rng.uniform(0.05, 0.12) / radius))
    if radius > 0.25:
        middle, radius = (0, 0), rng.uniform(0.4, 0.49)
    side = rng.choice((2, 3)) if radius > 0.25 else 2
    pitch = 2 * radius / side
    spots = _grid(middle, pitch, side)
    if rng.random() < 0.25:  # in a ring, where places are not named
        count = rng.randint(4, 8 if side == 3 else 5)
        ring = (_polar(radius * 0.7, 360 * each / count) for each in range(count))
        spots = tuple((middle[0] + x, middle[1] + y) for x, y in ring)
        return Role((*_LOOKS, "number"), min(0.28 * radius, 0.46 * math.dist(*spots[:2])), spots)
    return Role((*_LOOKS, "size", "number", "position"), pitch * rng.uniform(0.38, 0.48), spots, 0.45)


def _nested(rng: Random, count: int) -> list[Role]:
    radius, roles = rng.uniform(0.4, 0.48), []
    for layer in range(count):
        is_inner = layer == count - 1
        attributes = (*_LOOKS, "size", "turn") if count == 2 or is_inner else (*_LOOKS, "turn")
        roles.append(Role(attributes, radius, ((0, 0),), 0.5 if is_inner else 0.72, layer, not is_inner))
        radius *= rng.uniform(0.33, 0.5) if count == 2 else rng.uniform(0.5, 0.62)
    if count == 2 and rng.random() < 0.2:
        pitch = rng.uniform(0.15, 0.22)
        roles[1] = Role((*_LOOKS, "number", "position"), 0.45 * pitch, _grid((0, 0), pitch, 2), layer=1)
    return roles


def _orbits(rng: Random, count: int) -> list[Role]:
    """Some move round the middle, where the others stay."""
    movers = 1 if count == 1 else 2 if count == 4 else rng.randint(1, 2)
    radius = rng.uniform(0.11, 0.2 if movers == count else 0.16)
    reach, rays = rng.uniform(0.75, 1) * (0.48 - radius), rng.choice((3, 3, 4, 5, 6, 8))
    start = rng.choice((0, 0, 45, 180, rng.uniform(0, 360)))
    spots = tuple(_polar(reach, start + 360 * ray / rays) for ray in range(rays))
    orbit = Role((*_LOOKS, "ray"), radius, spots, faces_outward=rng.random() < 0.3)
    centre = Role(_LOOKS, max(0.12, reach - radius) * rng.uniform(0.9, 1.1), ((0, 0),))
    return [*_stacked(rng, centre, count - movers), *_stacked(rng, orbit, movers)]


def _lattice(rng: Random, count: int) -> list[Role]:
    pitch = rng.uniform(0.25, 0.33)
    return _stacked(
        rng, Role((*_LOOKS, "row", "column"), pitch * rng.uniform(0.4, 0.52), _grid((0, 0), pitch, 3)), count
    )


def _stacked(rng: Random, role: Role, count: int) -> list[Role]:
    """Elements that may share a place. Each is smaller than the one below it, or lies a little aside."""
    shrink, angle = rng.uniform(0.55, 0.8) ** (1 / max(1, count - 1) ** 0.5), rng.uniform(0, 360)
    aside = rng.choice((0, 0, 0.8)) * (1 - shrink) * role.radius

    def at(layer: int) -> Role:
        x, y = _polar(aside if layer else 0, angle + 180 * layer)
        spots = tuple((spot[0] + x, spot[1] + y) for spot in role.spots)
        return replace(role, radius=role.radius * shrink**layer, spots=spots, layer=layer, is_covered=layer < count - 1)

    return [*map(at, range(count))]


def _grid(middle: Spot, pitch: float, side: int) -> tuple[Spot, ...]:
    steps = [pitch * (step - (side - 1) / 2) for step in range(side)]
    return tuple((middle[0] + x, middle[1] + y) for y in steps for x in steps)


def _polar(reach: float, degrees: float) -> Spot:
    return reach * math.sin(math.radians(degrees)), -reach * math.cos(math.radians(degrees))
