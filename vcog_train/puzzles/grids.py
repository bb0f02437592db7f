"""The grid of a matrix: putting separate cells together, and telling 2x2 from 3x3 in a picture."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from PIL import Image

from vcog_train.errors import UserError
from vcog_train.puzzles.cutting import CLEAR, SEARCHED, ink_of, locate, on_canvas
from vcog_train.puzzles.images import Picture, reduction

SIDES = {3: 2, 8: 3}  # of a matrix, by the number of cells that it shows


def assemble(cells: Sequence[Picture]) -> Picture:
    """The matrix of cells that are in reading order, with the last place blank. They are decoded when it is."""
    if len(cells) not in SIDES:
        raise UserError(
            f"there are {len(cells)} cells: give those that are shown, which are 8 for a 3x3 matrix and 3 for a 2x2"
        )
    return Picture("matrix", partial(_assembled, tuple(cells)))


def _assembled(cells: tuple[Picture, ...]) -> Image.Image:
    """No line is drawn, so cells that were cut from a matrix give that matrix again."""
    images, side = [cell.load() for cell in cells], SIDES[len(cells)]
    factor = reduction(side**2 * max(image.width for image in images) * max(image.height for image in images))
    images = [image.reduce(factor) for image in images]
    width, height = max(image.width for image in images), max(image.height for image in images)
    matrix = Image.new("RGB", (side * width, side * height), "white")
    for place, image in enumerate(images):
        row, column = divmod(place, side)
        matrix.paste(on_canvas(image, (width, height)), (column * width, row * height))
    return matrix


def cells_of(assembled: Image.Image, side: int) -> list[Image.Image]:
    """Undoes `assemble`."""
    width, height = assembled.width // side, assembled.height // side
    corners = [(column * width, row * height) for row, column in product(range(side), repeat=2)]
    return [assembled.crop((left, top, left + width, top + height)) for left, top in corners[:-1]]


def taken_apart(assembled: Picture, count: int) -> tuple[Picture, ...]:
    """The cells as parts of the matrix, so that they need not be stored as well."""
    return tuple(Picture(f"cell {place + 1}", partial(_cell, assembled, SIDES[count], place)) for place in range(count))


def _cell(assembled: Picture, side: int, place: int) -> Image.Image:
    return cells_of(assembled.load(), side)[place]


def recognised_side(matrix: Picture, option: tuple[int, int]) -> int | None:
    """2 or 3, if the picture divides in just that way into cells that show something. `option` is an option's size."""
    image = matrix.load()
    factor = max(1, max(image.size) // (2 * SEARCHED))
    ink = ink_of(image.reduce(factor))
    size = max(1, option[0] // factor), max(1, option[1] // factor)
    filled = {side: _filled(ink, side, size) for side in SIDES.values()}
    # Some rules leave a cell or two of a 3x3 matrix empty.
    open_ended = [side for side, cells in filled.items() if cells and not cells[-1] and sum(cells) >= 3 * (side - 1)]
    if len(open_ended) > 1:  # small elements leave room for either cut, but an option has the size of a cell
        return 3 if 2.9 < image.width / option[0] < 3.5 else None
    if open_ended:
        return open_ended[0]
    # The missing cell may hold a question mark, but so may the last quarter of a larger matrix.
    full = [side for side, cells in filled.items() if cells and all(cells)]
    return full[0] if len(full) == 1 and sum(_filled(ink, 4, None)) < 15 else None


def _filled(ink: np.ndarray, side: int, option: tuple[int, int] | None) -> list[bool]:
    """Whether each cell shows anything, or nothing if the picture does not divide so."""
    axes = locate(ink, side, option or (ink.shape[1] // side, ink.shape[0] // side))
    if axes is None:
        return []
    filled = []
    for row, column in product(range(side), repeat=2):
        (left, right), (top, bottom) = axes[0].span(column), axes[1].span(row)
        edge = round(0.06 * (right - left))  # where lines and frames lie
        filled.append(bool((ink[top + edge : bottom - edge, left + edge : right - edge] >= CLEAR).any()))
    return filled
