"""Solves a MaRs-style puzzle from its pixels alone, or says why it will not."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from PIL import Image

from vcog_train.puzzles.images import on_white
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.perception.cells import Unreadable
from vcog_train.symbolic.perception.infer import infer_rules
from vcog_train.symbolic.perception.matching import Bank
from vcog_train.symbolic.perception.perceive import Reading, read_matrix, read_options, scenes
from vcog_train.symbolic.scenes import Symbols

# Tried in turn. Compression washes out thin strokes, which needs the second; a palette of near colours needs the third.
_COLOUR_TOLERANCES = (58, 80, 35)


@dataclass(frozen=True)
class Solution:
    choice: int | None  # an index into the options; None if the solver abstains
    symbols: Symbols | None  # present whenever the puzzle was read, even if not exactly one option fits
    reason: str = ""  # why it abstained


@dataclass(frozen=True, order=True)
class _Pixels:
    """An image that is hashed and ordered by its content."""

    content: tuple[tuple[int, int], bytes]
    image: Image.Image = field(compare=False)

    @classmethod
    def of(cls, image: Image.Image) -> "_Pixels":
        image = on_white(image)
        return cls((image.size, image.tobytes()), image)


@lru_cache(maxsize=2)  # MaRs-IB shows each matrix with two sets of options
def _read_matrix(matrix: _Pixels) -> dict[Bank, Reading]:
    return read_matrix(matrix.image)


def _choose(matrix: Reading, options: Reading, order: list[int], tolerance: float) -> Solution:
    """`order` gives the caller's index for each option that was read."""
    layout = matrix.bank.layout
    try:
        found = scenes(matrix, options, tolerance)
        rules = infer_rules(layout, found[:8])
    except Unreadable as problem:
        return Solution(None, None, str(problem))
    symbols = Symbols(layout, rules, tuple(found[8 + order.index(index)] for index in range(len(order))))
    fitting = symbols.fitting
    if len(fitting) != 1:
        return Solution(None, symbols, f"{len(fitting)} options fit the rules, not one")
    return Solution(fitting[0], symbols)


def solve(matrix: Image.Image, options: Sequence[Image.Image]) -> Solution:
    if not options:
        return Solution(None, None, "there are no options")
    # Reading the options in an order of their own keeps even rounding independent of the order they came in.
    pixels = [_Pixels.of(option) for option in options]
    order = sorted(range(len(options)), key=pixels.__getitem__)
    try:
        readings = _read_matrix(_Pixels.of(matrix))
        candidates = read_options([pixels[index].image for index in order], list(readings))
    except Unreadable as problem:
        return Solution(None, None, str(problem))
    attempts = (_choose(readings[candidates.bank], candidates, order, tolerance) for tolerance in _COLOUR_TOLERANCES)
    first = next(attempts)
    return next((each for each in chain([first], attempts) if each.choice is not None), first)


def solve_puzzle(puzzle: Puzzle) -> Solution:
    if not puzzle.has_option_images:
        return Solution(None, None, "it needs an image for each option")
    if puzzle.grid == 2 or (puzzle.cells and puzzle.side == 2):
        return Solution(None, None, "the matrix is 2x2")
    return solve(puzzle.matrix.load(), [option.load() for option in puzzle.option_pictures])
