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
from vcog_train.runs.resolving import METRICS_FORMAT, SCORES, ResolvedModel

log = logging.getLogger(__name__)

_SCORE = ("correct", "total", "accuracy", "interval")
_FIGURES = (*_SCORE, "chance", "statuses", "options_only", "by_training", "including_seen", "in_format")
_RAVENS = ("raven", "i-raven", "raven-fair")
_NOT_PROTOCOL = ("adapter", "base", "processor", "prompt", "samples", "likelihood", "wording")
_PLAIN = Eval().model_dump(include={"examples", "rounds", "inputs"})


def own_scores(resolved: ResolvedModel, base: Base, given: Sequence[str]) -> list[dict[str, Any]]:
    """One entry for each benchmark of each evaluation that the run has recorded or that is `given`."""
    assert resolved.record
    own_weights = ("adapter", adapter_digest(resolved.adapter)) if resolved.adapter else ("base", base.fingerprint)
    evaluations = []

    def is_own(metrics: dict[str, Any]) -> bool:
        settings = metrics.get("settings", {})
        return own_weights in settings.items() and bool(settings.get("adapter")) == bool(resolved.adapter)

    for path in sorted((resolved.run / SCORES).glob("*.json")) if resolved.run else ():
        try:
            evaluations.append(read_versioned(path, METRICS_FORMAT))
        except UserError as error:
            log.warning("Leaving a score off the card: %s", error)
    for name in given:
        path = Path(name).expanduser()
        evaluations.append(read_versioned(path if path.is_file() else path / "metrics.json", METRICS_FORMAT))
        if not is_own(evaluations[-1]):
            raise UserError(f"scores={name} is not an evaluation of {resolved.weights}, so it cannot go on its card")
    own = {digest_of(e["settings"]): e for e in evaluations if is_own(e)}
    return [
        {"benchmark": name, **metrics["data"], "protocol": _protocol(metrics["settings"], resolved.record, base)}
        | {"version": metrics.get("version"), "scored": _scored(name, result, metrics["data"]["scored"])}
        | _figures(result, metrics["format"])
        for metrics in own.values()
        for name, result in metrics["benchmarks"].items()
    ]


def _scored(benchmark: str, result: dict[str, Any], splits: list[str]) -> list[str]:
    """An evaluation lists its splits once for all benchmarks. RAVEN and its variants, and only they, are in `raven`."""
    if "raven" in splits and (benchmark in _RAVENS or "by_configuration" in result):
        return ["raven"]
    return splits


def _figures(result: dict[str, Any], metrics_format: int) -> dict[str, Any]:
    """The score leaves out seen puzzles, unless all were seen. In format 1 it had them, and the rest in a breakdown."""
    figures = {key: result.get(key) for key in _FIGURES}
    groups = figures["by_training"] or {}
    if metrics_format == 1 and groups.keys() >= {"seen", "unseen"}:
        figures["including_seen"] = {key: result[key] for key in _SCORE}
        figures |= {key: groups["unseen"][key] for key in _SCORE}
    return figures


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
