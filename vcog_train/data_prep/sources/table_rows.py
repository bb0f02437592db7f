"""One row of a table as a puzzle."""

import json
import re
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from vcog_train.config import Data
from vcog_train.data_prep.sources.table_columns import Layout, Values, as_list, as_text, level_of, plain_id, split_of
from vcog_train.data_prep.sources.table_keys import Number, read_key
from vcog_train.data_prep.sources.table_pictures import TablePictures, is_picture
from vcog_train.errors import UserError
from vcog_train.puzzles.grids import assemble
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import LETTERS, MAX_OPTIONS, Option, drawn, text_options
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle, Reasoning, Scenes
from vcog_train.suites import GENERATED
from vcog_train.tables import Row

_SCENES = TypeAdapter(Scenes)
_LABELLED = re.compile(r"\(?([A-P])[).:]\s+(.+)", re.DOTALL)
_LONGEST_INDEX = 64  # as in VLMEvalKit, where a cell this short names the row that holds the image


class NoOptions(UserError):
    """True of a whole table, as a rule, so it is said once."""


class NoAnswer(UserError):
    """No fault if it is true of a whole test split, whose keys its authors withhold."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A row's puzzle, but for what other rows decide."""

    puzzle: Puzzle
    place: str
    number: Number | None  # in place of its key
    borrows: str | None  # in place of its matrix: the id of the row that has it, or else a path with no suffix


def read_row(row: Row, default_id: str, layout: Layout, pictures: TablePictures, data: Data) -> Draft:
    values, place = row.values, row.place
    answer, level, split, reasoning = (layout.text(role, values) for role in ("answer", "level", "split", "reasoning"))
    if answer is None:
        raise NoAnswer("the answer is empty")
    cells = tuple(
        pictures.read(cell, f"cell{number}.png", place)
        for number, cell in enumerate(layout.several("cells", values), 1)
    )
    shown = assemble(cells) if cells else _matrix(layout.cell("matrix", values), pictures, place)
    # The row that lends its matrix may come later.
    matrix, borrows = (Picture.from_bytes(shown, b""), shown) if isinstance(shown, str) else (shown, None)
    options = _options(layout.several("options", values), pictures, place, data.option_count)
    key = read_key(answer, options, place)
    puzzle = Puzzle(
        id=plain_id(layout.text("id", values) or default_id),
        benchmark=CUSTOM,
        template=layout.text("template", values) or "",
        matrix=matrix,
        options=options,
        key=key if isinstance(key, int) else 0,
        level=level_of(level) if level else None,
        descriptions=_descriptions(values.get("descriptions"), len(options)),
        reasoning=Reasoning(reasoning, ()) if reasoning else None,  # as written; its letters are read when it is used
        split=split_of(split) if split else None,
        cells=cells or None,
        question=layout.text("question", values),
        category=layout.text("category", values),
    )
    if values.get("benchmark") == GENERATED.name and values.get("scenes") and puzzle.template:
        puzzle = _as_generated(puzzle, values)
    return Draft(puzzle, place, None if isinstance(key, int) else key, borrows)


def _matrix(cell: object, pictures: TablePictures, place: str) -> Picture | str:
    if isinstance(cell, list) or (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")):
        images = as_list(cell, "images")
        if len(images) > 1:
            raise UserError(f"it has {len(images)} images as its matrix: if they are its cells, set data.columns.cells")
        cell = images[0] if images else None
    if cell is None:
        raise UserError("the matrix is empty")
    if not is_picture(cell) and len(text := as_text(cell, "the matrix")) <= _LONGEST_INDEX:
        return plain_id(text)
    return pictures.read(cell, "matrix.png", place)


def _options(cells: list[object], pictures: TablePictures, place: str, count: int | None) -> tuple[Option, ...]:
    if not cells:
        if count is None:
            raise NoOptions(
                "it has no options. If they are in the picture, say how many with data.option_count=N; "
                "if their columns are not `options` or A, B and so on, name them with data.columns.options"
            )
        return drawn(count)
    if not 2 <= len(cells) <= MAX_OPTIONS:
        raise UserError(f"it has {len(cells)} options, and needs from 2 to {MAX_OPTIONS}")
    texts = [cell for cell in cells if not (is_picture(cell) or pictures.has_file(cell))]
    if not texts:
        return tuple(pictures.read(cell, f"{letter}.png", place) for letter, cell in zip(LETTERS, cells, strict=False))
    if len(texts) < len(cells):
        raise UserError(f"the option '{str(texts[0])[:60]}' is not an image, and others of its options are")
    words = [as_text(cell, "an option") for cell in cells]
    labelled = [match for word in words if (match := _LABELLED.fullmatch(word))]
    if [match[1] for match in labelled] == list(LETTERS[: len(words)]):  # the prompt gives each its letter
        words = [match[2] for match in labelled]
    return text_options(words)


def _descriptions(cell: object, options: int) -> tuple[str, ...] | None:
    """A column of this name that is not a text for each option means something else."""
    if isinstance(cell, str) and cell.startswith('["'):
        cell = as_list(cell, "descriptions")
    if isinstance(cell, list) and len(cell) == options and all(isinstance(text, str) and text for text in cell):
        return tuple(cell)
    return None


def _as_generated(puzzle: Puzzle, values: Values) -> Puzzle:
    """A row that `vcog generate` wrote."""
    scenes = values["scenes"]
    try:
        checked = _SCENES.validate_python(json.loads(scenes) if isinstance(scenes, str) else scenes)
    except (json.JSONDecodeError, ValidationError):
        raise UserError("its scenes are damaged: generate the table again") from None
    layout, distractors = (str(values[name]) if values.get(name) else None for name in ("layout", "distractors"))
    split = "ood" if values.get("split") == "ood" else puzzle.split
    return replace(
        puzzle, benchmark=GENERATED.name, scenes=checked, layout=layout, distractors=distractors, split=split
    )
