"""A sample as a row of a prepared folder, and the puzzle that is read back from it."""

import base64
import json
from collections.abc import Mapping
from typing import TypedDict

import pyarrow as pa
from pydantic import BaseModel

from vcog_train import columns
from vcog_train.chat import DIRECT, THINK, Prompt, Sample, chat_for, text_message, write_reply
from vcog_train.puzzles.grids import taken_apart
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import Option, Text, drawn
from vcog_train.puzzles.puzzle import LETTERS, Puzzle, Reasoning, Scenes

SCHEMA = columns.schema(
    [("messages", columns.MESSAGES), ("messages_no_reasoning", columns.MESSAGES), ("record", pa.string())]
)


class RowRecord(BaseModel, frozen=True):
    """The `record` column, as JSON: what it takes to show the puzzle again in another order."""

    order: tuple[int, ...]
    names: list[str]
    digests: list[str]
    descriptions: tuple[str, ...] | None
    reasoning: Reasoning | None
    scenes: Scenes | None
    sketch: str | None = None  # base64; format 1 has none
    texts: dict[int, str] = {}  # the options that are words, by their place in the puzzle's own order
    is_composite: bool = False
    cells: int | None = None  # how many the matrix was put together from
    grid: int | None = None
    question: str | None = None
    category: str | None = None
    level_name: str | None = None  # the `level` column holds only numbers
    own_set: bool = False
    fixed_order: bool = False


class _Image(TypedDict):
    bytes: bytes


class StoredRow(TypedDict):
    """The columns that are read back, which every format has."""

    id: str
    benchmark: str
    template: str
    level: int | None
    layout: str | None
    distractors: str | None
    images: list[_Image]
    answer: str
    record: str


def row_of(sample: Sample, think: bool) -> dict[str, object]:
    puzzle, own_prompt = sample.puzzle, THINK if think else DIRECT

    def messages(prompt: Prompt) -> list[Mapping[str, object]]:
        reply = write_reply(sample, prompt.think and puzzle.reasoning is not None)
        return [*chat_for(sample, prompt).messages, text_message("assistant", reply)]

    record = RowRecord(
        order=sample.order,
        names=[picture.name for picture in sample.pictures],
        digests=[picture.digest for picture in sample.pictures],
        descriptions=puzzle.descriptions,
        reasoning=puzzle.reasoning,
        scenes=puzzle.scenes,
        sketch=base64.b64encode(puzzle.sketch).decode() if puzzle.sketch else None,
        texts={place: option.text for place, option in enumerate(puzzle.options) if isinstance(option, Text)},
        is_composite=puzzle.is_composite,
        cells=len(puzzle.cells) if puzzle.cells else None,
        grid=puzzle.grid,
        question=puzzle.question,
        category=puzzle.category,
        level_name=puzzle.level if isinstance(puzzle.level, str) else None,
        own_set=puzzle.own_set,
        fixed_order=puzzle.fixed_order,
    )
    return columns.row(sample, own_prompt) | {
        "messages": messages(own_prompt),
        "messages_no_reasoning": messages(DIRECT),
        "record": json.dumps(record.model_dump(exclude_defaults=True)),
    }


def puzzle_of(row: StoredRow, split: str) -> Puzzle:
    record = RowRecord.model_validate(json.loads(row["record"]))
    pngs = (image["bytes"] for image in row["images"])
    matrix, *shown = map(Picture.from_stored, record.names, pngs, record.digests)
    return Puzzle(
        id=row["id"],
        benchmark=row["benchmark"],
        template=row["template"],
        matrix=matrix,
        options=_options(record, shown),
        key=record.order[LETTERS.index(row["answer"])],
        level=record.level_name or row["level"],
        layout=row["layout"],
        distractors=row["distractors"],
        descriptions=record.descriptions,
        reasoning=record.reasoning,
        scenes=record.scenes,
        split=split,
        sketch=base64.b64decode(record.sketch) if record.sketch else None,
        cells=taken_apart(matrix, record.cells) if record.cells else None,
        grid=record.grid,
        question=record.question,
        category=record.category,
        own_set=record.own_set,
        fixed_order=record.fixed_order,
    )


def _options(record: RowRecord, shown: list[Picture]) -> tuple[Option, ...]:
    if record.is_composite:
        return drawn(len(record.order))
    pictures = dict(zip((place for place in record.order if place not in record.texts), shown, strict=True))
    return tuple(pictures.get(place) or Text(record.texts[place]) for place in range(len(record.order)))
