"""An evaluation's folder: whose it is, and writing into it."""

import shutil
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import PREDICTIONS, write_predictions
from vcog_train.evaluation.reply_cache import REPLY_CACHE
from vcog_train.evaluation.result import Evaluation
from vcog_train.evaluation.trained import TRAINING
from vcog_train.files import contents, file_digest, read_versioned
from vcog_train.runs.metrics import FORMAT, METRICS, Metrics

PUZZLES = "puzzles"  # the puzzles that were scored, for `vcog report`
SUPERSEDED = "superseded"


def require_own(output: Path) -> None:
    """The folder is new, or holds an evaluation of ours, finished or not."""
    names = contents(output)
    is_unfinished = (
        REPLY_CACHE in names
        and names <= {REPLY_CACHE, PREDICTIONS, TRAINING}
        and (output / REPLY_CACHE).is_dir()
        and all(name.removesuffix(".jsonl").isdecimal() for name in contents(output / REPLY_CACHE))
    )
    is_finished = METRICS in names and "settings" in read_versioned(output / METRICS, FORMAT)
    if output.is_file() or (names and not is_unfinished and not is_finished):
        raise UserError(f"{output} already exists and is not an evaluation: choose another output=")


def store(result: Evaluation, output: Path, superseded: Metrics | None) -> None:
    """`superseded` is what the folder holds now, if a copy of that is to be kept."""
    (output / REPLY_CACHE).mkdir(parents=True, exist_ok=True)  # marks the predictions as ours until the metrics do
    if superseded:
        _keep_copy(output, superseded.version or "0.1.0")
    write_predictions(output / PREDICTIONS, result.predictions)
    if result.training:
        result.training.write(output)
    result.metrics.write(output / METRICS)  # last, since it marks the evaluation as finished


def _keep_copy(output: Path, version: str) -> None:
    names = sorted(contents(output) & {PREDICTIONS, METRICS})
    digest = "".join(file_digest(output / name)[:4] for name in names)
    folder = output / SUPERSEDED / f"{version}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(output / name, folder / name)
