"""A sample as a row of a prepared folder, and the puzzle that is read back from it."""

import base64
import json
from collections.abc import Mapping
from typing import TypedDict

import pyarrow as pa
from pydantic import BaseModel

from vcog_train import columns
from vcog_train.chat import DIRECT, THINK, Prompt, Sample, prompt_messages, text_message, write_reply
from vcog_train.puzzles.images import Picture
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
        return [*prompt_messages(prompt, sample.letters), text_message("assistant", reply)]

    record = RowRecord(
        order=sample.order,
        names=[picture.name for picture in sample.pictures],
        digests=[picture.digest for picture in sample.pictures],
        descriptions=puzzle.descriptions,
        reasoning=puzzle.reasoning,
        scenes=puzzle.scenes,
        sketch=base64.b64encode(puzzle.sketch).decode() if puzzle.sketch else None,
    )
    return columns.row(sample, own_prompt) | {
        "messages": messages(own_prompt),
        "messages_no_reasoning": messages(DIRECT),
        "record": json.dumps(record.model_dump()),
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
        options=tuple(shown[record.order.index(option)] for option in range(len(shown))),
        key=record.order[LETTERS.index(row["answer"])],
        level=row["level"],
        layout=row["layout"],
        distractors=row["distractors"],
        descriptions=record.descriptions,
        reasoning=record.reasoning,
        scenes=record.scenes,
        split=split,
        sketch=base64.b64decode(record.sketch) if record.sketch else None,
    )
