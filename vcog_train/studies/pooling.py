"""One responder's score on one benchmark, over several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vcog_train.evaluation.metrics import headline, measure
from vcog_train.evaluation.paired import by_puzzle
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.statistics import interval
from vcog_train.runs.metrics import BenchmarkScore, Score


@dataclass(frozen=True)
class PooledScore:
    """Over the puzzles that were not seen in training, unless every one was. The fields are columns of a CSV."""

    puzzles: int
    templates: int
    seeds: int
    accuracy: float
    low: float
    high: float
    seen: int
    all_seen: bool
    including_seen: float | None
    in_format: float | None
    seed_sd: float | None
    no_answer: float
    chance: float | None
    options_only: float | None
    where_options_only_fails: float | None
    letter_likelihood: float | None
    all_rotations_right: float | None
    letter_bias: float | None
    undecidable_by_descriptions: int | None
    people: float | None
    people_puzzles: int | None
    on_people_puzzles: float | None
    people_rank_correlation: float | None

    @property
    def answered(self) -> int:
        """Puzzles, seen or not."""
        return self.puzzles if self.all_seen else self.puzzles + self.seen

    @property
    def seen_note(self) -> str:
        if self.all_seen:
            return "every puzzle was seen in training"
        if self.including_seen is None:
            return ""
        return f"on {self.puzzles} unseen puzzles; {100 * self.including_seen:.1f} with the {self.seen} seen"


def pooled(seeds: Sequence[Sequence[Prediction]]) -> PooledScore:
    answered = [prediction for seed in seeds for prediction in seed]
    seeds = [headline(seed) for seed in seeds]
    predictions = [prediction for seed in seeds for prediction in seed]
    outcomes = by_puzzle(predictions).values()
    measured = _measured(predictions)
    low, high = interval(outcomes)
    people = measured.people
    return PooledScore(
        puzzles=len(outcomes),
        templates=measured.templates,
        seeds=len(seeds),
        accuracy=fmean(score for _, score in outcomes),
        low=low,
        high=high,
        seen=len({p.content for p in answered if p.seen}),
        all_seen=all(p.seen for p in answered),
        including_seen=fmean(p.correct for p in answered) if len(answered) > len(predictions) else None,
        in_format=measured.in_format,
        seed_sd=stdev(fmean(p.correct for p in seed) for seed in seeds) if len(seeds) > 1 else None,
        no_answer=fmean(p.status != "ok" for p in predictions),
        chance=measured.chance,
        options_only=_accuracy(measured.options_only),
        where_options_only_fails=_accuracy(measured.where_options_only_fails),
        letter_likelihood=_accuracy(measured.letter_likelihood),
        all_rotations_right=_all_rotations_right(seeds) if measured.all_rotations_right else None,
        letter_bias=measured.letters.bias if measured.letters else None,
        undecidable_by_descriptions=measured.undecidable_by_descriptions,
        people=people.accuracy if people else None,
        people_puzzles=people.puzzles if people else None,
        on_people_puzzles=people.model_accuracy if people else None,
        people_rank_correlation=people.rank_correlation if people else None,
    )


def _measured(predictions: Sequence[Prediction]) -> BenchmarkScore:
    (score,) = measure(predictions).values()
    return score


def _accuracy(score: Score | None) -> float | None:
    return score.accuracy if score else None


def _all_rotations_right(seeds: Sequence[Sequence[Prediction]]) -> float:
    """A puzzle's rotations are those of one seed."""
    return fmean(score.accuracy for seed in seeds if (score := _measured(seed).all_rotations_right))
