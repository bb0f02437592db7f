"""What a model is told about a puzzle of each kind."""

import re
from collections.abc import Sequence

from vcog_train.puzzles.puzzle import Puzzle

_OPENING = "You solve matrix reasoning puzzles."
# The order of the images is also given in words, because some servers move all images ahead of the text.
_IMAGES = "Each later image is one option, in the order A, B, C and so on."
IN_WORDS = "Each option is described in words, in the order A, B, C and so on."
_CONTROL_TOKEN = re.compile(
    r"<(?=[|\uff5c][^<>\s]+>|/?(?:image|img|video|audio|s|pad|unk|bos|eos|\w+[_-][\w-]+)>)|\[(?=/?(?:INST|IMG\w*)\])"
)


def as_text(words: str) -> str:
    """With a space in whatever is spelt like a control token, so that no model, server or trainer reads it as one."""
    return _CONTROL_TOKEN.sub(r"\g<0> ", words)


def _matrix(side: int | None) -> str:
    return f"a {side}x{side} matrix whose last cell is missing" if side else "a matrix with one cell missing"


def matrix_task(side: int | None, in_cells: bool = False, is_alone: bool = True) -> str:
    """`is_alone` if no images of options follow."""
    if in_cells and side:
        images = f"The {'' if is_alone else 'first '}{side**2 - 1} images"
        return f"{_OPENING} {images} are the cells, in reading order, of {_matrix(side)}."
    return f"{_OPENING} The {'' if is_alone else 'first '}image is {_matrix(side)}."


def task(side: int | None, in_cells: bool = False, options: str = _IMAGES) -> str:
    return f"{matrix_task(side, in_cells, options == IN_WORDS)} {options} Exactly one option completes the matrix."


def task_of(puzzle: Puzzle, in_cells: bool) -> str:
    if puzzle.has_option_images:
        return task(puzzle.side, in_cells)
    if puzzle.option_pictures:
        return task(puzzle.side, in_cells, "Each option follows its letter, as an image or in words.")
    if puzzle.cells or in_cells:
        return task(puzzle.side, in_cells, IN_WORDS)
    # Such a picture may be of any puzzle, unless its grid is stated, and texts may name options that it shows.
    shown = _matrix(puzzle.side) if puzzle.side else "a puzzle"
    if puzzle.is_composite:
        return f"{_OPENING} The image shows {shown}, together with its labelled options. Exactly one option is right."
    return f"{_OPENING} The image shows {shown}. Its options are listed after it. Exactly one option is right."


def why_fixed(puzzle: Puzzle) -> str:
    """For messages about what cannot be done with a puzzle that `keeps_order`."""
    if puzzle.is_composite:
        return "it is a composite, with its options in the picture"
    return "its reasoning names options by their letters" if puzzle.has_option_images else "it has text options"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
