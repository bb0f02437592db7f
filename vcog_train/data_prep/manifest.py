"""A prepared folder's manifest.json."""

from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, model_validator

from vcog_train.config import Exposure, Generator
from vcog_train.data_prep.stored import Stored
from vcog_train.files import write_json
from vcog_train.suites import GENERATED
from vcog_train.suites.exposure import exposure_of_format_1

MANIFEST = "manifest.json"


class Settings(BaseModel, frozen=True):
    """Those under `data.` that made the folder, and the seed that ordered its options."""

    split: str
    split_seed: int
    reasoning: str
    think: bool
    contrast: bool = False
    limit: int | None = None
    seed: int
    generator: Generator | None = None
    teacher: str | None = None


class LeftOut(BaseModel, frozen=True):
    id: str
    split: str
    reason: str


class SplitOverlap(BaseModel, frozen=True):
    """How many of the `total` puzzles of `split` share each thing with a puzzle of the `earlier` split."""

    split: str
    earlier: str = Field(validation_alias=AliasChoices("with", "earlier"), serialization_alias="with")
    total: int
    template: int
    puzzle: int  # every pixel
    matrix: int  # near-identical or recoloured
    examples: list[tuple[str, str]]  # the ids of some puzzles with such a matrix, and of their twins


class Overlap(BaseModel, frozen=True):
    repeats: int  # puzzles with the pixels of another, in any split
    pairs: list[SplitOverlap]


class Manifest(Stored, frozen=True):
    """The puzzles that an evaluation keeps for its report have only `benchmarks` and `files`."""

    format: int = 2  # the rows of format 1 have no sketch
    source: str = ""
    fingerprint: str = ""
    settings: Settings | None = None
    benchmarks: list[str]
    exposure: list[Exposure] = Field(default_factory=list)  # of the training split
    counts: dict[str, int] = Field(default_factory=dict)
    templates: dict[str, list[str]] = Field(default_factory=dict)
    left_out: list[LeftOut] = Field(default_factory=list)
    kept_in_order: dict[str, int] = Field(default_factory=dict)  # for their reasoning's sake, by their keys' letters
    files: dict[str, str] = Field(default_factory=dict)  # the digest of each split's file
    overlap: Overlap | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: object) -> object:
        if not isinstance(values, dict) or "exposure" in values or "settings" not in values:
            return values
        is_generated = GENERATED.name in values.get("benchmarks", ())
        return values | {"exposure": exposure_of_format_1(values.get("resembles_raven", False), is_generated)}

    def write(self, folder: Path) -> None:
        write_json(
            folder / MANIFEST, self.model_dump(mode="json", by_alias=True, include={"format", *self.model_fields_set})
        )
