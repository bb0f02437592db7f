"""An export's vcog.json: its run's record without local paths, and what the export adds."""

from typing import Self

from pydantic import BaseModel, ValidationInfo, field_validator

from vcog_train.runs.metrics import Score
from vcog_train.runs.record import RunRecord


class Accuracy(BaseModel, frozen=True):
    correct: int
    total: int
    accuracy: float
    interval: tuple[float, float]


class CardScore(Accuracy, frozen=True):
    """One benchmark of one evaluation, on puzzles that were not seen in training unless every one was."""

    benchmark: str
    source: str
    split: str  # data.split
    scored: list[str]  # the names of the splits
    limit: int | None
    not_scored: dict[str, int] = {}
    examples: list[str] = []
    protocol: list[str]  # whatever is unlike a plain evaluation
    version: str | None = None  # of the vcog-train that scored it; 0.1.0 did not say
    chance: float | None
    statuses: dict[str, int]
    options_only: Score | None
    without_option_images: int | None = None
    by_training: dict[str, Score]
    including_seen: Accuracy | None = None
    in_format: float | None = None

    def _from_format_1(self) -> Self:
        """Its score included the puzzles that were seen in training."""
        if self.by_training.keys() != {"seen", "unseen"}:
            return self
        unseen = self.by_training["unseen"].model_dump(include=set(Accuracy.model_fields))
        return self.model_copy(update={**unseen, "including_seen": Accuracy(**dict(self))})


class ExportCheck(BaseModel, frozen=True):
    """The export, reloaded with stock transformers, against the run's own weights."""

    puzzles: int
    logit_difference: float  # the largest
    tokens: int
    same_tokens: int  # places where the likeliest token is the same
    same_answers: int
    update_error: float | None = None  # of a merge: the error from rounding, as a share of the adapter's update


class ExportDetails(BaseModel, frozen=True):
    merged: bool
    model_type: str
    dtype: str
    unquantized_modules: list[str] | None  # of an adapter on a 4-bit base
    adapter: str | None  # its digest; None after full fine-tuning
    copy_of: dict[str, str] | None  # this export's fingerprint -> that of the same weights in the run
    checkpoint: int | None
    files: list[str]
    scores: list[CardScore]
    check: ExportCheck


class ExportRecord(RunRecord):
    export: ExportDetails

    @field_validator("export")
    @classmethod
    def _migrated(cls, export: ExportDetails, info: ValidationInfo) -> ExportDetails:
        if info.data.get("format") != 1:
            return export
        return export.model_copy(update={"scores": [score._from_format_1() for score in export.scores]})
