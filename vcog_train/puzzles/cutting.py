"""Finds the cells of a matrix and cuts them out.

A model card prints this file from its imports on, so it uses nothing but NumPy and Pillow.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageOps

FAINT, CLEAR, STRONG = 16, 48, 80  # the least distances from the paper's colour: of a guide, a line and an element
SEARCHED, LARGEST = 512, 1024  # pixels across: of the copy in which cells are looked for, and of a cell


class Axis(NamedTuple):
    """Where the cells lie along one side of a picture, in its pixels."""

    start: float
    pitch: float  # from one cell to the next
    extent: float  # of one cell: less than the pitch if there are gutters
    line: float = 0  # how far a grid line reaches into a cell

    def span(self, step: int) -> tuple[int, int]:
        first = round(self.start + step * self.pitch)
        return first, first + round(self.extent)


def ink_of(matrix: Image.Image) -> np.ndarray:
    """[height, width]: how far each pixel is from the commonest colour."""
    pixels = np.asarray(matrix.resize((32, 32), Image.Resampling.NEAREST)).reshape(-1, 3)
    colours, counts = np.unique(pixels, axis=0, return_counts=True)
    paper = Image.new("RGB", matrix.size, tuple(colours[counts.argmax()].tolist()))
    return np.maximum.reduce([np.asarray(band) for band in ImageChops.difference(matrix, paper).split()])


def by_lines(marked: np.ndarray, side: int, option: int) -> Axis | None:
    """Along the width, if grid lines, frames or coloured gutters divide it."""
    columns, rows = np.flatnonzero(marked.any(0)), np.flatnonzero(marked.any(1))
    if not len(columns):
        return None
    low, high, width = columns[0], columns[-1] + 1, marked.shape[1]
    is_line = marked[rows[0] : rows[-1] + 1].mean(0) > 0.9
    pitch = (high - low) / side
    runs = np.flatnonzero(np.diff(is_line, prepend=False, append=False)).reshape(-1, 2)
    near = [[run for run in runs if abs(run.mean() - low - step * pitch) < 0.09 * pitch] for step in range(side)]
    if not all(near[1:]):
        return None
    first, (begin, end) = near[0][-1][1] if near[0] else low, (near[1][0][0], near[1][-1][1])
    if begin - first < 0.7 * pitch:
        return None
    if len(near[1]) > 1 and end - first == option:  # each cell has a frame of its own, as each option has
        return Axis(first - (end - begin) / 2, option, option)
    if end - begin > 0.06 * pitch or begin - first == option:  # between the cells, and not drawn over their edges
        return Axis(first, end - first, begin - first)
    if high - low > 0.99 * width:
        low, pitch = 0, width / side
    return Axis(low, pitch, pitch, max((end - begin) / 2 + pitch / 100, first - low))


def by_repeats(ink: np.ndarray, side: int, option: tuple[int, int]) -> tuple[Axis, Axis] | None:
    """With no lines, the pitch is the shift under which the picture best matches itself. Margins must be even."""
    height, width = ink.shape
    stride = max(1, max(ink.shape) // SEARCHED)
    marked, strong = ink[::stride, ::stride] >= FAINT, ink >= STRONG
    used = strong.max(0), strong.max(1)
    views = [(np.ascontiguousarray(view), view.sum(1)) for view in (marked.T, marked)]

    def centred(length: int, pitch: float, extent: float) -> Axis:
        extent = min(extent, length - (side - 1) * pitch)
        return Axis((length - (side - 1) * pitch - extent) / 2, pitch, extent)

    def is_clear(axis: Axis, inked: np.ndarray) -> bool:
        inside = np.zeros(len(inked), bool)
        for first, last in map(axis.span, range(side)):
            inside[max(first, 0) : last] = True
            if first > 0 and inked[first - 1] and inked[first]:
                return False
        return 0.75 * axis.pitch <= axis.extent <= axis.pitch and not inked[~inside].any()

    def match(axes: tuple[Axis, Axis]) -> int:
        shifts = product(zip(views, axes, strict=True), range(1, side))
        shifted = [(view, max(1, round(step * axis.pitch / stride))) for (view, axis), step in shifts]
        # Elements of different sizes overlap little, but a row or column of them has the same outline as the next.
        return sum(
            int(np.count_nonzero(view[shift:] & view[:-shift]) + np.minimum(sums[shift:], sums[:-shift]).sum())
            for (view, sums), shift in shifted
        )

    def best(candidates: list[tuple[Axis, Axis]]) -> tuple[Axis, Axis] | None:
        return max((axes for axes in candidates if all(map(is_clear, axes, used))), key=match, default=None)

    def spaced(gaps: int) -> list[Axis]:
        """Cells of the options' size, with the rest of the picture shared by so many gutters and margins."""
        return [
            centred(length, cell + (length - side * cell) / gaps if gaps else cell, cell)
            for length, cell in zip((width, height), option, strict=True)
        ]

    even = Axis(0, width / side, width / side), Axis(0, height / side, height / side)
    aspect = option[1] / option[0]
    most = min(width, height / aspect) / side
    pitches = np.arange(round(0.72 * most), 1.08 * most, stride / 2)
    free = [(centred(width, pitch, pitch), centred(height, pitch * aspect, pitch * aspect)) for pitch in pitches]
    sized = [(x, y) for x, y in map(spaced, (0, side - 1, side + 1)) if 0.72 * most < x.pitch < 1.08 * most]
    # Elements that move or grow blur the match, so a less usual reading must be clearly better.
    readings = [(best([even]), 1.0), (best(sized), 0.99), (best(free), 0.93)]
    found = [(weight * match(axes), axes) for axes, weight in readings if axes]
    return max(found, key=lambda reading: reading[0])[1] if found else None


