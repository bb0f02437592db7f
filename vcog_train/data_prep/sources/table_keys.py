"""Which option a table's `answer` names: by its letter, its file or its text, or by a number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from vcog_train.data_prep.sources.table_columns import whole_number
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import LETTERS, Option

_LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?[(\[]?([a-z])[)\]]?[.:]?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Number:
    """An answer whose meaning only the whole table can settle."""

    value: int
    options: int
    named: int | None  # the option whose text or file name is this number, if one is
    place: str

    def key(self, base: int | None) -> int | None:
        """Counted from `base`, or without one, taken as a name."""
        if base is None:
            return self.named
        return self.value - base if 0 <= self.value - base < self.options else None


def read_key(answer: str, options: Sequence[Option], place: str) -> int | Number:
    letters, letter = LETTERS[: len(options)], _LETTER.fullmatch(answer)
    if letter and letter[1].upper() in letters:
        return letters.index(letter[1].upper())
    named = [index for index, option in enumerate(options) if _is_called(option, answer.lower())]
    only = named[0] if len(named) == 1 else None
    if (value := whole_number(answer)) is not None:
        return Number(value, len(options), only, place)
    if only is None:
        raise UserError(
            f"the answer '{answer[:60]}' names {'several options' if named else 'no option'}: "
            f"give a letter from A to {letters[-1]}, an option's file name or text, or a number"
        )
    return only


def _is_called(option: Option, name: str) -> bool:
    if not isinstance(option, Picture):
        return name == option.name.lower()
    path = PureWindowsPath(str(option.path or option.name).lower())  # knows both kinds of slash
    parts = PureWindowsPath(name).parts if option.path else PureWindowsPath(name).parts[-1:]
    return name == path.stem or path.parts[-len(parts) :] == parts


def settle_base(numbers: Sequence[Number], given: int | None) -> int | None:
    """What to give `Number.key`: the reading under which every number names an option, if there is only one."""
    if given is not None or not numbers:
        return given
    # A number that fits no reading is a bad row, and says nothing about the others.
    usable = [number for number in numbers if any(number.key(base) is not None for base in (0, 1, None))]
    keys = {base: tuple(number.key(base) for number in usable) for base in (0, 1, None)}
    readings = [base for base in keys if None not in keys[base]]
    if len({keys[base] for base in readings}) == 1:
        return readings[0]
    if readings:
        first = usable[0]
        as_names = (
            " They may also be the options' own texts or names: if so, write letters." if None in readings else ""
        )
        raise UserError(
            f"the answers are numbers that can be read in more than one way ({first.place} has {first.value}). "
            f"Add data.answer_base=0 if the first option is 0, or data.answer_base=1 if it is 1.{as_names}"
        )
    high, low = (next(number for number in usable if number.key(base) is None) for base in (0, 1))
    raise UserError(
        f"the answers count neither from 0 ({high.place} has {high.value}) nor from 1 ({low.place} has {low.value}). "
        "With data.answer_base=0 or 1, the rows that do not fit are listed"
    )
