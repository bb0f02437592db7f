"""How a scored model was trained. An evaluation keeps this, so that a report can say it without the run."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from vcog_train.errors import UserError
from vcog_train.files import read_versioned, write_json
from vcog_train.runs.binding import binding_settings
from vcog_train.runs.layout import ADAPTER, FULL_MODEL
from vcog_train.runs.record import RunRecord

FORMAT = 1
TRAINING = "training.json"

_MAY_HOLD_PATHS = ("data.image_root", "data.teacher.")


class Training(BaseModel, frozen=True):
    """It gets published with the scores, so it holds no local path."""

    format: int = FORMAT
    started: str  # as in the run's record, by which a report knows the run
    base: str | None  # None for a model that started from random weights
    summary: str  # the next two in a few words
    recipe: str
    data: str
    settings: dict[str, object]

    @classmethod
    def of(cls, record: RunRecord, step: int | None = None) -> Self:
        """`step` is a checkpoint's."""
        base, data = Path(record.base.name), trained_on(record)
        if step is not None:
            data += f", as saved at update {step}"
        for parent in record.ancestors:
            data += f"; before that, {parent.source} ({parent.method.upper()})"
        origin = "a curriculum" if record.recipe.data.curriculum.enabled else f"{record.data.source} puzzles"
        settings = binding_settings(record.recipe)
        return cls(
            started=record.started,
            base=None if record.from_scratch else folder_name(base) if base.is_absolute() else record.base.name,
            summary=f"{origin}, by {_method(record)}",
            recipe=_recipe(record),
            data=data,
            settings={key: value for key, value in settings.items() if not key.startswith(_MAY_HOLD_PATHS)},
        )

    @classmethod
    def find(cls, evaluation: Path) -> Self | None:
        path = evaluation / TRAINING
        try:
            return cls.model_validate(read_versioned(path, FORMAT)) if path.exists() else None
        except ValidationError:
            raise UserError(f"{path} is damaged: delete it, since no score depends on it") from None

    def write(self, evaluation: Path) -> None:
        write_json(evaluation / TRAINING, self.model_dump(mode="json"))


def folder_name(path: Path) -> str:
    """A model's, without the rest of its path. The parts of all runs have the same names, so they keep their run's."""
    is_part_of_run = path.name.startswith(("checkpoint-", ADAPTER)) or path.name == FULL_MODEL
    return f"{path.parent.name}/{path.name}" if is_part_of_run else path.name


def trained_on(run: RunRecord) -> str:
    stored, outcome = run.data.counts.get("train", 0), run.outcome
    origin = f"{stored} puzzles from {run.data.source} (data.split={run.recipe.data.split})"
    if outcome and not outcome.puzzles_seen:
        return f"single cells alone, in {outcome.steps} updates"
    updates = f" in {outcome.steps} updates" if outcome else ""
    if not run.recipe.data.curriculum.enabled:
        return f"{origin} for {outcome.puzzles_seen / stored:.2f} epochs{updates}" if outcome else origin
    size = f" of {outcome.puzzles_seen} puzzles" if outcome else ""
    mixed = f", mixed with {origin}{',' if outcome else ''}" if stored else ""
    return f"a curriculum{size}{mixed}{updates}"


def _method(run: RunRecord) -> str:
    return f"{run.recipe.train.method.upper()} {'with' if run.prompt.think else 'without'} reasoning"


def _recipe(run: RunRecord) -> str:
    recipe = run.recipe
    adapter = f"LoRA of rank {recipe.lora.rank} on {', '.join(recipe.lora.targets)}"
    parts = [
        _method(run),
        "all weights" if recipe.full_finetuning else adapter,
        f"learning rate {recipe.train.learning_rate:g}",
    ]
    if run.perception:
        parts.append(f"a perception stage of {run.perception.cells:,} cells")
    return "; ".join(parts)
