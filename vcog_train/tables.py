"""The rows of a CSV, TSV, JSON Lines, JSON, Parquet or Arrow file, one at a time, each with its place for messages."""

import csv
import json
import math
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vcog_train.errors import UserError, first_line
from vcog_train.files import MAX_TEXT_BYTES, read_json

DELIMITED = (".csv", ".tsv", ".tab")
JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*DELIMITED, *JSON, ".parquet", ".arrow")

_DELIMITERS = ",\t;|"
_TITLE_LINES = 30  # the most that may stand above the header
_BATCH_ROWS = 64
_FAULTS_SHOWN = 50


@dataclass(frozen=True)
class Row:
    place: str  # such as `puzzles.csv, line 3`
    values: dict[str, object]  # by `column_name`; texts are stripped, and an empty cell is None
    fault: str | None = None  # why its cells could not be read, in which case it has no values


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    """`Image Path` is `image_path`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def read_rows(path: Path, known: Collection[str]) -> Generator[Row, None, None]:
    """Without empty rows. `known` are the columns that the caller reads, by which the header is told from a title."""
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    suffix, names = path.suffix.lower(), frozenset(map(column_name, known))
    try:
        if suffix in (".parquet", ".arrow"):
            yield from _arrow_rows(path, names)
        else:
            yield from _json_rows(path, names) if suffix in JSON else _delimited_rows(path, names)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')") from None
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is corrupt or cannot be read: {first_line(error)}") from None


def bad_rows(faults: Sequence[tuple[str, str]]) -> UserError:
    """One error for them all, from the place and the fault of each."""
    lines = [f"{place}: {fault}" for place, fault in faults[:_FAULTS_SHOWN]]
    if len(faults) == 1:
        return UserError(lines[0])
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"and {len(faults) - _FAULTS_SHOWN:,} more, the last at {faults[-1][0]}")
    return UserError("\n  ".join([f"{len(faults):,} rows cannot be used:", *lines]))


def _row(place: str, cells: Iterable[tuple[str, object]], known: frozenset[str]) -> Iterator[Row]:
    values: dict[str, object] = {}
    for given, cell in cells:
        name, value = column_name(given), _cleaned(cell)
        if values.get(name) is None:
            values[name] = value
        elif name in known and value not in (None, values[name]):
            yield Row(place, {}, f"two columns are called {name}, and they differ: remove or rename one")
            return
    if any(value is not None for value in values.values()):
        yield Row(place, values)


def _cleaned(cell: object) -> object:
    if isinstance(cell, str):
        return cell.strip() or None
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def _delimited_rows(path: Path, known: frozenset[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))  # a cell may hold an image
    with path.open(encoding="utf-8-sig") as file:
        above, delimiter = _find_header(list(islice(file, _TITLE_LINES)), known)
        file.seek(0)
        reader = csv.reader(islice(file, above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
        header: list[str] = []
        while True:
            place = f"{path}, line {above + reader.line_num + 1}"
            try:
                cells = next(reader, None)
            except csv.Error as error:
                yield Row(place, {}, f"its quotes do not pair up ({error}): quote the cell, and double those inside")
                continue
            if cells is None:
                return
            if not header:
                header = cells
            elif any(cell.strip() for cell in cells[len(header) :]):
                fault = (
                    f"it has {len(cells)} cells, and the header {len(header)}: quote a cell that holds {delimiter!r}"
                )
                yield Row(place, {}, fault)
            elif cells != header:  # files that were joined repeat it
                yield from _row(place, zip(header, cells + [""] * len(header), strict=False), known)


def _find_header(lines: list[str], known: frozenset[str]) -> tuple[int, str]:
    """How many lines stand above the one that names the most known columns, and its delimiter."""

    def merit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        number, delimiter = candidate
        names = [column_name(cell.strip(' "')[:100]) for cell in lines[number].rstrip("\n").split(delimiter)]
        # Single letters name columns of options, but are also what rows hold.
        return len({name for name in names if len(name) > 1} & known), -number, len(names)

    candidates = [(number, delimiter) for number, line in enumerate(lines) if line.strip() for delimiter in _DELIMITERS]
    return max(candidates, key=merit, default=(0, ","))


def _json_rows(path: Path, known: frozenset[str]) -> Iterator[Row]:
    for place, record in _json_lines(path) if _has_json_lines(path) else _json_entries(path, known):
        if isinstance(record, dict):
            yield from _row(place, record.items(), known)
        elif isinstance(record, json.JSONDecodeError):
            yield Row(place, {}, f"not valid JSON ({record.msg}); expected one object per line, or one list")
        else:
            yield Row(place, {}, "expected an object in braces")


def _has_json_lines(path: Path) -> bool:
    """The suffix does not tell: `datasets` writes lines to a .json file."""
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(filter(None, map(str.strip, file)), 2))
    if not lines or lines[0].startswith("[") or lines[0] == "{":
        return not lines
    return path.suffix.lower() != ".json" or (len(lines) == 2 and lines[0].endswith("}") and lines[1].startswith("{"))


def _json_lines(path: Path) -> Iterator[tuple[str, object]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield f"{path}, line {number}", json.loads(line)
            except json.JSONDecodeError as error:
                yield f"{path}, line {number}", error


def _json_entries(path: Path, known: frozenset[str]) -> Iterator[tuple[str, object]]:
    records = read_json(path)
    if isinstance(records, dict):
        records = _records_in(records, known)
    for number, record in enumerate(records if isinstance(records, list) else [records], 1):
        yield f"{path}, entry {number}", record


def _records_in(document: dict[str, object], known: frozenset[str]) -> list[object]:
    """Of an object that holds lists of rows under names, rows under their ids, or one row."""

    def is_row(value: object) -> bool:
        return isinstance(value, dict) and not known.isdisjoint(map(column_name, value))

    lists = {name: rows for name, rows in document.items() if isinstance(rows, list) and rows and is_row(rows[0])}
    if len(lists) == 1:
        return next(iter(lists.values()))
    if lists:
        return [{"split": name} | row if isinstance(row, dict) else row for name in lists for row in lists[name]]
    by_id = {name: row for name, row in document.items() if isinstance(row, dict)}
    if len(by_id) == len(document) and any(map(is_row, by_id.values())):
        return [{"id": name} | row for name, row in by_id.items()]
    return [document]


def _arrow_rows(path: Path, known: frozenset[str]) -> Iterator[Row]:
    number = 0
    for batch in _batches(path):
        labels = _class_labels(batch.schema.metadata or {})
        for record in batch.to_pylist():
            number += 1
            for column, names in labels.items():  # `datasets` stores -1 where a label is withheld
                record[column] = names[record[column]] if record.get(column) in range(len(names)) else None
            yield from _row(f"{path}, row {number}", record.items(), known)


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    if path.suffix.lower() == ".parquet":
        # Buffered, since one row group may be the whole file.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield from file.iter_batches(_BATCH_ROWS, use_threads=False)
        return
    with pa.OSFile(str(path)) as file:
        for batch in pa.ipc.open_stream(file):
            yield from (batch.slice(start, _BATCH_ROWS) for start in range(0, len(batch), _BATCH_ROWS))


def _class_labels(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """`datasets` stores a label as its place in a list of names."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
