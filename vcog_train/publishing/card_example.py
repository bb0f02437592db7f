"""The words and files of a model card's example, from the very chat that training made for such a puzzle."""

import inspect
from dataclasses import dataclass

from PIL import Image

from vcog_train.chat import Prompt, Sample, chat_for
from vcog_train.puzzles import cutting
from vcog_train.puzzles.grids import assemble
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import LETTERS, Option, Text, drawn
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle
from vcog_train.runs.shown import Shown

_LEAST_LABELS = 8  # so that a reader can add files for more options


@dataclass(frozen=True)
class Example:
    files: list[str]
    system: str
    labels: list[str]  # the words before each image
    ending: str
    cutting: str | None  # the code that cuts a matrix into cells

    @classmethod
    def of(cls, shown: Shown, prompt: Prompt) -> "Example":
        puzzle = _stand_in(shown)
        parts = chat_for(Sample(puzzle, tuple(range(len(puzzle.options)))), prompt).messages[-1]["content"]
        words = [""]
        for part in parts:
            if part["type"] == "image":
                words.append("")
            else:
                words[-1] += part["text"]
        options = [f"{letter}.png" for letter in LETTERS[: shown.option_count]] if shown.options == "images" else []
        source = inspect.getsource(cutting)
        return cls(
            files=["matrix.png" if options or shown.has_cells else "puzzle.png", *options],
            system=prompt.system_for(puzzle),
            labels=words[:-1],
            ending=words[-1],
            cutting=source[source.index("from itertools") :] if prompt.matrix == "cells" else None,
        )


def _stand_in(shown: Shown) -> Puzzle:
    blank = Picture.from_image("blank", Image.new("RGB", (96, 96), "white"))
    options: tuple[Option, ...] = drawn(shown.option_count)
    if shown.options == "images":
        options = (blank,) * max(shown.option_count, _LEAST_LABELS)
    elif shown.options == "texts":
        options = tuple(Text(f"the text of option {letter}") for letter in LETTERS[: shown.option_count])
    cells = (blank,) * (shown.side**2 - 1) if shown.has_cells and shown.side else None
    question = (shown.question or "The puzzle's own question") if shown.has_question else None
    matrix = assemble(cells) if cells else blank
    return Puzzle("example", CUSTOM, "", matrix, options, 0, cells=cells, grid=shown.side, question=question)
