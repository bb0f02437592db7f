"""The puzzle record that every stage passes on."""

from dataclasses import dataclass
from typing import Any

from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.images import Picture

LETTERS = "ABCDEFGHIJKLMNOP"
MAX_OPTIONS = len(LETTERS)


@dataclass(frozen=True)
class Reasoning:
    """Reasoning that holds under any order of the options.

    It is rendered as `opening`, one line `<letter>: <verdict>` per option in the order shown, then `closing`.
    Any part may refer to option i (counted from 0 in the puzzle's own order) as `[[i]]`, which becomes its letter.
    """

    opening: str
    verdicts: tuple[str, ...]  # one per option in the puzzle's own order, or none at all
    closing: str = ""


@dataclass(frozen=True)
class Puzzle:
    id: str
    benchmark: str  # mars, raven, generated or custom
    template: str  # unique across benchmarks
    matrix: Picture
    options: tuple[Picture, ...]
    key: int  # index into options
    level: int | None = None
    layout: str | None = None  # for RAVEN, the configuration
    distractors: str | None = None
    descriptions: tuple[str, ...] | None = None  # one per option
    reasoning: Reasoning | None = None
    scenes: dict[str, Any] | None = None  # a symbolic.scenes.Symbols as JSON, where the true scenes are known
    split: str | None = None  # the split that its source states, if any: train, validation, test, ood or raven
    sketch: bytes | None = None  # of its matrix, once it has been recognised

    def __post_init__(self) -> None:
        if not 2 <= len(self.options) <= MAX_OPTIONS:
            raise UserError(f"puzzle {self.id} has {len(self.options)} options: it needs from 2 to {MAX_OPTIONS}")

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (self.matrix, *self.options)

    @property
    def content(self) -> str:
        """Names the pixels and the key, whatever the puzzle and its files are called."""
        options = sorted(option.digest for option in self.options)
        return digest_of([self.matrix.digest, options, self.options[self.key].digest])
