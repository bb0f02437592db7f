"""What a run, a checkpoint or an export says about the model in it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcog_train.chat import Prompt
from vcog_train.config import NANO, Recipe
from vcog_train.errors import UserError
from vcog_train.files import file_digest, read_json, read_versioned
from vcog_train.runs.model_files import NOT_WEIGHTS, PICKLED_FILES, SMALL_FILES, WEIGHT_FILES, is_local, model_folder

RUN_FORMAT = 2
EXPORT_FORMAT = 2
SEAL_FORMAT = 1
METRICS_FORMAT = 2
RUN_RECORD = "run.json"
EXPORT_RECORD = "vcog.json"  # the same record without local paths
OWN_RECORD = "vcog_run.json"  # likewise, in each checkpoint and result, since those get copied and uploaded
ADAPTER_CONFIG = "adapter_config.json"
SEAL = "complete.json"  # written last into a checkpoint: the digest of each file
SCORES = "scores"  # a run's subfolder with the metrics of its evaluations
ADAPTER, FULL_MODEL = "adapter", "model"  # a finished run has one of these subfolders
INITIAL = "initial"  # a run's subfolder with the random model that it started from
RESUME = "resume"  # a checkpoint's subfolder with the optimiser's state


@dataclass(frozen=True)
class ResolvedModel:
    base: str
    revision: str | None = None
    adapter: Path | None = None
    record: dict[str, Any] | None = None  # None for a model that was not trained here
    run: Path | None = None  # None also for a folder that was copied out of its run
    step: int | None = None  # of a checkpoint
    lost_record: bool = False  # trained here, by a release that left the record in the run alone

    @property
    def prompt(self) -> Prompt | None:
        return Prompt(**self.record["prompt"]) if self.record else None

    @property
    def weights(self) -> Path:
        """The folder of what a run has trained."""
        return self.adapter or Path(self.base)

    @property
    def image_size(self) -> int | None:
        return self.record["recipe"]["image_size"] if self.record else None


def read_run(run: Path) -> dict[str, Any]:
    return read_versioned(run / RUN_RECORD, RUN_FORMAT)


def first_format(record: dict[str, Any]) -> int:
    """The format that a run was started in. A later release may have resumed or exported it."""
    return int(record.get("first_format", record["format"]))


def is_from_scratch(record: dict[str, Any]) -> bool:
    """Whether the first run of this one's line started from `nano`."""
    parent = record.get("parent")
    return bool(parent.get("from_scratch")) if parent else record["base"]["name"] == NANO


def is_whole(weights: Path) -> bool:
    """Whether a run's checkpoint or result is a whole model rather than an adapter."""
    # Some trainers save the base's config beside an adapter.
    return (weights / "config.json").is_file() and not (weights / ADAPTER_CONFIG).is_file()


def result(run: Path) -> Path | None:
    """The final adapter or whole model, once the run has finished."""
    return next((run / name for name in (ADAPTER, FULL_MODEL) if (run / name).is_dir()), None)


def resolve_model(name: str, base: str | None = None) -> ResolvedModel:
    """`name` is a Hub id or a folder: a model, an adapter, an export, a run or a checkpoint."""
    folder = model_folder(name, SMALL_FILES)
    if base and (Path(base) / RUN_RECORD).is_file() and (Path(base) / FULL_MODEL).is_dir():
        base = str(Path(base) / FULL_MODEL)
    if (folder / RUN_RECORD).is_file() and not _is_sealed(folder):
        if not (weights := result(folder)):
            newest = "".join(f", or use model={path}" for path in checkpoints(folder)[-1:])
            raise UserError(f"{folder} has not finished: repeat its training command to resume it{newest}")
        name, folder = str(weights), weights
    if _is_placed_in_run(folder):
        if problem := _broken_seal(folder, resuming=False):
            raise UserError(f"{folder} is damaged: {problem}")
        if _saved_by(read_run(folder.parent), folder):
            return _in_run(folder, base)
    return _on_its_own(name, folder, base)


def _in_run(weights: Path, base: str | None) -> ResolvedModel:
    run, record = weights.parent, read_run(weights.parent)
    step = _own_record(weights)["checkpoint"] if (weights / OWN_RECORD).is_file() else _named_step(weights)
    if is_whole(weights):
        _refuse_base(str(weights), base)
        return ResolvedModel(str(weights), record=record, run=run, step=step)
    origin = record["base"]
    if not base:
        _require_present(origin["name"])
    revision = origin["revision"] if base in (None, origin["name"]) else None
    return ResolvedModel(base or origin["name"], revision, weights, record, run, step)


