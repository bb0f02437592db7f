"""`vcog ask`"""

import re

from vcog_train.cli.arguments import Arguments
from vcog_train.errors import UserError
from vcog_train.puzzles.options import LETTERS, Text
from vcog_train.workflows.ask import ask

# A reply is text: it must not drive the terminal, or fail to be printed.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_OF_THE_PUZZLE = ("cells", "question", "data.grid", "data.option_count", *LETTERS)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=len(arguments.words), required=["model"])
    words, given = arguments.words, arguments.settings
    cells = _number(arguments, "cells")
    if cells and len(words) < cells:
        raise UserError(f"cells={cells} needs that many files before the options, and there are {len(words)}")
    options = _options(arguments, words[cells or 1 :])
    answer = ask(
        given["model"],
        words[:cells] if cells else words[0],
        options,
        arguments.without("model", "recipe", *_OF_THE_PUZZLE),
        question=given.get("question"),
        grid=None if given.get("data.grid") == "auto" else _number(arguments, "data.grid"),
        recipe=arguments.recipe_name,
    )
    names = [] if isinstance(options, int) else [each.text if isinstance(each, Text) else each for each in options]
    named = {letter: f"{letter} ({name})" for letter, name in zip(LETTERS, names, strict=False)}
    print(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], answer.reply), end="\n\n")
    if answer.letter:
        print(f"Answer: {named.get(answer.letter, answer.letter)}")
    else:
        print(f"No answer: the reply is {answer.status}.")
    if answer.likeliest:
        print(f"By option-letter likelihood: {named.get(answer.likeliest, answer.likeliest)}")


def _number(arguments: Arguments, key: str) -> int | None:
    value = arguments.settings.get(key)
    if value is not None and not value.isdecimal():
        raise UserError(f"{key}={value} is not valid: give a whole number")
    return int(value) if value else None


def _options(arguments: Arguments, files: list[str]) -> list[str] | list[Text] | int:
    count = _number(arguments, "data.option_count")
    letters = "".join(letter for letter in LETTERS if letter in arguments.settings)
    if sum(map(bool, (files, letters, count))) != 1:
        raise UserError(
            "give the options in one way: as files after the matrix, as texts (A=TEXT B=TEXT ...), or, if they are "
            f"in the picture, as data.option_count=N. Usage: {arguments.usage}"
        )
    if not LETTERS.startswith(letters):
        raise UserError(f"the options are {', '.join(letters)}: letter them from A, and leave none out")
    return count or files or [Text(arguments.settings[letter]) for letter in letters]