def locate(ink: np.ndarray, side: int, option: tuple[int, int]) -> tuple[Axis, Axis] | None:
    """Across and down. None if every way of cutting would go through an element."""

    def lined(least: int) -> tuple[Axis, Axis] | None:
        marked = ink >= least
        x, y = by_lines(marked, side, option[0]), by_lines(marked.T, side, option[1])
        return (x, y) if x and y else None

    # Faint lines come last, since they may be guides within the cells.
    return lined(CLEAR) or by_repeats(ink, side, option) or lined(FAINT)


def cut(matrix: Image.Image, options: list[Image.Image], side: int = 3, known: Axis | None = None) -> list[Image.Image]:
    """The shown cells in reading order and then the options, all of one size."""
    sizes = [option.size for option in options] or [(matrix.width // side, matrix.height // side)]
    width, height = max(size[0] for size in sizes), max(size[1] for size in sizes)
    axes = (known, known) if known else locate(ink_of(matrix), side, (width, height))
    if axes is None:
        raise ValueError(f"it does not divide into {side}x{side} cells without a cut through an element")
    x, y = axes
    cells = []
    for row, column in list(product(range(side), repeat=2))[:-1]:
        (left, right), (top, bottom) = x.span(column), y.span(row)
        border = int(np.ceil(max(x.line, y.line)))
        inner = matrix.crop((left + border, top + border, right - border, bottom - border))
        cells.append(ImageOps.expand(inner, border, "white"))
    # Options that are larger than a cell by the very share that the matrix's margin takes have that margin too.
    if x.extent < 0.98 * width and abs(side * width / matrix.width - 1) < 0.015:
        trimmed = [on_canvas(option, cells[0].size) for option in options]
        if all(strong_ink(new) >= 0.99 * strong_ink(old) for new, old in zip(trimmed, options, strict=True)):
            options = trimmed
    return of_one_size(cells, options)


def strong_ink(image: Image.Image) -> int:
    return int(np.count_nonzero(ink_of(image) >= STRONG))


def on_canvas(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    canvas = Image.new("RGB", size, "white")
    canvas.paste(image, (-((image.width - size[0]) // 2), -((image.height - size[1]) // 2)))
    return canvas


def of_one_size(cells: list[Image.Image], options: list[Image.Image]) -> list[Image.Image]:
    """That of the options. Within each group the scale stays the same, since an element's size can be the rule."""
    groups = [group for group in (cells, options) if group]
    sizes = [(max(image.width for image in group), max(image.height for image in group)) for group in groups]
    scale = min(1, LARGEST / max(sizes[-1]))
    final = max(1, round(sizes[-1][0] * scale)), max(1, round(sizes[-1][1] * scale))
    canvases = (on_canvas(image, size) for group, size in zip(groups, sizes, strict=True) for image in group)
    return [ImageOps.pad(canvas, final, color="white") for canvas in canvases]
