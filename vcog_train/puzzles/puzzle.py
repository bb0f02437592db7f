"""The puzzle, as every stage passes it on."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NotRequired, SupportsIndex

from PIL import Image
from typing_extensions import TypedDict  # pydantic cannot check that of `typing` before Python 3.12

from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.cutting import Axis, cut, of_one_size
from vcog_train.puzzles.grids import SIDES, assemble, cells_of, recognised_side, taken_apart
from vcog_train.puzzles.images import ImageLike, Picture, check_size
from vcog_train.puzzles.options import LETTERS as LETTERS
from vcog_train.puzzles.options import MAX_OPTIONS as MAX_OPTIONS
from vcog_train.puzzles.options import Drawn, Option, Text, drawn

CUSTOM = "custom"  # the benchmark of a user's own puzzles, until their set is named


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
    # The matrix's width, and where its cells are cut: the four numbers of a `cutting.Axis`.
    cuts: NotRequired[Sequence[float]]


@dataclass(frozen=True, repr=False)
class Puzzle:
    """A matrix, its options and its key. `Puzzle.of` makes one from your own images."""

    id: str
    benchmark: str  # its name in `suites`
    template: str  # unique across benchmarks
    matrix: Picture  # for a composite, the one picture; for separate cells, `assemble(cells)`
    options: tuple[Option, ...]
    key: int  # index into options
    level: int | str | None = None
    layout: str | None = None  # for RAVEN, the configuration
    distractors: str | None = None
    descriptions: tuple[str, ...] | None = None  # one per option
    reasoning: Reasoning | None = None
    scenes: Scenes | None = None  # where the true scenes are known
    split: str | None = None  # the split that its source states, if any: one of `data_prep.splits.SPLITS`
    sketch: bytes | None = None  # of its matrix, once it has been recognised
    cells: tuple[Picture, ...] | None = None  # in reading order, if the source gives them apart
    grid: int | None = None  # 2 or 3, if it is stated; see `side`
    question: str | None = None
    category: str | None = None
    own_set: bool = False  # `benchmark` is the name of a user's set; see `own`
    fixed_order: bool = False  # the letters in its reasoning cannot follow a shuffle; see `keeps_order`

    def __post_init__(self) -> None:
        if not 2 <= len(self.options) <= MAX_OPTIONS:
            raise UserError(f"puzzle {self.id} has {len(self.options)} options: it needs from 2 to {MAX_OPTIONS}")
        if not 0 <= self.key < len(self.options):
            raise UserError(f"the key of puzzle {self.id} is {self.key}: {_valid_keys(len(self.options))}")
        if self.grid not in (None, *SIDES.values()):
            raise UserError(f"the grid of puzzle {self.id} is {self.grid!r}: give 2 for a 2x2 matrix, or 3 for a 3x3")
        if self.cells and self.grid not in (None, SIDES[len(self.cells)]):
            raise UserError(f"puzzle {self.id} has {len(self.cells)} cells, so it is not {self.grid}x{self.grid}")
        if self.cells and self.is_composite:
            raise UserError(f"puzzle {self.id} has separate cells, so no picture holds its options: give them too")

    @classmethod
    def of(
        cls,
        matrix: ImageLike | Sequence[ImageLike],
        options: Iterable[ImageLike | Text] | int,
        key: int | str,
        *,
        id: str | None = None,
        reasoning: str | Reasoning | None = None,
        question: str | None = None,
        grid: int | None = None,
        category: str | None = None,
    ) -> "Puzzle":
        """From PIL images or paths. `key` is the right option's index, counted from 0, or its letter.

        `matrix` is one image, or a list of its 8 or 3 shown cells. `options` are images or `Text`s, or for a
        composite, whose picture holds them, their number. `grid` says whether a whole matrix is 2x2 or 3x3.

        Images of options get shuffled, so `reasoning` refers to option i as `[[i]]`, and never by a letter.

        >>> import vcog_train as vcog
        >>> from PIL import Image
        >>> red, green = (Image.new("RGB", (64, 64), colour) for colour in ("red", "green"))
        >>> vcog.Puzzle.of(red, [green, red], key="B", id="mine")
        Puzzle(id='mine', benchmark='custom', options=2, key=1)
        """
        cells = tuple(map(_checked, matrix)) if isinstance(matrix, Sequence) and not isinstance(matrix, str) else None
        shown, choices = _checked(matrix) if cells is None else assemble(cells), _options_of(options)
        if isinstance(reasoning, str):
            reasoning = Reasoning(reasoning, ())
        index = _index_of(key, len(choices))
        puzzle = cls(id or shown.name, CUSTOM, custom_template(shown), shown, choices, index, reasoning=reasoning)
        puzzle = replace(puzzle, cells=cells, grid=grid, question=question, category=category)
        return puzzle if id else replace(puzzle, id=f"puzzle-{puzzle.content[:12]}")

    def __repr__(self) -> str:
        return f"Puzzle(id={self.id!r}, benchmark={self.benchmark!r}, options={len(self.options)}, key={self.key})"

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (self.matrix, *self.option_pictures)

    def with_pictures(self, change: Callable[[Picture], Picture]) -> "Puzzle":
        """With `change` made to each of its `pictures`."""
        matrix = change(self.matrix)
        options = tuple(change(option) if isinstance(option, Picture) else option for option in self.options)
        cells = taken_apart(matrix, len(self.cells)) if self.cells else None
        return replace(self, matrix=matrix, options=options, cells=cells)

    @property
    def option_pictures(self) -> tuple[Picture, ...]:
        return tuple(option for option in self.options if isinstance(option, Picture))

    @property
    def has_option_images(self) -> bool:
        return all(isinstance(option, Picture) for option in self.options)

    @property
    def is_composite(self) -> bool:
        return all(isinstance(option, Drawn) for option in self.options)

    @property
    def keeps_order(self) -> bool:
        """Texts are not shuffled either, since they may name parts of the picture, or each other."""
        return self.fixed_order or not self.has_option_images

    @property
    def own(self) -> bool:
        return self.own_set or self.benchmark == CUSTOM

    @cached_property
    def side(self) -> int | None:
        """How many cells wide the matrix is, or None if that is not known."""
        if self.cells:
            return SIDES[len(self.cells)]
        if self.scenes:
            return SIDES[len(self.scenes["cells"])]
        if self.grid or not self.own:
            return self.grid or 3
        if not self.option_pictures:  # the picture may hold the options too
            return None
        return recognised_side(self.matrix, self.option_pictures[0].size)

    @cached_property
    def cell_pictures(self) -> tuple[Picture, ...]:
        """The shown cells in reading order and then `option_pictures`, all of one size."""
        options = [option.load() for option in self.option_pictures]
        images = self._cut(options)
        count = len(images) - len(options)
        kept = Picture.encoded if self.matrix.stored else Picture.from_image  # a streamed puzzle is soon dropped
        pictures = [kept(f"cell {number}", image) for number, image in enumerate(images[:count], 1)]
        for option, before, after in zip(self.option_pictures, options, images[count:], strict=True):
            pictures.append(option if after.size == before.size else kept(option.name, after))
        return tuple(pictures)

    def _cut(self, options: list[Image.Image]) -> list[Image.Image]:
        if self.cells:
            return of_one_size(cells_of(self.matrix.load(), SIDES[len(self.cells)]), options)
        refusal = f"prompt.matrix=cells cannot be used on puzzle {self.id} ({self.matrix.name})"
        if self.is_composite:
            raise UserError(f"{refusal}: it is a composite, with its options in the picture. Use prompt.matrix=whole")
        if self.side is None:
            raise UserError(
                f"{refusal}: it was not recognised as a 3x3 or 2x2 matrix. "
                "Say which with data.grid=3 or 2, give its cells apart, or use prompt.matrix=whole"
            )
        matrix = self.matrix.load()
        width, *axis = self.scenes.get("cuts", [0]) if self.scenes else [0]
        try:
            return cut(matrix, options, self.side, Axis(*axis) if matrix.size == (width, width) else None)
        except ValueError as error:
            raise UserError(f"{refusal}: {error}. Give its cells apart, or use prompt.matrix=whole") from None

    @property
    def content(self) -> str:
        """Names the pixels, the words and the key, whatever the puzzle and its files are called."""
        options = sorted(option.digest for option in self.options)
        named: list[object] = [self.matrix.digest, options, self.options[self.key].digest]
        if not self.has_option_images:
            named.append([option.digest for option in self.options])
        if self.question:
            named.append(self.question)
        return digest_of(named)


def custom_template(matrix: Picture) -> str:
    """Keeps a user's puzzles with one matrix in one split."""
    return f"{CUSTOM}-{matrix.digest}"


def _checked(image: object) -> Picture:
    picture = Picture.of(image)
    check_size(picture.size, picture.name)
    return picture


def _options_of(options: Iterable[ImageLike | Text] | int) -> tuple[Option, ...]:
    if isinstance(options, int):
        return drawn(options)
    if isinstance(options, str) or not isinstance(options, Iterable):
        raise UserError("options must be a list of images or texts, one for each option, or a composite's count")
    return tuple(option if isinstance(option, Text | Drawn) else _checked(option) for option in options)


def _index_of(key: object, options: int) -> int:
    if isinstance(key, str) and key.upper() in list(LETTERS[:options]):
        return LETTERS.index(key.upper())
    if isinstance(key, SupportsIndex) and not isinstance(key, bool):
        return operator.index(key)
    raise UserError(f"key={key!r} names no option: {_valid_keys(options)}")


def _valid_keys(options: int) -> str:
    return f"give an index from 0 to {options - 1}, or to Puzzle.of a letter of {LETTERS[:options]}"
