"""A sample as a row of a data set, with the columns that TRL's trainers and reward functions read."""

import json
from collections.abc import Iterable

import pyarrow as pa

from vcog_train.chat import Prompt, Sample, chat_for

_PARTS = pa.list_(pa.struct([("type", pa.string()), ("text", pa.string())]))
MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", _PARTS)]))
FACTS = ("id", "benchmark", "template", "level", "layout", "distractors")

_COLUMNS = [
    *((name, pa.int64() if name == "level" else pa.string()) for name in FACTS),
    ("images", pa.list_(pa.struct([("bytes", pa.binary()), ("path", pa.string())]))),  # in the prompt's order
    ("prompt", MESSAGES),
    ("answer", pa.string()),  # the right letter
    ("order", pa.list_(pa.int64())),  # for each letter, which of the puzzle's options it shows
    ("think", pa.bool_()),  # whether the prompt asks for reasoning
    ("scenes", pa.string()),  # JSON, where the true scenes are known
]
_IMAGE_FEATURE = {"info": {"features": {"images": {"feature": {"_type": "Image"}, "_type": "List"}}}}


def schema(more: Iterable[tuple[str, pa.DataType]] = ()) -> pa.Schema:
    """Of `row` and `more`. TRL's `SFTTrainer` refuses a data set that has `messages` as well as `completion`."""
    return pa.schema([*_COLUMNS, *more], metadata={"huggingface": json.dumps(_IMAGE_FEATURE)})


def row(sample: Sample, prompt: Prompt, *, decoded: bool = False) -> dict[str, object]:
    """The images are as `datasets` stores them, or `decoded` as it hands them out."""
    puzzle, chat = sample.puzzle, chat_for(sample, prompt)
    return {
        **{name: getattr(puzzle, name) for name in FACTS},
        "level": puzzle.level if isinstance(puzzle.level, int) else None,
        "images": [each.load() if decoded else {"bytes": each.png, "path": None} for each in chat.pictures],
        "prompt": chat.messages,
        "answer": sample.answer,
        "order": list(sample.order),
        "think": prompt.think,
        "scenes": json.dumps(puzzle.scenes) if puzzle.scenes else None,
    }
