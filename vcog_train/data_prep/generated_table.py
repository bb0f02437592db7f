"""Writes generated puzzles as one Parquet table, which is a source and which `datasets` opens."""

import json
import uuid
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from vcog_train.config import Generator
from vcog_train.data_prep.sources.generated import GENERATED_JSON, GeneratedManifest
from vcog_train.errors import UserError
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.symbolic.generator.generate import generate, split_sizes

_ROWS_PER_GROUP = 256
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_FACTS = ("id", "benchmark", "split", "template", "level", "layout", "distractors")
_COLUMNS = [
    *((name, pa.int64() if name == "level" else pa.string()) for name in _FACTS),
    ("matrix", _IMAGE),
    ("options", pa.list_(_IMAGE)),
    ("answer", pa.string()),
    ("descriptions", pa.list_(pa.string())),
    ("scenes", pa.string()),  # JSON
]
_FEATURES = {"matrix": {"_type": "Image"}, "options": {"feature": {"_type": "Image"}, "_type": "List"}}


def write_generated_table(settings: Generator, output: Path) -> None:
    """The file appears only once it is whole."""
    if output.exists():
        raise UserError(f"{output} already exists: choose another output=, or delete it")
    counts = split_sizes(settings)
    total = sum(counts.values())
    manifest = GeneratedManifest(settings=settings, counts=counts).model_dump_json()
    schema = pa.schema(
        _COLUMNS, {"huggingface": json.dumps({"info": {"features": _FEATURES}}), GENERATED_JSON: manifest}
    )
    places = ((split, index) for split, count in counts.items() for index in range(count))
    output.parent.mkdir(parents=True, exist_ok=True)
    unfinished = output.with_name(f".{output.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        drawn = parallel_map(partial(_row, settings), places, total // 3)
        with closing(drawn), pq.ParquetWriter(unfinished, schema) as writer:
            rows = (row for row in tqdm(drawn, total=total, desc="Generating", unit="puzzle", delay=1))
            while group := list(islice(rows, _ROWS_PER_GROUP)):
                writer.write_table(pa.Table.from_pylist(group, schema))
        unfinished.replace(output)
    finally:
        unfinished.unlink(missing_ok=True)


def _row(settings: Generator, place: tuple[str, int]) -> dict[str, object]:
    puzzle = generate(settings, *place)
    return {name: getattr(puzzle, name) for name in _FACTS} | {
        "matrix": {"bytes": puzzle.matrix.png, "path": "question.png"},
        "options": [{"bytes": option.png, "path": option.name} for option in puzzle.option_pictures],
        "answer": LETTERS[puzzle.key],
        "descriptions": puzzle.descriptions,
        "scenes": json.dumps(puzzle.scenes),
    }
