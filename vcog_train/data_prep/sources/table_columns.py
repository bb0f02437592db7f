"""Which of a row's cells holds what, and the plain values in them."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile

from vcog_train.config.data import Columns
from vcog_train.data_prep.sources.places import split_named
from vcog_train.data_prep.sources.table_pictures import is_picture
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.tables import column_name

Values = Mapping[str, object]

# For each thing, the columns that may hold it. `file_name` and the like are those of a `datasets` image folder.
_USUAL = {
    "matrix": ("matrix", "image", "image_path", "file_name", "matrix_file_name", "image_file_name"),
    "cells": ("cells", "cells_file_names"),
    "options": ("options", "options_file_names", "choices"),
    "id": ("id", "index"),
    **{name: (name,) for name in ("answer", "split", "template", "level", "category", "question", "reasoning")},
}
_LETTERED = ("{}", "option_{}", "{}_file_name")
_NUMBER = re.compile(r"[+-]?\d{1,9}(?:[.,]\d*)?(?:e\+?0?\d)?", re.IGNORECASE)
_MISSING = ("nan", "na", "n/a", "#n/a", "null")  # how pandas, R and spreadsheets write an empty cell


class Layout:
    """The usual names of the columns, or those that `data.columns` gives in their place."""

    def __init__(self, columns: Columns) -> None:
        given = {role: name for role, name in columns.model_dump().items() if name is not None}
        if "image" in given:
            given.setdefault("matrix", given.pop("image"))
        self.given = {
            role: tuple(column_name(each) for each in (names if isinstance(names, tuple) else [names]) if each)
            for role, names in given.items()
        }
        taken = {name for names in self.given.values() for name in names}
        self._names = {role: tuple(name for name in names if name not in taken) for role, names in _USUAL.items()}
        self._names |= self.given
        self.known = {name for names in self._names.values() for name in names}

    def has(self, role: str, values: Values) -> bool:
        """Whether there is such a column, empty or not."""
        return any(name in values for name in self._names[role])

    def cell(self, role: str, values: Values) -> object:
        return next((values[name] for name in self._names[role] if values.get(name) is not None), None)

    def text(self, role: str, values: Values) -> str | None:
        cell = self.cell(role, values)
        text = None if cell is None else as_text(cell, f"the {role}")
        return None if text and role != "answer" and text.lower() in _MISSING else text

    def several(self, role: str, values: Values) -> list[object]:
        """The cells or the options: a list in one column, or a column for each."""
        if len(self.given.get(role, ())) > 1:
            found = [values.get(name) for name in self.given[role]]
        elif (cell := self.cell(role, values)) is not None:
            found = as_list(cell, role)
        else:
            found = _lettered(values) if role == "options" and role not in self.given else []
        found = [each.strip() if isinstance(each, str) else each for each in found]
        found = [None if each in ("", "nan", "NaN") else each for each in found]
        while found and found[-1] is None:  # a table has as many columns as its largest puzzle needs
            found.pop()
        if None in found:
            place = found.index(None)
            raise UserError(f"{f'option {LETTERS[place]}' if role == 'options' else f'cell {place + 1}'} is empty")
        return found


def _lettered(values: Values) -> list[object]:
    for pattern in _LETTERED:
        names = [pattern.format(letter) for letter in LETTERS.lower()]
        if count := len(list(takewhile(values.__contains__, names))):
            return [values.get(name) for name in names[: count + 2]]  # so that a missing one shows as a gap
    return []


def as_list(cell: object, role: str) -> list[object]:
    """A CSV file holds a list as JSON or Python writes it, or as paths with a mark between them."""
    if isinstance(cell, str):
        cell = _parsed(cell, role)
    if isinstance(cell, dict):
        by_letter = {str(letter).strip().upper(): each for letter, each in cell.items()}
        if by_letter.keys() == set(LETTERS[: len(cell)]):
            return [by_letter[letter] for letter in sorted(by_letter)]
    if not isinstance(cell, list | tuple):
        raise UserError(f'the {role} must be a list, as in ["one.png", "two.png"]')
    return list(cell)


def _parsed(text: str, role: str) -> object:
    if not text.startswith(("[", "{", "(")):
        paths = re.split(r"\s*[;|,\n]\s*", text)
        return paths if all(map(is_picture, paths)) else text
    with suppress(json.JSONDecodeError):
        return json.loads(text)
    try:
        # pandas writes an array with no commas, and Python would join its texts into one.
        return ast.literal_eval(re.sub(r"(?<=[^\s,\[]['\"])\s+(?=['\"])", ", ", text))
    except (ValueError, SyntaxError):
        raise UserError(f"the {role} are not a valid list: {text[:60]}") from None


def as_text(cell: object, what: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise UserError(f"{what} must be a text or a number, not {'a list' if isinstance(cell, list) else 'an object'}")
    # pandas turns a column of whole numbers into floats if a cell of it is empty.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def whole_number(text: str) -> int | None:
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
    return int(number) if number is not None and number.is_integer() else None


def plain_id(text: str) -> str:
    """Without the `.0` that a column of whole numbers gains on its way through pandas or a spreadsheet."""
    return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text


def level_of(text: str) -> int | str:
    number = whole_number(text)
    return text if number is None else number


def split_in(name: str) -> str | None:
    """The one split that a value or a file's name speaks of, as `testmini` and `puzzles_val` do."""
    words = re.findall(r"[a-z]+", name.lower())
    splits = {split_named(word.removesuffix("mini")) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_of(text: str) -> str:
    split = "test" if text.lower() in ("ood", "eval", "evaluation") else split_in(text)
    if split is None:
        raise UserError(f"the split '{text}' is not train, validation or test: data.columns.split= ignores the column")
    return split
