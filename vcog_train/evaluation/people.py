"""How people do on the puzzles that a responder was given, and whether both find the same ones hard."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.statistics import interval
from vcog_train.runs.metrics import People
from vcog_train.suites import benchmark_named, facts_from_id
from vcog_train.suites.benchmark import Facts


def people_on(prediction: Prediction) -> float | None:
    """The share of people who solve this puzzle, where that is known."""
    people = benchmark_named(prediction.benchmark).people
    if people is None:
        return None
    from_id = facts_from_id(prediction.id)
    return people.accuracy(
        Facts(
            prediction.benchmark,
            prediction.template,
            prediction.level if isinstance(prediction.level, int) else None,
            prediction.layout,
            prediction.distractors,
            from_id.shape_set if from_id else None,
        )
    )


def beside_people(predictions: Iterable[Prediction]) -> People | None:
    """For one benchmark's predictions. None if no puzzle has human data; otherwise about just those that have."""
    known = [(p, share) for p in predictions if (share := people_on(p)) is not None]
    if not known:
        return None
    study = benchmark_named(known[0][0].benchmark).people
    assert study is not None
    # One answer to one puzzle is too coarse to rank, so difficulty is compared between groups of puzzles.
    groups = defaultdict(list)
    for prediction, share in known:
        group = prediction.layout if study.known_by == "configuration" else prediction.template
        groups[group].append((share, prediction.correct))
    people, model = ([fmean(pair[side] for pair in group) for group in groups.values()] for side in (0, 1))
    return People(
        accuracy=fmean(share for _, share in known),
        puzzles=len({p.id for p, _ in known}),
        model_accuracy=fmean(p.correct for p, _ in known),
        model_interval=interval((p.template, p.correct) for p, _ in known),
        rank_correlation=_spearman(people, model),
        ranked=len(groups),
        ranked_by=study.known_by,
        source=study.credit,
    )


def describe_people(people: People) -> str:
    text = (
        f"people: {people.accuracy:.1%} on the {people.puzzles} puzzles with human data ({people.source}), "
        f"where this scores {people.model_accuracy:.1%}"
    )
    if people.rank_correlation is None:
        return text
    ranked = f"{people.ranked} {people.ranked_by}s"
    return f"{text}; rank correlation of difficulty {people.rank_correlation:+.2f} over {ranked}"


def _spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    # Rounded, or a mean of equal figures would break their tie by its last bit.
    sides = [[round(value, 9) for value in side] for side in (first, second)]
    if len(first) < 3 or any(len(set(side)) == 1 for side in sides):
        return None
    from scipy.stats import spearmanr  # slow to import

    return float(spearmanr(*sides).statistic)
