"""The rows of a file of predictions, under our names for their columns."""

import ast
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import PREDICTIONS
from vcog_train.files import read_records
from vcog_train.tables import JSON, SUFFIXES, Row, bad_rows, column_name, read_rows

Fields = dict[str, object]  # one row's values
Value = TypeVar("Value")

# VLMEvalKit's `prediction` is the model's whole reply.
_OTHER_NAMES = {"id": ("index",), "reply": ("prediction", "response")}
_KNOWN = ("id", "index", "reply", "prediction", "response", "predicted", "answer", "groundtruth", "order")
_NESTED = ("earlier_rounds", "samples")
_VLMEVALKIT_FAILURE = "Failed to obtain answer via API."


def prediction_rows(path: Path) -> list[Row]:
    path = path / PREDICTIONS if path.is_dir() else path
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{path} is a workbook: save its sheet as 'CSV UTF-8', and score that")
    if suffix in SUFFIXES and suffix not in JSON:
        rows = list(read_rows(path, _KNOWN))
    else:  # whatever its suffix
        rows = [Row(place, {column_name(key): record[key] for key in record}) for place, record in read_records(path)]
    if not rows:
        raise UserError(f"{path} has no rows of predictions")
    return [Row(row.place, _in_our_terms(row.values), row.fault) for row in rows]


def each_row(rows: Iterable[Row], read: Callable[[Row], Value]) -> list[Value]:
    """What `read` makes of each, or one error with all the faults."""
    values, faults = [], []
    for row in rows:
        try:
            if row.fault:
                raise UserError(row.fault)
            values.append(read(row))
        except ValidationError as error:
            problem = error.errors()[0]
            faults.append((row.place, f"'{problem['loc'][0]}' is not valid: {problem['msg']}"))
        except UserError as error:
            faults.append((row.place, str(error)))
    if faults and not values and len({fault for _, fault in faults}) == 1:  # the file's fault, and not its rows'
        raise bad_rows(faults[:1])
    if faults:
        raise bad_rows(faults)
    return values


def text_of(fields: Fields, key: str) -> str:
    if fields.get(key) in (None, ""):
        raise UserError(f"'{key}' is missing")
    return str(fields[key]).strip()


def number_in(value: object) -> int | None:
    """Also as a spreadsheet writes a whole number."""
    match = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", str(value).strip())
    return int(match[1]) if match else None


def _in_our_terms(values: Fields) -> Fields:
    if "groundtruth" in values:  # the paper's files, all of whose other fields make up the reply
        return values
    fields = dict(values)
    for ours, others in _OTHER_NAMES.items():
        for other in others:
            if other in fields and fields.get(ours) is None:
                fields[ours] = fields[other]
    if _VLMEVALKIT_FAILURE in str(fields.get("prediction")):
        fields |= {"status": "error", "error": _VLMEVALKIT_FAILURE}
    if isinstance(order := fields.get("order"), str) and order.strip():
        fields["order"] = re.findall(r"[-\w.]+", order)
    for name in _NESTED:  # as pandas writes them to a cell
        if isinstance(nested := fields.get(name), str):
            with suppress(ValueError, SyntaxError):  # the text is then refused, by its column's name
                fields[name] = ast.literal_eval(nested)
    return fields
