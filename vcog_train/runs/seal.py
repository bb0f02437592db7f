"""Whether a checkpoint or a run's result is complete, unchanged, and saved by the run that it lies in."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from vcog_train.errors import UserError
from vcog_train.files import file_digest, read_json, read_versioned, write_json
from vcog_train.runs.layout import ADAPTER_CONFIG, OWN_RECORD, RESUME, SEAL, is_full_model, named_step
from vcog_train.runs.record import RunRecord, read_run

SEAL_FORMAT = 1


class Seal(BaseModel):
    format: int = SEAL_FORMAT
    files: dict[str, str]  # each one's digest, under its path in the folder

    @classmethod
    def of(cls, folder: Path) -> "Seal":
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return cls(files={path.relative_to(folder).as_posix(): file_digest(path) for path in files})

    @classmethod
    def find(cls, folder: Path) -> "Seal | None":
        """None also for one that a kill has torn."""
        try:
            return cls.model_validate(read_versioned(folder / SEAL, SEAL_FORMAT))
        except (UserError, ValidationError):
            return None

    def write(self, folder: Path) -> None:
        write_json(folder / SEAL, self.model_dump())


def damage(folder: Path, resuming: bool) -> str | None:
    """What is wrong with one of a run's checkpoints or with its result, if anything."""
    if problem := broken_seal(folder, resuming):
        return problem
    return None if is_saved_by(read_run(folder.parent), folder) else "another run saved it"


def broken_seal(folder: Path, resuming: bool) -> str | None:
    seal = Seal.find(folder)
    if seal is None:
        return f"{SEAL} is missing or unreadable"
    for name, digest in seal.files.items():
        if resuming or not name.startswith(f"{RESUME}/"):
            if not (folder / name).is_file():
                return f"{name} is missing"
            if name != ADAPTER_CONFIG and file_digest(folder / name) != digest:  # users do edit the base's path
                return f"{name} has changed since it was saved"
    return None


def is_saved_by(record: RunRecord, weights: Path) -> bool:
    """Whether these weights are that run's. Those of format 1 do not say, so there it is whether they could be."""
    if (weights / OWN_RECORD).is_file():
        return RunRecord.read(weights / OWN_RECORD).started == record.started
    recipe = record.recipe
    is_past_the_end = record.outcome is not None and (named_step(weights) or 0) > record.outcome.steps
    if record.first_format > 1 or is_past_the_end or is_full_model(weights) != recipe.full_finetuning:
        return False
    if recipe.full_finetuning:
        return True
    config = read_json(weights / ADAPTER_CONFIG)
    return (config["r"], config["lora_alpha"]) == (recipe.lora.rank, recipe.lora.alpha)
