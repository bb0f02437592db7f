"""What a run says about itself: in `run.json`, in each checkpoint's `vcog_run.json`, and in an export's `vcog.json`."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from vcog_train.chat import Prompt
from vcog_train.config import NANO, Exposure, Generator, Recipe
from vcog_train.errors import UserError
from vcog_train.files import read_versioned, write_json
from vcog_train.runs.layout import RUN_RECORD
from vcog_train.runs.shown import Shown
from vcog_train.suites import GENERATED
from vcog_train.suites.exposure import exposure_of_format_1

RUN_FORMAT = 2

Json = dict[str, Any]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)
    _omitted_if_none: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> Json:
        values: Json = dump(self)
        return {key: value for key, value in values.items() if value is not None or key not in self._omitted_if_none}


class BaseRecord(_Part):
    """The pretrained model."""

    _omitted_if_none = ("content", "on_hub")

    name: str
    revision: str | None
    fingerprint: str  # a Hub commit, or a digest of the files
    content: str | None = None  # a digest of the files, which format 1 lacks for a model on the Hub
    on_hub: bool | None = None  # said once `name` is no longer a local path


class DataRecord(_Part):
    source: str  # with no local path
    counts: dict[str, int]
    benchmarks: list[str]  # the parents' too, since their licences carry over
    fingerprint: str
    raven_on_hub: str | None = None  # the source whose RAVEN puzzles training had no need to download
    exposure: list[Exposure]  # the parents' too


class SeenRecord(_Part):
    """What the weights were trained on, in this run and all before it. `data_prep.seen.Seen` compares with it."""

    templates: list[str]
    never_streamed: list[str] | None  # templates that every curriculum left out
    sketches: str  # of the matrices, joined, in base64
    curricula: list[Generator]
    complete: bool


class ParentRecord(_Part):
    """The run that a run started from."""

    name: str
    method: str
    reasoning: str
    source: str
    adapter: str | None  # its digest. A full model is the run's base, which has a fingerprint
    from_scratch: bool
    parent: "ParentRecord | None"


class MemoryPlanRecord(_Part):
    packs_per_update: int
    checkpointing: bool
    pack_tokens: int
    decoded_rows: int


class Outcome(_Part):
    _omitted_if_none = ("validation_reward", "validation_accuracy")

    steps: int
    puzzles_seen: int
    puzzles_per_second: float
    validation_loss: float | None
    validation_reward: float | None = None
    validation_accuracy: float | None = None
    wrapper: str  # the class that the trainer ran the model in
    parameters_per_rank: list[int]
    optimised_per_rank: list[int]

    def __str__(self) -> str:
        scores = {"loss": self.validation_loss, "reward": self.validation_reward, "accuracy": self.validation_accuracy}
        shown = [f"validation {name} {value:.4f}" for name, value in scores.items() if value is not None]
        return ", ".join([f"{self.puzzles_per_second:.2f} puzzles a second", *shown])


class PerceptionRecord(_Part):
    """A finished perception stage."""

    cells: int
    source_cells: int  # of these, cut from training puzzles
    steps: int
    seconds: float
    # For `generated` cells and for those of the `source`'s validation puzzles: the share of each attribute's values
    # that are right given the true words before them, and under `cell` the share of cells with every word right.
    # `generated_rows` and `source_rows` are the same for samples of eight cells.
    accuracy: dict[str, dict[str, float]]

    def __str__(self) -> str:
        titles = {"generated": "new generated cells", "source": "cells of validation puzzles"}
        titles |= {f"{origin}_rows": f"{title}, eight at a time" for origin, title in titles.items()}
        sentences = [f"{self.cells:,} cells in {self.steps:,} updates, {self.source_cells:,} of them from puzzles."]
        for origin, shares in self.accuracy.items():
            listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            sentences.append(f"Right on {titles[origin]}: {listed}.")
        return " ".join(sentences)


# In the file, these fields of each part stand at the top level.
_LIFTED = {
    "memory_plan": tuple(MemoryPlanRecord.model_fields),
    "seen": ("templates", "never_streamed"),
    "outcome": tuple(Outcome.model_fields),
}


class RunRecord(BaseModel):
    """`model_validate` takes the layout of the file, in any format, and `model_dump` gives it."""

    model_config = ConfigDict(frozen=True, extra="allow")  # what a later release adds is passed on

    format: int = RUN_FORMAT
    first_format: int = RUN_FORMAT  # that the run was started in; a later release may have resumed or exported it
    started: str  # which also tells one run from another
    recipe: Recipe = Field(repr=False)
    base: BaseRecord
    prompt: Prompt = Field(repr=False)
    shown: Shown = Field(default=Shown(), repr=False)
    data: DataRecord
    versions: dict[str, str] = Field(repr=False)
    dtype: str
    device: str
    backend: str
    world_size: int
    memory_plan: MemoryPlanRecord
    seen: SeenRecord = Field(repr=False)
    held_out_templates: list[str] = Field(repr=False)
    parent: ParentRecord | None
    perception: PerceptionRecord | None = None  # once this run's own perception stage has finished
    outcome: Outcome | None = None  # once the run has finished
    checkpoint: int | None = None  # the step, in a checkpoint's own record

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_versioned(path, RUN_FORMAT))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise UserError(f"{path} is damaged, or vcog-train did not write it ({place}: {problem['msg']})") from None

    def write(self, path: Path) -> None:
        write_json(path, self.stored())

    def stored(self) -> Json:
        return self.model_dump(mode="json")

    @property
    def ancestors(self) -> list[ParentRecord]:
        """The runs that the weights went through before this one, the latest first."""
        found, parent = [], self.parent
        while parent:
            found.append(parent)
            parent = parent.parent
        return found

    @property
    def from_scratch(self) -> bool:
        """Whether the first run of this one's line started from random weights."""
        return self.parent.from_scratch if self.parent else self.base.name == NANO

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, values: object) -> object:
        if not isinstance(values, dict) or "memory_plan" in values:
            return values
        values = _from_format_1(values) if values.get("format") == 1 else dict(values)
        if isinstance(values.get("data"), dict):
            values["data"] = _with_exposure(values["data"], values.get("never_streamed") is not None)
        for part, keys in _LIFTED.items():
            if lifted := {key: values.pop(key) for key in keys if key in values}:
                values[part] = values.get(part, {}) | lifted
        return values

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> Json:
        values: Json = dump(self)
        if self.perception is None:
            values.pop("perception", None)
        for part, keys in _LIFTED.items():
            fields = values.pop(part, None) or {}
            values |= {key: fields.pop(key) for key in keys if key in fields}
            if fields:
                values[part] = fields
        return values

    @field_validator("recipe")
    @classmethod
    def _settled(cls, recipe: Recipe) -> Recipe:
        return recipe.settled()

    @field_serializer("recipe")
    def _without_addresses(self, recipe: Recipe) -> Json:
        """A server's address can carry credentials."""
        return recipe.model_dump(mode="json", context="all", exclude={"api": True, "data": {"teacher": {"base_url"}}})


def read_run(run: Path) -> RunRecord:
    return RunRecord.read(run / RUN_RECORD)


def _from_format_1(values: Json) -> Json:
    """Format 1 kept no sketches, and nothing of its parents' curricula."""
    data = Recipe.model_validate(values.get("recipe")).data
    seen = {"sketches": "", "curricula": [data.generator] if data.curriculum.enabled else [], "complete": False}
    return {"first_format": 1, "never_streamed": None, "seen": seen} | values


def _with_exposure(data: Json, is_streamed: bool) -> Json:
    is_generated = is_streamed or GENERATED.name in data.get("benchmarks", ())
    return {"exposure": exposure_of_format_1(data.get("resembles_raven", False), is_generated)} | data