def _on_its_own(name: str, folder: Path, base: str | None) -> ResolvedModel:
    record = _carried_record(folder)
    step, lost_record = record.get("checkpoint") if record else None, not record and _is_sealed(folder)
    if not (folder / ADAPTER_CONFIG).is_file():
        _refuse_base(name, base)
        return ResolvedModel(name, record=record, step=step, lost_record=lost_record)
    config = read_json(folder / ADAPTER_CONFIG)
    named, revision = config.get("base_model_name_or_path"), config.get("revision")
    if base:
        named, revision = base, revision if base == named else None
    elif not named:
        raise UserError(f"the adapter {name} does not name its base model: give it as base=MODEL")
    elif record and record["base"]["revision"] and _is_gone(named):  # a snapshot in another machine's Hub cache
        named, revision = record["base"]["name"], record["base"]["revision"]
    elif record and record["base"].get("on_hub") is False and named == record["base"]["name"] and not is_local(named):
        raise UserError(f"the base model of {name} was a local folder: give it as base=FOLDER")
    else:
        _require_present(named)
    adapter = model_folder(name, [*WEIGHT_FILES, *PICKLED_FILES], folder.name, but=NOT_WEIGHTS)
    return ResolvedModel(named, revision, adapter, record, step=step, lost_record=lost_record)


def _carried_record(folder: Path) -> dict[str, Any] | None:
    if (folder / OWN_RECORD).is_file():
        return _own_record(folder)
    if (folder / EXPORT_RECORD).is_file():
        return read_versioned(folder / EXPORT_RECORD, EXPORT_FORMAT)
    if not (folder / RUN_RECORD).is_file():
        return None
    record = read_run(folder)  # put there by hand, as `lost_record_message` asks
    if not _saved_by(record, folder):
        raise UserError(f"{folder / RUN_RECORD} is not the record of the run that saved the weights beside it")
    return record | {"checkpoint": _named_step(folder)}


def lost_record_message(weights: Path) -> str:
    return (
        f"{weights} was copied out of a run of vcog-train 0.1.0, and lacks the record of its prompt, image size, base "
        f"model and training puzzles: copy that run's {RUN_RECORD} into this folder"
    )


def _own_record(weights: Path) -> dict[str, Any]:
    return read_versioned(weights / OWN_RECORD, RUN_FORMAT)


def _is_placed_in_run(folder: Path) -> bool:
    has_our_name = folder.name in (ADAPTER, FULL_MODEL) or _named_step(folder) is not None
    return has_our_name and (folder.parent / RUN_RECORD).is_file()


def _saved_by(record: dict[str, Any], weights: Path) -> bool:
    """Whether these weights are that run's. Those of format 1 do not say, so there it is whether they could be."""
    if (weights / OWN_RECORD).is_file():
        return bool(_own_record(weights)["started"] == record["started"])
    recipe, step = Recipe.model_validate(record["recipe"]), _named_step(weights) or 0
    if first_format(record) > 1 or step > record.get("steps", step) or is_whole(weights) != recipe.full_finetuning:
        return False
    if recipe.full_finetuning:
        return True
    config = read_json(weights / ADAPTER_CONFIG)
    return (config["r"], config["lora_alpha"]) == (recipe.lora.rank, recipe.lora.alpha)


def _refuse_base(name: str, base: str | None) -> None:
    if base:
        raise UserError(f"base= is for adapters, and {name} is a whole model")


def _is_gone(base: str) -> bool:
    return Path(base).is_absolute() and not Path(base).is_dir()


def _require_present(base: str) -> None:
    if _is_gone(base):
        raise UserError(f"the adapter's base model is no longer at {base}: say where it is with base=MODEL")


def _named_step(folder: Path) -> int | None:
    return checkpoint_step(folder) if re.fullmatch(r"checkpoint-\d+", folder.name) else None


def checkpoint_step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def checkpoints(run: Path) -> list[Path]:
    found = (path for path in run.glob("checkpoint-*") if _named_step(path) is not None)
    return sorted(found, key=checkpoint_step)


def damage(folder: Path, resuming: bool) -> str | None:
    """What is wrong with one of a run's checkpoints or with its result, if anything."""
    if problem := _broken_seal(folder, resuming):
        return problem
    return None if _saved_by(read_run(folder.parent), folder) else "another run saved it"


def _sealed_files(folder: Path) -> dict[str, str] | None:
    try:
        return read_versioned(folder / SEAL, SEAL_FORMAT).get("files")
    except UserError:
        return None


def _is_sealed(folder: Path) -> bool:
    return _sealed_files(folder) is not None


def _broken_seal(folder: Path, resuming: bool) -> str | None:
    if (digests := _sealed_files(folder)) is None:
        return f"{SEAL} is missing or unreadable"
    for name, digest in digests.items():
        if resuming or not name.startswith(f"{RESUME}/"):
            if not (folder / name).is_file():
                return f"{name} is missing"
            if name != ADAPTER_CONFIG and file_digest(folder / name) != digest:  # users do edit the base's path
                return f"{name} has changed since it was saved"
    return None
