"""What the JSON files that describe puzzles have in common: a format number that is checked when they are read."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from vcog_train.errors import UserError
from vcog_train.files import read_versioned


class Stored(BaseModel, frozen=True):
    format: int  # each kind of file gives its newest as the default

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_versioned(path, cls.model_fields["format"].default))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise UserError(f"{path} is damaged ({place}: {first['msg']}): make its folder again") from None
