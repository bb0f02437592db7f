"""Glyphs made at random, in families, and pools of them that can be told apart."""

from collections.abc import Callable, Sequence
from itertools import combinations
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from vcog_train.symbolic.drawing.outlines import (
    Glyph,
    Part,
    around,
    band,
    curve,
    cut,
    ellipse,
    moved,
    polygon,
    rectangle,
    regular,
    star,
)

Turn = tuple[float, bool]  # degrees clockwise, after a mirroring if there is one

_THUMBNAIL = 40
_LEAST_INK = 0.1  # of a thumbnail
_LEAST_DIFFERENCE, _LEAST_TURNED = 0.14, 0.3  # of the ink of two glyphs, and of two turns of one
_TRIALS = 12

# Each family takes two generators. `kin` starts alike for all glyphs of a pool, which gives them a likeness.


def _polygons(rng: Random, kin: Random) -> Glyph:
    if kin.random() < 0.5:
        sides = rng.choice((3, 4, 5, 6, 8, 48))
        return moved(regular(sides), turn=rng.choice((0, 0, 180 / sides, 90)))
    sides = rng.randint(3, 9)
    angles = np.array([(corner + rng.uniform(-0.35, 0.35)) * 2 * np.pi / sides for corner in range(sides)])
    radii = np.array([rng.uniform(0.45, 1) for _ in range(sides)])
    return polygon(np.stack([np.sin(angles), -np.cos(angles)], axis=1) * radii[:, None])


def _blobs(rng: Random, kin: Random) -> Glyph:
    angles, depth = np.linspace(0, 2 * np.pi, 64, endpoint=False), kin.uniform(0.15, 0.4)
    radii = 1 + sum(
        rng.uniform(0.3, 1) * depth * np.cos(wave * angles + rng.uniform(0, 2 * np.pi))
        for wave in rng.sample(range(2, 8), rng.randint(1, 2))
    )
    return polygon(np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.reshape(radii, (-1, 1)))


def _stars(rng: Random, kin: Random) -> Glyph:
    inner, unevenness = kin.uniform(0.25, 0.7), kin.choice((0, 0, 0.5))
    points = star(rng.randint(3, 9), inner * rng.uniform(0.8, 1.2))[0].points
    return polygon(points * [[1 - unevenness * rng.random()] for _ in points])


def _strokes(rng: Random, kin: Random) -> Glyph:
    half_width, bent = kin.uniform(0.07, 0.2), kin.random()

    def stroke() -> Glyph:
        if rng.random() > bent:
            bar = rectangle(half_width, rng.uniform(0.4, 1), rng.choice((0, 0, 0.4, 0.7)), rng.uniform(-0.3, 0.3))
            return moved(bar, turn=rng.randrange(0, 360, 45))
        if rng.random() < 0.5:
            start = rng.randrange(0, 360, 45)
            return moved(band(1 - 2.5 * half_width, start, start + rng.uniform(90, 360)), scale=rng.uniform(0.6, 1))
        return curve([(rng.uniform(-1.2, 1.2), rng.uniform(-1.2, 1.2)) for _ in range(4)], half_width)

    return _symmetrical(rng, kin, sum((stroke() for _ in range(rng.randint(1, 3))), ()))


