"""Sketches: a few numbers for each matrix, which are close for its near-copies and from which no picture can be drawn.

A sketch holds two random projections. One is of the picture without its margins, and outlasts compression and scaling.
The other is of which places share a colour, whatever that colour is, and outlasts recolouring and grid lines.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse

Floats = NDArray[np.float32]

_LENGTH = 48  # numbers in each projection, a signed byte each
SKETCH_BYTES = 2 * _LENGTH
_SCALE = 200  # the length of a projection as it is stored
# Compression and scaling seldom move a projection by 0.2, and the nearest different MaRs matrices are 0.3 apart.
_NEAR = 0.25
_TURNS = 2  # how fast a lot changes with its sketch: slower keeps more copies together, faster spreads a set better

_SIDE = 384  # matrices are compared at this size
_GRID = 48  # and pooled to this many places a side
_INK = 48  # this far from the background in some channel, a pixel is surely ink
_FAINT = 8  # and under this, a pooled one is surely not
_SAME_HUE = 0.12  # the width of the kernel that says how far two colours are one, in radians
_TERMS = 3  # products in each number of the second projection; one alone has heavy tails
_BLOCK = 2**22  # pairs that are compared at a time


def sketch(matrix: Image.Image) -> bytes:
    pixels = np.asarray(matrix.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=2))
    background = np.median(pixels[4::8, 4::8].reshape(-1, 3), axis=0)
    difference = cv2.absdiff(pixels, (*background.tolist(), 0))  # type: ignore[call-overload]
    strength = np.maximum.reduce(cv2.split(difference))
    views = (_picture(pixels, background, strength), _colour_pattern(difference))
    return b"".join(_stored(view) for view in views)


def near_copies(these: Sequence[bytes], those: Sequence[bytes]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """The index of each of `these` that has near-copies among `those`, with theirs."""
    ours, theirs = _vectors(these), _vectors(those)
    rows = max(1, _BLOCK // max(1, len(those)))
    for start in range(0, len(these), rows):
        alike = np.zeros((len(ours[0, start : start + rows]), len(those)), bool)
        for view in range(2):
            alike |= ours[view, start : start + rows] @ theirs[view].T > 1 - _NEAR**2 / 2
        for row in np.flatnonzero(alike.any(axis=1)):
            yield start + int(row), np.flatnonzero(alike[row])


def lot(matrix: bytes, seed: int) -> float | None:
    """A number from 0 to 1 that is as good as random for unrelated matrices, and nearly equal for near-copies.

    None for a matrix with no ink.
    """
    pattern = _vectors([matrix])[1, 0]
    direction = _signs(f"lot/{seed}", 1, _LENGTH)[0]
    return float(pattern @ direction * _TURNS % 1) if pattern.any() else None


def _picture(pixels: NDArray[np.uint8], background: NDArray[np.float64], strength: NDArray[np.uint8]) -> Floats:
    left, top, width, height = cv2.boundingRect((strength > _INK).view(np.uint8))
    if not width:
        return np.zeros(_LENGTH, np.float32)
    ink = cv2.resize(pixels[top : top + height, left : left + width], (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    ink = cv2.GaussianBlur((ink - background).astype(np.float32), (0, 0), 0.8)
    return _signs("picture", _LENGTH, ink.size) @ ink.ravel()


def _colour_pattern(difference: NDArray[np.uint8]) -> Floats:
    """Projects the table of how much ink of one hue each two places share, without ever forming it."""
    pooled = cv2.resize(difference * _inside_cells(), (2 * _GRID, 2 * _GRID), interpolation=cv2.INTER_AREA)
    pooled = cv2.GaussianBlur(pooled.astype(np.float32), (0, 0), 0.7).reshape(-1, 3)
    inked = np.flatnonzero(pooled.max(axis=1) > _FAINT)
    if not len(inked):
        return np.zeros(_LENGTH, np.float32)
    # An edge or a thin stroke is a blend with the background, so the proportions of its channels name its colour.
    ink = pooled[inked]
    strength = ink.max(axis=1)
    codes = np.rint(ink / np.linalg.norm(ink, axis=1, keepdims=True) * 31).astype(int) @ np.array([1024, 32, 1])
    codes, hue_of = np.unique(codes, return_inverse=True)
    hues = np.stack([codes >> 10, codes >> 5 & 31, codes & 31], axis=1) / 31
    kernel = np.exp(-np.square(hues[:, None] - hues).sum(axis=2) / (2 * _SAME_HUE**2)).astype(np.float32)
    # Pale and dark inks count alike.
    usual = kernel @ np.bincount(hue_of, strength**3) / (kernel @ np.bincount(hue_of, strength**2))
    weights = (strength - _FAINT) / np.maximum(usual, _INK)[hue_of]
    rows, columns = (along // 2 for along in np.divmod(inked, 2 * _GRID))
    maps = sparse.csr_array((weights.astype(np.float32), (hue_of, rows * _GRID + columns)), (len(hues), _GRID**2))
    first, second = np.split(maps @ _signs("places", _GRID**2, 2 * _TERMS * _LENGTH), 2, axis=1)
    return (first * (kernel @ second)).reshape(-1, _LENGTH).sum(axis=0)


@cache
def _inside_cells() -> NDArray[np.bool_]:
    """Clear of the cells' edges, where some copies have grid lines."""
    inside = np.abs((np.arange(_SIDE) + 0.5) * 3 / _SIDE % 1 - 0.5) < 0.46
    return (inside[:, None] & inside)[..., None]


@cache
def _signs(name: str, rows: int, columns: int) -> Floats:
    """From a hash, since stored sketches must outlive any change in NumPy's generators."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(name.encode()).digest(rows * columns // 8), np.uint8))
    return (bits.astype(np.float32) * 2 - 1).reshape(rows, columns)


def _stored(view: Floats) -> bytes:
    return np.rint(view * (_SCALE / (np.linalg.norm(view) or 1))).clip(-127, 127).astype(np.int8).tobytes()


def _vectors(sketches: Sequence[bytes]) -> Floats:
    """[2, sketches, length], each of length 1. A matrix with no ink has zeros, and so is like no other."""
    views = np.frombuffer(b"".join(sketches), np.int8).reshape(-1, 2, _LENGTH).transpose(1, 0, 2).astype(np.float32)
    return views / np.maximum(np.linalg.norm(views, axis=2, keepdims=True), 1)
