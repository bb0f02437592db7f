"""`vcog ask`"""

import re
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.cli.arguments import Arguments
from vcog_train.config import Eval, load_recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.protocols import DESCRIBED, as_shown
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.opening import ChatResponder, open_responder, resolve_responder
from vcog_train.files import digest_of
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle

# A reply is text: it must not drive the terminal, or fail to be printed.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def run(arguments: Arguments) -> None:
    recipe = load_recipe(arguments.recipe_name, arguments.without("recipe"))
    arguments.expect(least=3, most=len(arguments.words), required=["model"])
    for key in ("split", "checkpoints", "examples", "rotations", *["inputs"] * (recipe.eval.inputs in DESCRIBED)):
        if getattr(recipe.eval, key) != getattr(Eval(), key):
            raise UserError(f"eval.{key}={getattr(recipe.eval, key)} needs a source of puzzles: use `vcog eval`")
    matrix, *options = pictures = [Picture.from_file(Path(word).expanduser()) for word in arguments.words]
    name = digest_of([picture.digest for picture in pictures])  # also finds a bad image before any model is loaded
    # The key is not known. No responder reads it, and neither does anything below.
    sample = Sample(Puzzle(name[:8], "custom", "", matrix, tuple(options), key=0), tuple(range(len(options))))
    (sample,) = as_shown(sample, recipe.eval)
    responder = open_responder(recipe, resolve_responder(recipe))
    (reply,) = responder.answer([sample], ReplyCache(None))
    if reply.error:
        raise UserError(f"{recipe.model} did not answer: {reply.error}")
    prediction = Prediction.of(sample, reply)
    files = dict(zip(sample.letters, arguments.words[1:], strict=True))
    print(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], reply.text), end="\n\n")
    if prediction.predicted:
        print(f"Answer: {prediction.predicted} ({files[prediction.predicted]})")
        return
    print(f"No answer: the reply is {prediction.status}.")
    if isinstance(responder, ChatResponder) and responder.scores_letters:
        (letter,) = responder.likeliest([sample], ReplyCache(None))
        print(f"By option-letter likelihood: {letter} ({files[letter]})")