def _tiles(rng: Random, kin: Random) -> Glyph:
    side, half = kin.choice((2, 3, 3, 4, 5)), kin.choice((0.51, 0.51, 0.4))
    tile, middle = kin.choice((rectangle(half, half), rectangle(half, half), regular(24, half))), (side - 1) / 2
    chosen = rng.sample(range(side**2), rng.randint(side, side**2 - 1))
    glyph = sum((moved(tile, each % side - middle, each // side - middle) for each in chosen), ())
    return glyph + mirrored(glyph) if kin.random() < 0.3 and side > 3 else glyph


def _clusters(rng: Random, kin: Random) -> Glyph:
    piece, size = _piece(kin) if kin.random() < 0.5 else None, kin.uniform(0.25, 0.5)
    pieces = (moved(piece or _piece(rng), 0, -rng.uniform(0, 0.8), size) for _ in range(rng.randint(2, 4)))
    return _symmetrical(rng, kin, sum((moved(each, turn=rng.randrange(0, 360, 30)) for each in pieces), ()))


def _cutouts(rng: Random, kin: Random) -> Glyph:
    base = _piece(kin) if kin.random() < 0.6 else _piece(rng)
    hole = moved(_piece(rng), 0, -rng.choice((0, 0.4, 0.7, 1)), rng.uniform(0.3, 0.75))
    return base + cut(_symmetrical(rng, kin, moved(hole, turn=rng.randrange(0, 360, 45))))


def _piece(rng: Random) -> Glyph:
    length = rng.uniform(0.35, 0.8)
    pieces = (regular(32), regular(32), regular(rng.randint(3, 6)), rectangle(0.75, 0.75), ellipse(length, 1))
    return rng.choice((*pieces, rectangle(length * 0.7, 0.85)))


def _symmetrical(rng: Random, kin: Random, glyph: Glyph) -> Glyph:
    share = kin.choice((0, 0.5, 1))
    if rng.random() >= share:
        return glyph
    return glyph + mirrored(glyph) if rng.random() < 0.4 else around(glyph, rng.randint(2, 5))


FAMILIES: dict[str, Callable[[Random, Random], Glyph]] = {
    "polygons": _polygons,
    "blobs": _blobs,
    "stars": _stars,
    "strokes": _strokes,
    "tiles": _tiles,
    "clusters": _clusters,
    "cutouts": _cutouts,
}
BROAD = ("polygons", "blobs")  # these have room for hatching


def mirrored(glyph: Glyph) -> Glyph:
    return tuple(Part(part.points * (-1, 1), part.ink) for part in glyph)


def turned(glyph: Glyph, turn: Turn) -> Glyph:
    degrees, is_mirrored = turn
    return moved(mirrored(glyph) if is_mirrored else glyph, turn=degrees)


def pool(rng: Random, families: Sequence[str], count: int, turns: Sequence[Turn], spins: bool) -> list[Glyph]:
    """Of radius 1. Each looks different under each of `turns`, and with `spins`, unlike any turn of another."""
    while True:
        likeness, glyphs, taken = rng.random(), [], list[NDArray[np.bool_]]()
        for _ in range(_TRIALS + count):
            glyph = _fitted(FAMILIES[rng.choice(families)](rng, Random(likeness)))
            views = [_thumbnail(turned(glyph, turn)) for turn in turns]
            is_clear = all(difference(*pair) >= _LEAST_TURNED for pair in combinations(views, 2))
            is_new = all(difference(view, other) >= _LEAST_DIFFERENCE for view in views for other in taken)
            if views[0].mean() >= _LEAST_INK and is_clear and is_new:
                glyphs.append(glyph)
                taken += [_thumbnail(moved(glyph, turn=angle)) for angle in range(0, 360, 15)] if spins else views
            if len(glyphs) == count:
                return glyphs


def overlay_parts(rng: Random, count: int) -> list[Glyph]:
    """Marks within a square of side 2, each of which shows whatever others lie on it."""
    half_width, kinds = rng.uniform(0.025, 0.07), rng.sample(range(4), rng.randint(1, 2))

    def part() -> Glyph:
        kind, turn = rng.choice(kinds), rng.randrange(0, 360, 45)
        if kind == 0:
            line = rectangle(half_width, rng.choice((0.5, 0.9)), rng.choice((0, 0.45, 0.9)), rng.choice((0, 0, 0.45)))
            return moved(line, turn=turn, scale=0.75)
        if kind == 1:
            radius = rng.choice((0.35, 0.65, 0.95))
            return moved(band(1 - 2 * half_width / radius, turn, turn + rng.choice((90, 180, 360))), scale=radius)
        if kind == 2:
            return curve([(rng.uniform(-0.95, 0.95), rng.uniform(-0.95, 0.95)) for _ in range(4)], half_width)
        return moved(moved(_piece(rng), 0, -rng.choice((0, 0.7, 0.7)), rng.uniform(0.17, 0.26)), turn=turn)

    while True:
        parts, views = list[Glyph](), list[NDArray[np.bool_]]()
        for _ in range(_TRIALS + count):
            trial = [*views, _thumbnail(new := part())]
            layers = np.sum(trial, axis=0)
            if all(view.sum() >= 12 and (layers[view] == 1).mean() >= 0.7 for view in trial):
                parts, views = [*parts, new], trial
            if len(parts) == count:
                return parts


def _fitted(glyph: Glyph) -> Glyph:
    reach = max(np.hypot(*part.points.T).max() for part in glyph if part.ink)
    return moved(glyph, scale=1 / reach)


def _thumbnail(glyph: Glyph) -> NDArray[np.bool_]:
    canvas = np.zeros((_THUMBNAIL, _THUMBNAIL), np.uint8)
    for part in glyph:
        cv2.fillPoly(canvas, [((part.points + 1) * 8 * (_THUMBNAIL - 1)).astype(np.int32)], (int(part.ink),), shift=4)
    return canvas.astype(bool)


def difference(one: NDArray[np.bool_], other: NDArray[np.bool_]) -> float:
    return int(np.count_nonzero(one ^ other)) / max(1, int(np.count_nonzero(one | other)))
