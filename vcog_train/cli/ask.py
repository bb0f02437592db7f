"""`vcog ask`"""

import re

from vcog_train.cli.arguments import Arguments
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.workflows.ask import ask

# A reply is text: it must not drive the terminal, or fail to be printed.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def run(arguments: Arguments) -> None:
    arguments.expect(least=3, most=len(arguments.words), required=["model"])
    matrix, *options = arguments.words
    settings = arguments.without("model", "recipe")
    answer = ask(arguments.settings["model"], matrix, options, settings, recipe=arguments.recipe_name)
    files = dict(zip(LETTERS, options, strict=False))
    print(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], answer.reply), end="\n\n")
    if answer.letter:
        print(f"Answer: {answer.letter} ({files[answer.letter]})")
    else:
        print(f"No answer: the reply is {answer.status}.")
    if answer.likeliest:
        print(f"By option-letter likelihood: {answer.likeliest} ({files[answer.likeliest]})")
