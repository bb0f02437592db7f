"""One puzzle, whose key is not known, put to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vcog_train.chat import Sample
from vcog_train.config import Eval, Overrides, Recipe, flatten
from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import Prediction, Status
from vcog_train.evaluation.protocols import DESCRIBED, as_shown
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.function import ReplyFunction
from vcog_train.evaluation.responders.opening import (
    check_settings,
    model_name,
    open_responder,
    public_name,
    resolve_responder,
)
from vcog_train.files import StrPath, digest_of
from vcog_train.puzzles.images import ImageLike
from vcog_train.puzzles.options import Text
from vcog_train.puzzles.puzzle import LETTERS, Puzzle
from vcog_train.workflows.settings import recipe_for

_OF_A_SOURCE = ("split", "checkpoints", "examples", "rotations")


@dataclass(frozen=True)
class Answer:
    letter: str | None  # None if the reply gives no one answer
    status: Status
    reply: str = field(repr=False)
    reasoning: str | None = field(repr=False)  # a thought that a server returned apart from the reply
    likeliest: str | None = field(repr=False)  # without an answer, a base model's letter of the highest probability

    @property
    def choice(self) -> int | None:
        """The index of the option."""
        return LETTERS.index(self.letter) if self.letter else None


def ask(
    model: StrPath | ReplyFunction,
    matrix: Puzzle | ImageLike | Sequence[ImageLike],
    options: Sequence[ImageLike | Text] | int | None = None,
    settings: Overrides | None = None,
    *,
    question: str | None = None,
    grid: int | None = None,
    recipe: Recipe | StrPath | None = None,
) -> Answer:
    """Ask a model, as `evaluate` takes one, about a matrix. Images are paths or PIL images; options keep their order.

    Give a `Puzzle`, or its parts as to `Puzzle.of`: it may be separate cells, have text options or be a composite.

    >>> import vcog_train as vcog
    >>> (puzzle,) = vcog.generate(count=1)
    >>> vcog.ask("solver", puzzle.matrix, puzzle.options).choice == puzzle.key
    True
    """
    chosen = _recipe(recipe or "vcog", dict(flatten(settings or {})) | {"model": model_name(model)})
    if isinstance(matrix, Puzzle):
        if (options, question, grid) != (None, None, None):
            raise UserError("a puzzle brings its own options, question and grid: give a puzzle, or its parts")
        puzzle = matrix
    elif options is None:
        raise UserError("give the matrix's options, or their number if they are in the picture")
    else:
        # The key is not known. No responder reads it, and neither does anything below.
        puzzle = Puzzle.of(matrix, options, key=0, question=question, grid=grid)
        puzzle = replace(puzzle, id=digest_of([picture.digest for picture in puzzle.pictures])[:8])
    (sample,) = as_shown(Sample(puzzle, tuple(range(len(puzzle.options)))), chosen.eval)
    responder = open_responder(chosen, resolve_responder(chosen), model if callable(model) else None)
    reply_cache = ReplyCache(None, quiet=True)
    (reply,) = responder.answer([sample], reply_cache)
    if reply.error:
        raise UserError(f"{public_name(chosen.model)} did not answer: {reply.error}")
    prediction = Prediction.of(sample, reply)
    likeliest = None if prediction.predicted else responder.likeliest([sample], reply_cache)[0]
    return Answer(prediction.predicted, prediction.status, reply.text, reply.reasoning, likeliest)


def _recipe(recipe: Recipe | StrPath, typed: Overrides) -> Recipe:
    of_a_source = [f"eval.{name}" for name in _OF_A_SOURCE]
    chosen = recipe_for("ask", recipe, {key: value for key, value in typed.items() if key not in of_a_source})
    needing = [key for key in of_a_source if key in typed]
    needing += [f"eval.{name}" for name in _OF_A_SOURCE if getattr(chosen.eval, name) != getattr(Eval(), name)]
    if chosen.eval.inputs in DESCRIBED:
        needing.append(f"eval.inputs={chosen.eval.inputs}")
    if needing:
        raise UserError(f"{needing[0]} needs a source of puzzles: use `vcog eval`")
    check_settings(chosen, typed)
    return chosen
