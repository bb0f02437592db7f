"""Scoring replies that exist already."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.evaluation.importers import one_evaluation, read_predictions
from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.predictions import PREDICTIONS, Prediction, write_predictions
from vcog_train.evaluation.result import Evaluation
from vcog_train.files import StrPath, new_folder
from vcog_train.runs.metrics import METRICS, PLAIN, Metrics
from vcog_train.version import code_digest, version


def score(predictions: StrPath | Sequence[Prediction], output: StrPath | None = None) -> Evaluation:
    """Score an evaluation's folder, a file of ours, of another tool or of the paper's authors, or a list.

    >>> import vcog_train as vcog
    >>> result = vcog.evaluate("solver", SOURCE)
    >>> vcog.score(result.predictions[:3]).metrics.benchmarks["generated"].total
    3
    """
    if isinstance(predictions, str | os.PathLike):
        path = Path(predictions).expanduser()
        name, found = _name(path.resolve()), read_predictions(path)
    else:
        name, found = "predictions", one_evaluation(_placed(predictions))
    if not found:
        raise UserError("the list of predictions is empty")
    metrics = Metrics(
        version=version(),
        code=code_digest(),
        model=name,
        protocol=found[0].protocol or PLAIN,
        benchmarks=measure(found),
    )
    folder = Path(output).expanduser() if output else None
    if folder:
        with new_folder(folder, last=[METRICS]) as stage:
            write_predictions(stage / PREDICTIONS, found)
            metrics.write(stage / METRICS)
    return Evaluation(metrics, found, folder)


def _placed(predictions: Iterable[object]) -> Iterator[tuple[str, Prediction]]:
    for index, prediction in enumerate(predictions):
        if not isinstance(prediction, Prediction):
            raise UserError(
                f"predictions[{index}] is of type {type(prediction).__name__}: give a Prediction, or a file"
            )
        yield f"predictions[{index}]", prediction


def _name(path: Path) -> str:
    if path.is_dir():
        return path.name
    return path.parent.name if path.name == PREDICTIONS else path.stem
