"""How people do on the puzzles that a responder was given, and whether both find the same ones hard."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any

from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.statistics import interval
from vcog_train.puzzles.names import mars_name

# Zhang et al. 2019 give people's accuracy by configuration only, on their own sample of RAVEN. Its variants have
# other options, on which people were not tested.
_RAVEN = {
    "Center": 0.9545,
    "2x2Grid": 0.8182,
    "3x3Grid": 0.7955,
    "L-R": 0.8636,
    "U-D": 0.8181,
    "O-IC": 0.8636,
    "O-IG": 0.8181,
}
_CREDITS = {
    "mars": "adults with 30 s a puzzle, Zorowitz et al. 2023",
    "raven": "by configuration, on other puzzles of the original RAVEN, Zhang et al. 2019",
}


@cache
def _mars() -> dict[tuple[str, int, str | None], float]:
    lines = files("vcog_train.evaluation").joinpath("mars_people.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {(f"mars-{r['item']}", int(r["shape_set"]), r["distractors"]): float(r["accuracy"]) for r in rows}


def people_on(prediction: Prediction) -> float | None:
    """The share of people who solve this puzzle, where that is known."""
    if prediction.benchmark == "raven":
        return _RAVEN.get(prediction.layout or "")
    name = mars_name(prediction.id.rpartition("/")[2]) if prediction.benchmark == "mars" else None
    return _mars().get((prediction.template, name.shape_set, prediction.distractors)) if name else None


def beside_people(predictions: Iterable[Prediction]) -> dict[str, Any]:
    """For one benchmark's predictions. Empty if no puzzle has human data; otherwise about just those that have."""
    known = [(p, share) for p in predictions if (share := people_on(p)) is not None]
    if not known:
        return {}
    benchmark = known[0][0].benchmark
    # One answer to one puzzle is too coarse to rank, so difficulty is compared between groups of puzzles.
    groups = defaultdict(list)
    for prediction, share in known:
        groups[prediction.layout if benchmark == "raven" else prediction.template].append((share, prediction.correct))
    people, model = ([fmean(pair[side] for pair in group) for group in groups.values()] for side in (0, 1))
    return {
        "accuracy": fmean(share for _, share in known),
        "puzzles": len({p.id for p, _ in known}),
        "model_accuracy": fmean(p.correct for p, _ in known),
        "model_interval": list(interval((p.template, p.correct) for p, _ in known)),
        "rank_correlation": _spearman(people, model),
        "ranked": len(groups),
        "ranked_by": "configuration" if benchmark == "raven" else "template",
        "source": _CREDITS[benchmark],
    }


def describe_people(people: dict[str, Any]) -> str:
    text = (
        f"people: {people['accuracy']:.1%} on the {people['puzzles']} puzzles with human data ({people['source']}), "
        f"where this scores {people['model_accuracy']:.1%}"
    )
    if people["rank_correlation"] is None:
        return text
    ranked = f"{people['ranked']} {people['ranked_by']}s"
    return f"{text}; rank correlation of difficulty {people['rank_correlation']:+.2f} over {ranked}"


def _spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    # Rounded, or a mean of equal figures would break their tie by its last bit.
    sides = [[round(value, 9) for value in side] for side in (first, second)]
    if len(first) < 3 or any(len(set(side)) == 1 for side in sides):
        return None
    from scipy.stats import spearmanr  # slow to import

    return float(spearmanr(*sides).statistic)
