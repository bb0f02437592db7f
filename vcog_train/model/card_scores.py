"""The evaluations that belong on a model card: those of these very weights, each with how it was made."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.files import digest_of, read_versioned
from vcog_train.model.adapters import adapter_digest
from vcog_train.model.loading import Base
from vcog_train.model.provenance import without_paths
from vcog_train.model.runs import METRICS_FORMAT, SCORES, Located

log = logging.getLogger(__name__)

_FIGURES = ("correct", "total", "accuracy", "interval", "chance", "statuses", "options_only", "by_training")
_NOT_PROTOCOL = ("adapter", "base", "processor", "prompt", "samples", "likelihood", "wording")
_PLAIN = Eval().model_dump(include={"examples", "rounds", "inputs"})


def own_scores(located: Located, base: Base, given: Sequence[str]) -> list[dict[str, Any]]:
    """One entry for each benchmark of each evaluation that the run has recorded or that is `given`."""
    assert located.run and located.record
    own_weights = ("adapter", adapter_digest(located.adapter)) if located.adapter else ("base", base.fingerprint)
    evaluations = []

    def is_own(metrics: dict[str, Any]) -> bool:
        settings = metrics.get("settings", {})
        return own_weights in settings.items() and bool(settings.get("adapter")) == bool(located.adapter)

    for path in sorted((located.run / SCORES).glob("*.json")):
        try:
            evaluations.append(read_versioned(path, METRICS_FORMAT))
        except UserError as error:
            log.warning("Leaving a score off the card: %s", error)
    for name in given:
        path = Path(name).expanduser()
        evaluations.append(read_versioned(path if path.is_file() else path / "metrics.json", METRICS_FORMAT))
        if not is_own(evaluations[-1]):
            raise UserError(f"scores={name} is not an evaluation of {located.weights}, so it cannot go on its card")
    own = {digest_of(e["settings"]): e for e in evaluations if is_own(e)}
    return [
        {"benchmark": name, **metrics["data"], "protocol": _protocol(metrics["settings"], located.record, base)}
        | {key: result.get(key) for key in _FIGURES}
        for metrics in own.values()
        for name, result in metrics["benchmarks"].items()
    ]


def _protocol(settings: dict[str, Any], record: dict[str, Any], base: Base) -> list[str]:
    """Every setting is listed unless it is switched off, so that no new kind of evaluation can pass for the plain."""
    departures = {
        "another prompt than in training": settings["prompt"] != record["prompt"],
        "another image size or processor than in training": settings["processor"] != base.processor_digest,
        "on another copy or version of the base model": bool(settings["adapter"])
        and settings["base"] != record["base"]["fingerprint"],
    }
    rest = without_paths({key: value for key, value in settings.items() if key not in _NOT_PROTOCOL})
    on = {key: value for key, value in rest.items() if value is not None and value is not False}
    listed = [f"{key}={value}" for key, value in on.items() if value != _PLAIN.get(key)]
    return [text for text, applies in departures.items() if applies] + listed
