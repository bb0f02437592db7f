"""Puzzles as a `datasets.Dataset`, for TRL's trainers and other tools."""

import importlib.util
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pyarrow as pa

from vcog_train.chat import THINK, Prompt, Sample, text_message, write_reply
from vcog_train.columns import MESSAGES, row, schema
from vcog_train.config import Overrides, Recipe, flatten, validate
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, file_digest
from vcog_train.puzzles.puzzle import Puzzle

if TYPE_CHECKING:
    from datasets import Dataset

_ROWS_AT_ONCE = 64


def to_dataset(
    puzzles: Iterable[Puzzle],
    *,
    think: bool = True,
    seed: int = 0,
    completion: bool = True,
    settings: Overrides | None = None,
) -> "Dataset":
    """A prompt-completion data set that TRL's `SFTTrainer` and `GRPOTrainer` take as it is.

    Each puzzle is a row, with its options shuffled by `seed`. `think=False` asks for answers alone.
    `completion=False` leaves the target out, which GRPO does not read, so that puzzles need no reasoning.
    `settings` are those of the prompt, such as `{"prompt.matrix": "cells"}`.
    The rows are memory-mapped from a file in the cache.

    >>> import vcog_train as vcog
    >>> dataset = vcog.to_dataset(vcog.generate(count=2), think=False)
    >>> dataset[0]["completion"][0]["content"][0]["text"] == f"<answer>{dataset[0]['answer']}</answer>"
    True
    """
    if not importlib.util.find_spec("datasets"):
        raise UserError("to_dataset needs the datasets library: pip install datasets")
    from datasets import Dataset

    if others := [key for key, _ in flatten(settings or {}) if not key.startswith("prompt.")]:
        raise UserError(f"{others[0]} has no effect on to_dataset, which reads only the settings under prompt.")
    prompt = THINK.thinking(think).worded(validate(Recipe, {}, settings or {}).prompt)
    rows, columns = _rows(puzzles, prompt, seed, completion), schema([("completion", MESSAGES)] if completion else [])
    folder = cache_folder("datasets")
    with TemporaryDirectory(dir=folder) as scratch:
        written = Path(scratch, "rows.arrow")
        with pa.OSFile(str(written), "wb") as file, pa.ipc.new_stream(file, columns) as writer:
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                writer.write_table(pa.Table.from_pylist(batch, columns))
            if not writer.stats.num_record_batches:
                raise UserError("to_dataset was given no puzzles: check the source and the split")
        path = folder / f"{file_digest(written)}.arrow"
        if not path.exists():
            written.replace(path)
    return Dataset.from_file(str(path))


def _rows(puzzles: Iterable[Puzzle], prompt: Prompt, seed: int, completion: bool) -> Iterator[dict[str, object]]:
    for puzzle in puzzles:
        if not isinstance(puzzle, Puzzle):
            raise UserError("to_dataset takes puzzles, as `vcog_train.load_puzzles` and `vcog_train.generate` give")
        if completion and prompt.think and puzzle.reasoning is None:
            raise UserError(
                f"puzzle {puzzle.id} has no reasoning to teach: load the folder that `vcog prepare` writes, "
                "or pass think=False for answers alone, or completion=False for GRPO"
            )
        sample = Sample.shuffled(puzzle, seed)
        target = {"completion": [text_message("assistant", write_reply(sample, prompt.think))]} if completion else {}
        yield row(sample, prompt) | target
