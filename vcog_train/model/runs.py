"""What a run, a checkpoint or an export says about the model in it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from vcog_train.chat import Prompt
from vcog_train.config import NANO
from vcog_train.errors import UserError
from vcog_train.files import file_digest, read_json, read_versioned
from vcog_train.model.hub import SMALL_FILES, WEIGHT_FILES, is_local, model_folder
from vcog_train.puzzles.names import mars_rules
from vcog_train.puzzles.puzzle import Puzzle

FORMAT = 1
METRICS_FORMAT = 2
RUN_RECORD = "run.json"
EXPORT_RECORD = "vcog.json"  # the same record without local paths
SEAL = "complete.json"  # written last into a checkpoint: the digest of each file
SCORES = "scores"  # a run's subfolder with the metrics of its evaluations
ADAPTER, WHOLE = "adapter", "model"  # a finished run has one of these subfolders
INITIAL = "initial"  # a run's subfolder with the random model that it started from
RESUME = "resume"  # a checkpoint's subfolder with the optimiser's state


@dataclass(frozen=True)
class Located:
    base: str
    revision: str | None = None
    adapter: Path | None = None
    record: dict[str, Any] | None = None  # None for a model that was not trained here
    run: Path | None = None

    @property
    def prompt(self) -> Prompt | None:
        return Prompt(**self.record["prompt"]) if self.record else None

    @property
    def weights(self) -> Path:
        """The folder of what a run has trained."""
        return self.adapter or Path(self.base)

    def has_seen(self, puzzle: Puzzle) -> bool | None:
        """Whether the weights were trained on this puzzle's template, under any name. `None` if that is not known."""
        if not self.record:
            return None
        if not self._templates.isdisjoint((puzzle.template, mars_rules().get(puzzle.template))):
            return True
        avoided = self.record.get("never_streamed")  # a curriculum's own templates are too many to list
        return False if avoided is None or puzzle.template in avoided or puzzle.benchmark == "raven" else None

    @cached_property
    def _templates(self) -> frozenset[str]:
        return frozenset(self.record["templates"] if self.record else ())

    @property
    def image_size(self) -> int | None:
        return self.record["recipe"]["image_size"] if self.record else None


def read_run(run: Path) -> dict[str, Any]:
    return read_versioned(run / RUN_RECORD, FORMAT)


def is_from_scratch(record: dict[str, Any]) -> bool:
    """Whether the first run of this one's line started from `nano`."""
    parent = record.get("parent")
    return bool(parent.get("from_scratch")) if parent else record["base"]["name"] == NANO


def is_whole(weights: Path) -> bool:
    """Whether a run's checkpoint or result is a whole model rather than an adapter."""
    return (weights / "config.json").is_file()


def result(run: Path) -> Path | None:
    """The final adapter or whole model, once the run has finished."""
    return next((run / name for name in (ADAPTER, WHOLE) if (run / name).is_dir()), None)


def locate(name: str, base: str | None = None) -> Located:
    """`name` is a Hub id or a folder: a model, an adapter, an export, a run or a checkpoint."""
    folder = model_folder(name, SMALL_FILES)
    if base and (Path(base) / RUN_RECORD).is_file() and (Path(base) / WHOLE).is_dir():
        base = str(Path(base) / WHOLE)
    run = next((place for place in (folder, folder.parent) if (place / RUN_RECORD).is_file()), None)
    if run and (run == folder or folder.name in (ADAPTER, WHOLE) or folder.name.startswith("checkpoint-")):
        record, weights = read_run(run), result(run) if run == folder else folder
        if not weights:
            newest = "".join(f", or use model={path}" for path in checkpoints(run)[-1:])
            raise UserError(f"{run} has not finished: repeat its training command to resume it{newest}")
        if problem := damage(weights, resuming=False):
            raise UserError(f"{weights} is damaged: {problem}")
        if is_whole(weights):
            if base:
                raise UserError(f"base= is for adapters, and {name} is a whole model")
            return Located(str(weights), record=record, run=run)
        trained_from = Path(record["base"]["name"])
        if not base and trained_from.is_absolute() and not trained_from.is_dir():
            raise UserError(f"the run's base model is no longer at {trained_from}: say where it is with base=MODEL")
        revision = None if base else record["base"]["revision"]
        return Located(base or record["base"]["name"], revision, weights, record, run)
    exported = read_versioned(folder / EXPORT_RECORD, FORMAT) if (folder / EXPORT_RECORD).is_file() else None
    if not (folder / "adapter_config.json").is_file():
        if base:
            raise UserError(f"base= is for adapters, and {name} is a whole model")
        return Located(name, record=exported)
    config = read_json(folder / "adapter_config.json")
    if not (base or config.get("base_model_name_or_path")):
        raise UserError(f"the adapter {name} does not name its base model: give it as base=MODEL")
    if exported and not base and not exported["base"]["on_hub"] and not is_local(config["base_model_name_or_path"]):
        raise UserError(f"the base model of {name} was a local folder: give it as base=FOLDER")
    revision = None if base else config.get("revision")
    return Located(base or config["base_model_name_or_path"], revision, model_folder(name, WEIGHT_FILES), exported)


def checkpoint_step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def checkpoints(run: Path) -> list[Path]:
    found = (path for path in run.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name))
    return sorted(found, key=checkpoint_step)


def damage(folder: Path, resuming: bool) -> str | None:
    """What is wrong with a checkpoint or final adapter, if anything."""
    try:
        digests = read_versioned(folder / SEAL, FORMAT)["files"]
    except (UserError, KeyError):
        return f"{SEAL} is missing or unreadable"
    for name, digest in digests.items():
        if resuming or not name.startswith(f"{RESUME}/"):
            if not (folder / name).is_file():
                return f"{name} is missing"
            if name != "adapter_config.json" and file_digest(folder / name) != digest:  # users do edit the base's path
                return f"{name} has changed since it was saved"
    return None
