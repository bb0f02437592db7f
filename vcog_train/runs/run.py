"""A finished run, as Python code holds it."""

from dataclasses import dataclass, field
from pathlib import Path

from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.files import StrPath
from vcog_train.runs.layout import result
from vcog_train.runs.record import RunRecord, read_run


@dataclass(frozen=True, repr=False)
class Run:
    """Stands for its folder wherever a path or a model is asked for."""

    folder: Path
    record: RunRecord = field(hash=False)
    weights: Path  # the final adapter or full model

    @classmethod
    def open(cls, folder: StrPath) -> "Run":
        path = Path(folder).expanduser().resolve()
        record, weights = read_run(path), result(path)
        if weights is None:
            raise UserError(f"{path} has not finished: repeat its training command to resume it")
        return cls(path, record, weights)

    @property
    def recipe(self) -> Recipe:
        """With all that the run inherited."""
        return self.record.recipe

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"
