"""Colours, greys and hatchings made at random, which stand out from the paper and from each other."""

import colorsys
import math
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from vcog_train.symbolic.drawing.palettes import RGB

_FROM_PAPER = 120
_HATCHINGS = ("full", "empty", "level", "upright", "rising", "falling", "crossed", "dotted")


@dataclass(frozen=True)
class Paint:
    colour: RGB
    hatching: str = "full"
    period: int = 6  # pixels


def any_colour(rng: Random) -> RGB:
    red, green, blue = colorsys.hsv_to_rgb(rng.random(), rng.random() ** 0.4, rng.random() ** 0.35)
    return round(255 * red), round(255 * green), round(255 * blue)


def mixed(one: RGB, other: RGB, share: float) -> RGB:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(one, other, strict=True))
    return red, green, blue


def choose_paper(rng: Random, grey: bool) -> tuple[RGB, RGB]:
    """With the ink of outlines and frames."""
    kind, tint = rng.random(), (128, 128, 128) if grey else any_colour(rng)
    if kind < 0.05:
        return mixed((0, 0, 0), tint, rng.uniform(0, 0.2)), (255, 255, 255)
    paper = (255, 255, 255) if kind < 0.75 else mixed((255, 255, 255), tint, rng.uniform(0.03, 0.25))
    return paper, mixed((0, 0, 0), tint, rng.choice((0, 0, rng.uniform(0, 0.4))))


def hues(rng: Random, count: int, paper: RGB, ink: RGB) -> list[Paint]:
    least, colours = rng.uniform(70, 130), [ink] if rng.random() < 0.25 else []
    while len(colours) < count:
        colour, least = any_colour(rng), max(60, least - 1)
        if math.dist(colour, paper) >= _FROM_PAPER and all(math.dist(colour, each) >= least for each in colours):
            colours.append(colour)
    return [Paint(colour) for colour in rng.sample(colours, count)]


def tints(rng: Random, count: int, paper: RGB, full: RGB, is_edged: bool) -> list[Paint]:
    """In even steps from the paper towards `full`. Only a glyph with an edge can be as pale as the paper."""
    palest = 0 if is_edged else min(0.5, _FROM_PAPER / math.dist(paper, full))
    widest = (1 - palest) / max(1, count - 1)
    step = rng.uniform(min(widest, 45 / math.dist(paper, full)), widest)
    start = rng.choice((palest, 1 - step * (count - 1), rng.uniform(palest, 1 - step * (count - 1))))
    return [Paint(mixed(paper, full, start + step * each)) for each in range(count)]


def hatchings(rng: Random, count: int, colour: RGB, cell_size: int) -> list[Paint]:
    period = max(4, round(cell_size * rng.uniform(0.04, 0.07)))
    return [Paint(colour, hatching, period) for hatching in rng.sample(_HATCHINGS, count)]


def hatched(paint: Paint, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Where the paint has its colour."""
    y, x = np.indices(shape)

    def lines(along: NDArray[np.int64]) -> NDArray[np.bool_]:
        return along % paint.period < max(1, paint.period // 3)

    return {
        "full": lambda: x >= 0,
        "empty": lambda: x < 0,
        "level": lambda: lines(y),
        "upright": lambda: lines(x),
        "rising": lambda: lines(x + y),
        "falling": lambda: lines(x - y),
        "crossed": lambda: lines(x) | lines(y),
        "dotted": lambda: lines(x) & lines(y),
    }[paint.hatching]()
