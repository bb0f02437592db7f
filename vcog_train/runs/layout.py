"""The names of the files and folders in a run, a checkpoint and an export."""

import re
from pathlib import Path

RUN_RECORD = "run.json"
EXPORT_RECORD = "vcog.json"  # the same record without local paths
OWN_RECORD = "vcog_run.json"  # likewise, in each checkpoint and result, since those get copied and uploaded
ADAPTER_CONFIG = "adapter_config.json"
LOG = "log.jsonl"
SEAL = "complete.json"  # written last into a checkpoint: the digest of each file
DATA = "data"  # a run's subfolder with its copy of the prepared puzzles
SCORES = "scores"  # a run's subfolder with the metrics of its evaluations
ADAPTER, FULL_MODEL = "adapter", "model"  # a finished run has one of these subfolders
INITIAL = "initial"  # a run's subfolder with the random model that it started from
PERCEPTION = "perception"  # a run's subfolder with its first stage, which is laid out as a run itself
RESUME = "resume"  # a checkpoint's subfolder with the optimiser's state


def is_full_model(weights: Path) -> bool:
    """Whether a run's checkpoint or result is a full model rather than an adapter."""
    # Some trainers save the base's config beside an adapter.
    return (weights / "config.json").is_file() and not (weights / ADAPTER_CONFIG).is_file()


def result(run: Path) -> Path | None:
    """The final adapter or full model, once the run has finished."""
    return next((run / name for name in (ADAPTER, FULL_MODEL) if (run / name).is_dir()), None)


def named_step(folder: Path) -> int | None:
    """The step in a folder's name, if it is named as a checkpoint."""
    return checkpoint_step(folder) if re.fullmatch(r"checkpoint-\d+", folder.name) else None


def checkpoint_step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def checkpoints(run: Path) -> list[Path]:
    found = (path for path in run.glob("checkpoint-*") if named_step(path) is not None)
    return sorted(found, key=checkpoint_step)
