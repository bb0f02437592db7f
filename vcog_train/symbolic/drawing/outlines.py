"""Polygons to build glyphs from, and their rasterisation. x runs right, y down, angles clockwise from the top."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]  # (n, 2)


@dataclass(frozen=True, eq=False)
class Part:
    points: Points
    ink: bool = True  # False rubs out what earlier parts drew


Glyph = tuple[Part, ...]


def polygon(points: ArrayLike) -> Glyph:
    return (Part(np.asarray(points, dtype=np.float64)),)


def cut(glyph: Glyph) -> Glyph:
    return tuple(Part(part.points, not part.ink) for part in glyph)


def moved(glyph: Glyph, x: float = 0, y: float = 0, scale: float = 1, turn: float = 0) -> Glyph:
    """Scale, then turn by degrees, then shift."""
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    matrix = scale * np.array([[cos, sin], [-sin, cos]])
    return tuple(Part(part.points @ matrix + (x, y), part.ink) for part in glyph)


def around(glyph: Glyph, count: int, turn: float = 0) -> Glyph:
    """Copies at even angles about the origin."""
    return tuple(part for copy in range(count) for part in moved(glyph, turn=turn + 360 * copy / count))


def corners(glyph: Glyph, reach: float) -> Glyph:
    """Four upright copies."""
    return tuple(part for x in (-reach, reach) for y in (-reach, reach) for part in moved(glyph, x, y))


def _polar(radii: ArrayLike, degrees: ArrayLike) -> Points:
    angles = np.radians(degrees)
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.reshape(radii, (-1, 1))


def regular(sides: int, radius: float = 1) -> Glyph:
    return polygon(_polar(radius, np.arange(sides) * 360 / sides))


def star(tips: int, inner: float, outer: float = 1) -> Glyph:
    return polygon(_polar([outer, inner] * tips, np.arange(2 * tips) * 180 / tips))


def disc(radius: float = 1, x: float = 0, y: float = 0) -> Glyph:
    return moved(regular(64, radius), x, y)


def ellipse(half_width: float, half_height: float) -> Glyph:
    return polygon(disc()[0].points * (half_width, half_height))


def rectangle(half_width: float, half_height: float, x: float = 0, y: float = 0) -> Glyph:
    return polygon(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_width, half_height) + (x, y))


def band(inner: float, start: float, stop: float) -> Glyph:
    """Part of a ring of outer radius 1."""
    angles = np.linspace(start, stop, 33)
    return polygon(np.concatenate([_polar(1, angles), _polar(inner, angles[::-1])]))


def hollow(glyph: Glyph, inner: float) -> Glyph:
    return glyph + cut(moved(glyph, scale=inner))


def curve(controls: Sequence[tuple[float, float]], half_width: float) -> Glyph:
    """A stroke along cubic Bezier segments that share their end points."""
    t = np.linspace(0, 1, 16, endpoint=False)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    points = np.array(controls)
    path = np.vstack([*(weights @ points[start : start + 4] for start in range(0, len(points) - 1, 3)), points[-1:]])
    normals = np.gradient(path, axis=0)[:, ::-1] * (1, -1)
    normals *= half_width / np.linalg.norm(normals, axis=1, keepdims=True)
    return polygon(np.vstack([path + normals, (path - normals)[::-1]]))


def boxed(glyph: Glyph) -> Glyph:
    """Trimmed to the square from -1 to 1."""
    return glyph + cut(around(rectangle(1.4, 0.2, y=-1.2), 4))


def rasterise(glyph: Glyph) -> tuple[NDArray[np.uint8], int, int]:
    """The coverage of a glyph given in pixels, with the left and top of the box that it fills."""
    inked = np.vstack([part.points for part in glyph if part.ink])
    low, high = np.floor(inked.min(axis=0)).astype(int), np.ceil(inked.max(axis=0)).astype(int)
    width, height = (int(extent) for extent in np.maximum(high - low, 1))
    fine = 8 if max(width, height) <= 64 else 4
    canvas = np.zeros((height * fine, width * fine), np.uint8)
    for part in glyph:
        # OpenCV takes fixed-point coordinates, with whole numbers at the pixels' centres.
        points = np.rint(((part.points - low) * fine - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(canvas, [points], (255 * part.ink,), shift=4)
    coverage = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(coverage, dtype=np.uint8), int(low[0]), int(low[1])
