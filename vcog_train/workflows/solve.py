"""The symbolic solver and the checker of reasoning, for one puzzle."""

from collections.abc import Sequence

from vcog_train.chat import read_thought
from vcog_train.errors import UserError
from vcog_train.puzzles.images import ImageLike, Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic import check as checker
from vcog_train.symbolic import solve as solver
from vcog_train.symbolic.scenes import Symbols


def solve(matrix: Puzzle | ImageLike, options: Sequence[ImageLike] = ()) -> solver.Solution:
    """Solve a MaRs-style puzzle from its pixels. `choice` is an option's index, or None with the `reason`.

    >>> import vcog_train as vcog
    >>> (puzzle,) = vcog.generate(count=1)
    >>> vcog.solve(puzzle).choice == vcog.solve(puzzle.matrix, puzzle.options).choice == puzzle.key
    True
    """
    if isinstance(matrix, Puzzle) and options:
        raise UserError("a puzzle brings its own options: give a puzzle, or a matrix and options")
    if isinstance(matrix, Puzzle):
        return solver.solve_puzzle(matrix)
    return solver.solve(Picture.of(matrix).load(), [Picture.of(option).load() for option in options])


def check(reply: str, puzzle: Puzzle, order: Sequence[int] | None = None) -> checker.Check:
    """Which claims of a reply's reasoning are true of the puzzle. `order` is a prediction's; by default, its own.

    >>> import vcog_train as vcog
    >>> (puzzle,) = vcog.generate(count=1)
    >>> prediction = vcog.evaluate("solver", [puzzle]).predictions[0]
    >>> vcog.check(prediction.reply, puzzle, prediction.order).score
    1.0
    """
    own = range(len(puzzle.options))
    if order is not None and sorted(order) != list(own):
        raise UserError(f"order must list each of the {len(own)} options once, counted from 0, and is {order}")
    if puzzle.scenes:
        symbols = Symbols.from_json(puzzle.scenes)
    else:
        solution = solve(puzzle)
        if solution.symbols is None:
            raise UserError(
                f"the scenes of {puzzle.id} are not known, and the solver cannot read them: {solution.reason}"
            )
        symbols = solution.symbols
    return checker.check(read_thought(reply) or reply, symbols, order or own)
