"""The forms of an option: an image of its own, a text, or a labelled part of the puzzle's one picture."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.images import Picture

LETTERS = "ABCDEFGHIJKLMNOP"
MAX_OPTIONS = len(LETTERS)

_LABEL = re.compile(r"(?:option\s+)?[(\[]?([a-z])[)\].:]?", re.IGNORECASE)


@dataclass(frozen=True)
class Text:
    """An option that is given in words."""

    text: str

    @property
    def name(self) -> str:
        return self.text

    @property
    def digest(self) -> str:
        return f"text-{digest_of(self.text)}"


@dataclass(frozen=True)
class Drawn:
    """An option of a composite. It is in the picture, under its letter."""

    name: str

    @property
    def digest(self) -> str:
        return f"drawn-{self.name}"


Option = Picture | Text | Drawn


def drawn(count: int) -> tuple[Drawn, ...]:
    if not 2 <= count <= MAX_OPTIONS:
        raise UserError(f"a composite cannot have {count} options: it needs from 2 to {MAX_OPTIONS}")
    return tuple(map(Drawn, LETTERS[:count]))


def text_options(texts: Sequence[str]) -> tuple[Text, ...] | tuple[Drawn, ...]:
    """Texts that only repeat their letters, as in many benchmarks' tables, are the labels of a composite."""
    labels = [_LABEL.fullmatch(text.strip()) for text in texts]
    if [label and label[1].upper() for label in labels] == list(LETTERS[: len(texts)]):
        return drawn(len(texts))
    return tuple(map(Text, texts))
