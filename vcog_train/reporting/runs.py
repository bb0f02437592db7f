"""Finding the run that an evaluation scored. Results hold no path, so it is known by its record or its weights."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.evaluation.trained import Training
from vcog_train.reporting.folders import run_record
from vcog_train.runs.layout import RUN_RECORD, SCORES
from vcog_train.runs.metrics import Metrics
from vcog_train.runs.record import RunRecord
from vcog_train.studies.specification import RUNS

Weights = tuple[object, object]  # the digests of a base model and of its adapter


def weights_of(metrics: Metrics) -> Weights | None:
    """None for any responder but a local model."""
    settings = metrics.settings or {}
    return (settings["base"], settings.get("adapter")) if "base" in settings else None


class Runs:
    """Those that were given, and those that lie near an evaluation or in ./runs."""

    def __init__(self, given: Mapping[Path, RunRecord]) -> None:
        self._given = list(given)
        self._records: dict[Path, RunRecord | None] = dict(given)

    def find(self, metrics: Metrics, training: Training | None, folder: Path | None) -> tuple[Path, RunRecord] | None:
        weights = weights_of(metrics)
        if weights is None:
            return None
        for run in dict.fromkeys([*self._given, *_near(folder)]):
            if run not in self._records:
                self._records[run] = run_record(run)
            record = self._records[run]
            if record and (record.started == training.started if training else weights in _scored_weights(run)):
                return run, record
        return None


def _near(evaluation: Path | None) -> Iterator[Path]:
    for place in [*(evaluation.parents[:2] if evaluation else ()), Path.cwd()]:
        for pattern in (RUN_RECORD, f"*/{RUN_RECORD}", f"{RUNS}/*/{RUN_RECORD}"):
            yield from sorted(path.parent.resolve() for path in place.glob(pattern))


def _scored_weights(run: Path) -> Iterator[Weights | None]:
    """A run keeps the metrics of its evaluations."""
    for path in run.glob(f"{SCORES}/*.json"):
        with suppress(UserError):
            yield weights_of(Metrics.read(path))
