"""From what `model=` names, to the base model, the adapter and the record of the run that trained it."""

from dataclasses import dataclass
from pathlib import Path

from vcog_train.chat import Prompt
from vcog_train.errors import UserError
from vcog_train.files import read_json
from vcog_train.runs.layout import (
    ADAPTER,
    ADAPTER_CONFIG,
    EXPORT_RECORD,
    FULL_MODEL,
    OWN_RECORD,
    RUN_RECORD,
    checkpoints,
    is_full_model,
    named_step,
    result,
)
from vcog_train.runs.model_files import NOT_WEIGHTS, PICKLED_FILES, SMALL_FILES, WEIGHT_FILES, is_local, model_folder
from vcog_train.runs.record import RunRecord, read_run
from vcog_train.runs.seal import Seal, broken_seal, is_saved_by


@dataclass(frozen=True)
class ResolvedModel:
    base: str
    revision: str | None = None
    adapter: Path | None = None
    record: RunRecord | None = None  # None for a model that was not trained here
    run: Path | None = None  # None also for a folder that was copied out of its run
    step: int | None = None  # of a checkpoint
    lost_record: bool = False  # trained here, by a release that left the record in the run alone

    @property
    def prompt(self) -> Prompt | None:
        return self.record.prompt if self.record else None

    @property
    def weights(self) -> Path:
        """The folder of what a run has trained."""
        return self.adapter or Path(self.base)

    @property
    def image_size(self) -> int | None:
        return self.record.recipe.image_size if self.record else None


def resolve_model(name: str, base: str | None = None, *, fetch_adapter: bool = True) -> ResolvedModel:
    """`name` is a Hub id or a folder: a model, an adapter, an export, a run or a checkpoint."""
    folder = model_folder(name, SMALL_FILES)
    if base and (Path(base) / RUN_RECORD).is_file() and (Path(base) / FULL_MODEL).is_dir():
        base = str(Path(base) / FULL_MODEL)
    if (folder / RUN_RECORD).is_file() and not Seal.find(folder):
        if not (weights := result(folder)):
            newest = "".join(f", or use model={path}" for path in checkpoints(folder)[-1:])
            raise UserError(f"{folder} has not finished: repeat its training command to resume it{newest}")
        name, folder = str(weights), weights
    if _is_placed_in_run(folder):
        if problem := broken_seal(folder, resuming=False):
            raise UserError(f"{folder} is damaged: {problem}")
        record = read_run(folder.parent)
        if is_saved_by(record, folder):
            return _in_run(folder, record, base)
    resolved = _on_its_own(name, folder, base)
    if resolved.adapter and fetch_adapter:
        model_folder(name, [*WEIGHT_FILES, *PICKLED_FILES], folder.name, but=NOT_WEIGHTS)
    return resolved


def lost_record_message(weights: Path) -> str:
    return (
        f"{weights} was copied out of a run of vcog-train 0.1.0, and lacks the record of its prompt, image size, base "
        f"model and training puzzles: copy that run's {RUN_RECORD} into this folder"
    )


def refuse_base(name: str, base: str | None) -> None:
    if base:
        raise UserError(f"base= is for adapters, and {name} is a full model")


def _in_run(weights: Path, record: RunRecord, base: str | None) -> ResolvedModel:
    run, own = weights.parent, weights / OWN_RECORD
    step = RunRecord.read(own).checkpoint if own.is_file() else named_step(weights)
    if is_full_model(weights):
        refuse_base(str(weights), base)
        return ResolvedModel(str(weights), record=record, run=run, step=step)
    if not base:
        _require_present(record.base.name)
    revision = record.base.revision if base in (None, record.base.name) else None
    return ResolvedModel(base or record.base.name, revision, weights, record, run, step)


def _on_its_own(name: str, folder: Path, base: str | None) -> ResolvedModel:
    record = _carried_record(folder)
    step = record.checkpoint if record else None
    lost_record = record is None and Seal.find(folder) is not None
    if not (folder / ADAPTER_CONFIG).is_file():
        refuse_base(name, base)
        return ResolvedModel(name, record=record, step=step, lost_record=lost_record)
    config = read_json(folder / ADAPTER_CONFIG)
    named, revision = config.get("base_model_name_or_path"), config.get("revision")
    if base:
        named, revision = base, revision if base == named else None
    elif not named:
        raise UserError(f"the adapter {name} does not name its base model: give it as base=MODEL")
    elif record and record.base.revision and _is_gone(named):  # a snapshot in another machine's Hub cache
        named, revision = record.base.name, record.base.revision
    elif record and record.base.on_hub is False and named == record.base.name and not is_local(named):
        raise UserError(f"the base model of {name} was a local folder: give it as base=FOLDER")
    else:
        _require_present(named)
    return ResolvedModel(named, revision, folder, record, step=step, lost_record=lost_record)


def _carried_record(folder: Path) -> RunRecord | None:
    for name in (OWN_RECORD, EXPORT_RECORD):
        if (folder / name).is_file():
            return RunRecord.read(folder / name)
    if not (folder / RUN_RECORD).is_file():
        return None
    record = read_run(folder)  # put there by the user, as `lost_record_message` asks
    if not is_saved_by(record, folder):
        raise UserError(f"{folder / RUN_RECORD} is not the record of the run that saved the weights beside it")
    return record.model_copy(update={"checkpoint": named_step(folder)})


def _is_placed_in_run(folder: Path) -> bool:
    has_our_name = folder.name in (ADAPTER, FULL_MODEL) or named_step(folder) is not None
    return has_our_name and (folder.parent / RUN_RECORD).is_file()


def _is_gone(base: str) -> bool:
    return Path(base).is_absolute() and not Path(base).is_dir()


def _require_present(base: str) -> None:
    if _is_gone(base):
        raise UserError(f"the adapter's base model is no longer at {base}: say where it is with base=MODEL")
