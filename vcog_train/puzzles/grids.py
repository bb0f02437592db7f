"""Puts separate cells together as one matrix."""

from collections.abc import Sequence
from functools import partial

from PIL import Image

from vcog_train.errors import UserError
from vcog_train.puzzles.images import MAX_PIXELS, Picture

SIDES = {3: 2, 8: 3}  # of a matrix, by the number of cells that it shows


def assemble(cells: Sequence[Picture]) -> Picture:
    """The matrix of cells that are in reading order, with the last place blank. They are decoded when it is."""
    if len(cells) not in SIDES:
        raise UserError(
            f"there are {len(cells)} cells: give those that are shown, which are 8 for a 3x3 matrix and 3 for a 2x2"
        )
    return Picture("matrix", partial(_assembled, tuple(cells)))


def _assembled(cells: tuple[Picture, ...]) -> Image.Image:
    """No line is drawn and no pixel is resampled, so cells that were cut from a matrix give that matrix again."""
    images, side = [cell.load() for cell in cells], SIDES[len(cells)]
    width, height = max(image.width for image in images), max(image.height for image in images)
    if width * height * side**2 > MAX_PIXELS:
        raise UserError(
            f"{cells[0].name} and the other cells would make a matrix of more than {MAX_PIXELS:,} pixels, "
            "the limit for an image: scale them down"
        )
    matrix = Image.new("RGB", (side * width, side * height), "white")
    for place, image in enumerate(images):
        row, column = divmod(place, side)
        matrix.paste(image, (column * width + (width - image.width) // 2, row * height + (height - image.height) // 2))
    return matrix
