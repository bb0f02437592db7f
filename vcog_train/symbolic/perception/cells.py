"""Cuts a picture into 128 px cells of ink: how far each channel lies below white, without grid lines and guides."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vcog_train.symbolic.drawing.geometry import CELL

Floats = NDArray[np.float32]

BLUR = 1.0  # pixels; pictures and drawings are compared at this sharpness, which hides resampling and JPEG ringing
SMALLEST_CELL = 48  # below it, small glyphs are mistaken for each other
_FAINT = 44  # guides have less ink than this in every channel
_GREY = 14  # and their channels differ by less than this
_PALE = 200  # the darkest background, in any channel
_LINE = 0.82  # no glyph spans this share of a cell


class Unreadable(Exception):
    """The picture is not a puzzle that the solver understands. The message says why."""


@dataclass(frozen=True)
class Axis:
    """Where the cells lie along one side of a picture, in its pixels."""

    middle: float
    pitch: float  # from one cell to the next
    extent: float  # of one cell; less than the pitch if there are gutters

    def start(self, step: int) -> float:
        return self.middle + step * self.pitch - self.extent / 2


@dataclass(frozen=True, eq=False)
class Sheet:
    """A matrix, whose steps from the middle cell are -1, 0 and 1, or an option, whose only step is 0."""

    ink: NDArray[np.uint8]  # (height, width, 3)
    x: Axis
    y: Axis
    steps: tuple[tuple[int, int], ...]  # (across, down) for each cell

    def cells(self) -> list[Floats]:
        """Each (CELL, CELL, 3), blurred to the common sharpness."""
        # Enlarging a small picture has blurred it already.
        spent = 0.4**2 * max(0, (CELL / self.x.extent) ** 2 - 1)
        sigma = max(BLUR**2 - spent, 0.1) ** 0.5
        return [blur(self._cut(self.x.start(across), self.y.start(down)), sigma) for across, down in self.steps]

    def _cut(self, left: float, top: float) -> Floats:
        column, row = int(left), int(top)
        if (left, top, self.x.extent, self.y.extent) == (column, row, CELL, CELL):
            cell = self.ink[max(row, 0) : row + CELL, max(column, 0) : column + CELL]
            if cell.shape[:2] == (CELL, CELL):
                return cell.astype(np.float32)
        # Cropping first pads a cell that reaches over the picture's edge.
        column, row = column - 3, row - 3
        around = Image.fromarray(self.ink).crop((column, row, left + self.x.extent + 4, top + self.y.extent + 4))
        box = (left - column, top - row, left - column + self.x.extent, top - row + self.y.extent)
        return np.asarray(around.resize((CELL, CELL), Image.Resampling.BICUBIC, box), dtype=np.float32)


def blur(pixels: Floats, sigma: float = BLUR) -> Floats:
    kernel = cv2.getGaussianKernel(2 * round(2.2 * sigma) + 1, sigma, cv2.CV_32F)
    blurred = cv2.sepFilter2D(pixels, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, dtype=np.float32).reshape(pixels.shape)


def _lines(shares: NDArray[np.floating]) -> list[tuple[int, int]]:
    """The start and stop of each run of rows or columns that are inked from end to end."""
    edges = np.flatnonzero(np.diff(shares > _LINE, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _axis(length: int, count: int, lines: list[tuple[int, int]]) -> Axis:
    """Even parts of the picture, unless its lines show that it has a margin."""
    middle, pitch = length / 2, length / count
    bounds = [(start + stop) / 2 for start, stop in lines if count == 1 or 0.2 < start / length < 0.8]
    if len(bounds) >= 2:
        first, last = bounds[0], bounds[-1]
        astray = max(abs(first - middle + pitch / 2), abs(last - middle - pitch / 2))
        if 0.01 < astray / pitch < 0.25:
            middle, pitch = (first + last) / 2, last - first
    return Axis(middle, pitch, pitch)


def _whitened(image: Image.Image) -> Image.Image:
    """Scales a pale background to white."""
    sample = np.asarray(image.resize((16, 16), Image.Resampling.NEAREST)).reshape(-1, 3)
    paper = np.sort(sample, axis=0)[len(sample) * 2 // 3].tolist()
    if not _PALE <= min(paper) < 252:
        return image
    return image.point([min(round(level * 255 / white), 255) for white in paper for level in range(256)])


def sheet(image: Image.Image, count: int) -> Sheet:
    """Prepare an RGB picture that is `count` cells wide: 3 for a matrix, 1 for an option."""
    what = "the matrix" if count == 3 else "an option"
    if min(image.size) < SMALLEST_CELL * count:
        raise Unreadable(f"{what} is under {SMALLEST_CELL * count} pixels across")
    if max(image.size) > 1.2 * min(image.size):
        raise Unreadable(f"{what} is not square")
    if (factor := min(image.size) / (CELL * count)) > 1.5:
        size = (round(image.width / factor), round(image.height / factor))
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=1)
    ink = 255 - np.asarray(_whitened(image))
    red, green, blue = cv2.split(ink)
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    strong = most >= _FAINT
    share = np.count_nonzero(strong) / strong.size
    if share == 0:
        raise Unreadable(f"{what} is blank")
    if share > 0.7:
        raise Unreadable(f"{what} is not drawn on white")
    keep = (strong | (most - least >= _GREY)).view(np.uint8)
    columns, rows = _lines(strong.mean(axis=0, dtype=np.float32)), _lines(strong.mean(axis=1, dtype=np.float32))
    for lines, view in ((columns, keep.T), (rows, keep)):
        for start, stop in lines:
            view[max(start - 1, 0) : stop + 1] = 0
    steps = tuple((across, down) for down, across in product((-1, 0, 1), repeat=2))[:8] if count == 3 else ((0, 0),)
    clean = np.asarray(cv2.merge([channel * keep for channel in (red, green, blue)]), dtype=np.uint8)
    return Sheet(clean, _axis(image.width, count, columns), _axis(image.height, count, rows), steps)
