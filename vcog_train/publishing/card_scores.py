"""The evaluations that belong on a model card: those of these very weights, each with how it was made."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.model.adapters import adapter_digest
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.provenance import without_paths
from vcog_train.runs.export_record import CardScore
from vcog_train.runs.layout import SCORES
from vcog_train.runs.metrics import BenchmarkScore, Metrics
from vcog_train.runs.record import RunRecord
from vcog_train.runs.resolving import ResolvedModel
from vcog_train.suites import RAVEN_SPLIT, benchmark_named

log = logging.getLogger(__name__)

_NOT_PROTOCOL = ("adapter", "base", "processor", "prompt", "samples", "likelihood", "wording")
_PLAIN = Eval().model_dump(include={"examples", "rounds", "inputs"})


def own_scores(resolved: ResolvedModel, base: PretrainedVLM, given: Sequence[str]) -> list[CardScore]:
    """One for each benchmark of each evaluation that the run has recorded or that is `given`."""
    assert resolved.record
    adapter = adapter_digest(resolved.adapter) if resolved.adapter else None

    def is_own(metrics: Metrics) -> bool:
        settings = metrics.settings or {}
        return settings.get("adapter") == adapter and (adapter is not None or settings.get("base") == base.fingerprint)

    evaluations = list(filter(is_own, _recorded(resolved.run))) if resolved.run else []
    for name in given:
        evaluations.append(Metrics.read(Path(name).expanduser()))
        if not is_own(evaluations[-1]):
            raise UserError(f"scores={name} is not an evaluation of {resolved.weights}, so it cannot go on its card")
    distinct = {digest_of(metrics.settings): metrics for metrics in evaluations}
    return [score for metrics in distinct.values() for score in _card_scores(metrics, resolved.record, base)]


def _recorded(run: Path) -> list[Metrics]:
    found = []
    for path in sorted((run / SCORES).glob("*.json")):
        try:
            found.append(Metrics.read(path))
        except UserError as error:
            log.warning("Leaving a score off the card: %s", error)
    return found


def _card_scores(metrics: Metrics, record: RunRecord, base: PretrainedVLM) -> list[CardScore]:
    assert metrics.data and metrics.settings
    protocol = _protocol(metrics.settings, record, base)
    shared = metrics.data.model_dump() | {"protocol": protocol, "version": metrics.version}
    return [
        CardScore.model_validate(
            dict(score) | shared | {"benchmark": name, "scored": _splits(name, score, metrics.data.scored)},
            from_attributes=True,
        )
        for name, score in metrics.benchmarks.items()
    ]


def _splits(benchmark: str, score: BenchmarkScore, scored: list[str]) -> list[str]:
    """An evaluation lists its splits once for all benchmarks, and RAVEN and its variants have a split of their own."""
    is_raven = score.by_configuration is not None or benchmark_named(benchmark).grouped_by == "configuration"
    return [RAVEN_SPLIT] if is_raven and RAVEN_SPLIT in scored else scored


def _protocol(settings: Mapping[str, object], record: RunRecord, base: PretrainedVLM) -> list[str]:
    """Every setting is listed unless it is switched off, so that no new kind of evaluation can pass for the plain."""
    departures = {
        "another prompt than in training": settings["prompt"] != record.prompt.identity,
        "another image size or processor than in training": settings["processor"] != base.processor_digest,
        "on another copy or version of the base model": bool(settings["adapter"])
        and settings["base"] != record.base.fingerprint,
    }
    rest = {key: without_paths(value) for key, value in settings.items() if key not in _NOT_PROTOCOL}
    on = {key: value for key, value in rest.items() if value is not None and value is not False}
    listed = [f"{key}={value}" for key, value in on.items() if value != _PLAIN.get(key)]
    return [text for text, applies in departures.items() if applies] + listed
