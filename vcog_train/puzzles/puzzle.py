"""The puzzle, as every stage passes it on."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, SupportsIndex

from typing_extensions import TypedDict  # pydantic cannot check that of `typing` before Python 3.12

from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.images import ImageLike, Picture, check_size

LETTERS = "ABCDEFGHIJKLMNOP"
MAX_OPTIONS = len(LETTERS)
CUSTOM = "custom"  # the benchmark of a user's own puzzles


@dataclass(frozen=True)
class Reasoning:
    """Reasoning that holds under any order of the options.

    It is rendered as `opening`, one line `<letter>: <verdict>` per option in the order shown, then `closing`.
    Any part may refer to option i (counted from 0 in the puzzle's own order) as `[[i]]`, which becomes its letter.
    """

    opening: str
    verdicts: tuple[str, ...]  # one per option in the puzzle's own order, or none at all
    closing: str = ""


class StoredRule(TypedDict):
    """With both steps for a cycle, or else a pattern."""

    slot: int
    attribute: str
    values: Sequence[str]
    column_step: NotRequired[int]
    row_step: NotRequired[int]
    pattern: NotRequired[str]


class Scenes(TypedDict):
    """A `symbolic.scenes.Symbols` as JSON. A scene lists its elements, each a mapping of attributes to values."""

    layout: str
    rules: Sequence[StoredRule]
    options: Sequence[Sequence[dict[str, str]]]
    cells: Sequence[Sequence[dict[str, str]]]
    palette: NotRequired[str]  # only the generator knows this and the next
    grid_lines: NotRequired[bool]


@dataclass(frozen=True, repr=False)
class Puzzle:
    """A matrix, its options and its key. `Puzzle.of` makes one from your own images."""

    id: str
    benchmark: str  # its name in `suites`
    template: str  # unique across benchmarks
    matrix: Picture
    options: tuple[Picture, ...]
    key: int  # index into options
    level: int | None = None
    layout: str | None = None  # for RAVEN, the configuration
    distractors: str | None = None
    descriptions: tuple[str, ...] | None = None  # one per option
    reasoning: Reasoning | None = None
    scenes: Scenes | None = None  # where the true scenes are known
    split: str | None = None  # the split that its source states, if any: one of `data_prep.splits.SPLITS`
    sketch: bytes | None = None  # of its matrix, once it has been recognised

    def __post_init__(self) -> None:
        if not 2 <= len(self.options) <= MAX_OPTIONS:
            raise UserError(f"puzzle {self.id} has {len(self.options)} options: it needs from 2 to {MAX_OPTIONS}")
        if not 0 <= self.key < len(self.options):
            raise UserError(f"the key of puzzle {self.id} is {self.key}: {_valid_keys(len(self.options))}")

    @classmethod
    def of(
        cls,
        matrix: ImageLike,
        options: Iterable[ImageLike],
        key: int | str,
        *,
        id: str | None = None,
        reasoning: str | Reasoning | None = None,
    ) -> "Puzzle":
        """From PIL images or paths. `key` is the right option's index, counted from 0, or its letter.

        The options get shuffled, so `reasoning` refers to option i as `[[i]]`, and never by a letter.

        >>> import vcog_train as vcog
        >>> from PIL import Image
        >>> red, green = (Image.new("RGB", (64, 64), colour) for colour in ("red", "green"))
        >>> vcog.Puzzle.of(red, [green, red], key="B", id="mine")
        Puzzle(id='mine', benchmark='custom', options=2, key=1)
        """
        if isinstance(options, str) or not isinstance(options, Iterable):
            raise UserError("options must be a list of images, one for each option")
        shown, choices = Picture.of(matrix), tuple(map(Picture.of, options))
        for picture in (shown, *choices):
            check_size(picture.size, picture.name)
        if isinstance(reasoning, str):
            reasoning = Reasoning(reasoning, ())
        index = _index_of(key, len(choices))
        puzzle = cls(id or shown.name, CUSTOM, custom_template(shown), shown, choices, index, reasoning=reasoning)
        return puzzle if id else replace(puzzle, id=f"puzzle-{puzzle.content[:12]}")

    def __repr__(self) -> str:
        return f"Puzzle(id={self.id!r}, benchmark={self.benchmark!r}, options={len(self.options)}, key={self.key})"

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (self.matrix, *self.options)

    @property
    def content(self) -> str:
        """Names the pixels and the key, whatever the puzzle and its files are called."""
        options = sorted(option.digest for option in self.options)
        return digest_of([self.matrix.digest, options, self.options[self.key].digest])


def custom_template(matrix: Picture) -> str:
    """Keeps a user's puzzles with one matrix in one split."""
    return f"{CUSTOM}-{matrix.digest}"


def _index_of(key: object, options: int) -> int:
    if isinstance(key, str) and key.upper() in list(LETTERS[:options]):
        return LETTERS.index(key.upper())
    if isinstance(key, SupportsIndex) and not isinstance(key, bool):
        return operator.index(key)
    raise UserError(f"key={key!r} names no option: {_valid_keys(options)}")


def _valid_keys(options: int) -> str:
    return f"give an index from 0 to {options - 1}, or to Puzzle.of a letter of {LETTERS[:options]}"
