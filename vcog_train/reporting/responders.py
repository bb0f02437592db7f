"""What each row of a report is: its model, how that was trained, and how it was asked."""

import json
from collections import defaultdict
from collections.abc import Sequence

from vcog_train.evaluation.responders.function import PREFIX
from vcog_train.remote.providers import is_api_model
from vcog_train.remote.public import served_name
from vcog_train.reporting.entries import Entry
from vcog_train.reporting.runs import Weights, weights_of
from vcog_train.runs.metrics import PLAIN, Metrics
from vcog_train.studies.formats import Table, Value

_CONTROLS = {
    "random": "a control that guesses",
    "options-only": "a control that never sees the matrix",
    "solver": "the symbolic solver",
}
_MOST_SETTINGS = 6  # in a cell; the CSV has them all


def descriptions(entries: Sequence[Entry]) -> dict[str, str]:
    """A line on each series."""
    models = _models(entries)
    return {
        entry.series: _what(entry, models) + (f" on {entry.training.summary}" if entry.training else "")
        for entry in reversed(entries)
    }


def _models(entries: Sequence[Entry]) -> dict[Weights | None, str]:
    return {weights_of(entry.metrics): entry.metrics.model for entry in entries}


def _what(entry: Entry, models: dict[Weights | None, str]) -> str:
    metrics, training = entry.metrics, entry.training
    name, weights = served_name(metrics.model), weights_of(metrics)
    if weights is None:
        return _without_weights(metrics, name)
    if training:
        return f"{training.base}, tuned" if training.base else "a model trained from scratch"
    base, adapter = weights
    if adapter:
        return f"an adapter on {models.get((base, None), 'a local model')}, whose run is not at hand"
    if any(score.by_training for score in metrics.benchmarks.values()):  # only a run's record tells seen from unseen
        return "a trained model, whose run is not at hand"
    return f"{name}, with no record of tuning"


def _without_weights(metrics: Metrics, name: str) -> str:
    if metrics.settings is None:
        return f"predictions imported from {name}"
    if is_api_model(name):
        return f"{name}, through its API"
    return f"the function {name.removeprefix(PREFIX)}" if name.startswith(PREFIX) else _CONTROLS.get(name, name)


def responder_table(entries: Sequence[Entry]) -> Table:
    series = defaultdict(list)
    for entry in entries:
        series[entry.series].append(entry)
    models, varied = _models(entries), _varied_settings(entries)
    shown, records = [], list[dict[str, Value]]()
    for first, *others in series.values():
        training, data = first.training, first.metrics.data
        settings = [f"{name}={_typed(training.settings[name])}" for name in varied] if training else []
        row = {
            "Responder": first.label,
            "What it is": _what(first, models),
            "Parameters": parameter_count(first.metrics.parameters) if first.metrics.parameters else "",
            "Recipe": training.recipe if training else "",
            "Settings that differ": ", ".join(settings),
            "Trained on": training.data if training else "",
            "Protocol": _protocol(first.metrics),
            "Scored on": f"{data.source}: {', '.join(data.scored)}" if data else "",
            "Seeds": ", ".join(str(entry.seed) for entry in (first, *others) if entry.seed is not None),
        }
        records.append({name.lower().replace(" ", "_"): text for name, text in row.items()})
        if len(settings) > _MOST_SETTINGS:
            more = len(settings) - _MOST_SETTINGS
            row["Settings that differ"] = f"{', '.join(settings[:_MOST_SETTINGS])} and {more} more in the CSV"
        shown.append(row)
    return Table.of("Responders", shown, [], records)


def _varied_settings(entries: Sequence[Entry]) -> list[str]:
    """Among the trained models. A setting that one release lacks is no difference."""
    recipes = [entry.training.settings for entry in entries if entry.training]
    shared = [name for name in (recipes[0] if recipes else ()) if all(name in recipe for recipe in recipes)]
    has_seeds = any(entry.seed is not None for entry in entries)  # which have a column of their own
    varied = [name for name in shared if any(recipe[name] != recipes[0][name] for recipe in recipes)]
    return [name for name in varied if not (name == "seed" and has_seeds)]


def _typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _protocol(metrics: Metrics) -> str:
    settings, parts = metrics.settings or {}, []
    if isinstance(prompt := settings.get("prompt"), dict):
        parts.append("asked to reason" if prompt.get("think") else "asked for the letter alone")
    if metrics.protocol != PLAIN:
        parts.append(metrics.protocol)
    if tokens := metrics.lowered_max_new_tokens or settings.get("max_new_tokens"):
        parts.append(f"at most {tokens} tokens")
    return ", ".join(parts) or (PLAIN if metrics.settings else "not recorded")


def parameter_count(number: int) -> str:
    unit, letter = next(
        pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")) if number >= pair[0]
    )
    return f"{number / unit:.3g}{letter}"
