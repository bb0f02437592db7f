"""An evaluation's metrics.json: its one model, its format check and its migrations."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, SerializerFunctionWrapHandler, ValidationError, model_serializer

from vcog_train.errors import UserError
from vcog_train.files import StrPath, read_versioned, write_json

FORMAT = 2  # in format 1, a benchmark's score included the puzzles that were seen in training
METRICS = "metrics.json"
PLAIN = "default"  # the name of the protocol in which nothing is changed


class _Part(BaseModel, frozen=True):
    @model_serializer(mode="wrap")
    def _without_what_does_not_apply(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        fields = type(self).model_fields
        return {key: value for key, value in dump(self).items() if value is not None or fields[key].is_required()}


class Score(_Part, frozen=True):
    correct: int
    total: int  # replies: more than `puzzles` where each is asked in every rotation
    accuracy: float
    interval: tuple[float, float]  # 95%, clustered by template
    puzzles: int
    templates: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.1%} ({self.correct}/{self.total}; 95% interval {100 * low:.1f} to {high:.1%})"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


class Letters(_Part, frozen=True):
    chosen: dict[str, int]
    keys: dict[str, int]
    bias: float | None  # the share of the choices that would have to move for them to be spread as the keys are
    by_answer: dict[str, Score]


class People(_Part, frozen=True):
    """People beside the responder, on just the puzzles that have human data."""

    accuracy: float
    puzzles: int
    model_accuracy: float
    model_interval: tuple[float, float]
    rank_correlation: float | None
    ranked: int
    ranked_by: str
    source: str


class Votes(_Part, frozen=True):
    """Where a benchmark's score is that of a majority vote."""

    samples: int  # of each puzzle
    single_sample: Score  # the mean over all of them
    statuses: dict[str, int]  # of the samples; only those that are ok vote
    ties: int  # the votes that were decided by lot


class BenchmarkScore(Score, frozen=True):
    """The score on puzzles that were not seen in training, unless every one was. What does not apply is None."""

    chance: float | None
    statuses: dict[str, int]  # ok, unparsed, truncated and error
    by_level: dict[str, Score] = {}
    by_category: dict[str, Score] | None = None
    by_split: dict[str, Score] | None = None  # where puzzles of several stated splits were scored
    by_template: dict[str, Score] | None = None  # where a user's set names templates that its puzzles share
    by_distractors: dict[str, Score] = {}
    by_layout: dict[str, Score] | None = None
    by_configuration: dict[str, Score] | None = None  # in place of `by_layout`, for RAVEN and its variants
    by_training: dict[str, Score] = {}  # seen and unseen
    including_seen: Score | None = None
    in_format: float | None = None  # the share of replies that keep to the format
    usage: dict[str, int] | None = None  # input_tokens, output_tokens and reasoning_tokens, as a server counted them
    error_kinds: dict[str, int] | None = None
    people: People | None = None
    votes: Votes | None = None  # with it, `in_format` and `by_round` are of single samples
    letter_likelihood: Score | None = None
    options_only: Score | None = None
    without_option_images: int | None = None  # composites and puzzles with text options, where that control cannot go
    where_options_only_fails: Score | None = None
    letters: Letters | None = None
    all_rotations_right: Score | None = None
    by_round: dict[str, Score] | None = None
    undecidable_by_descriptions: int | None = None
    where_descriptions_decide: Score | None = None


class ScoredData(_Part, frozen=True):
    source: str
    split: str  # data.split
    scored: list[str]  # the names of the splits
    limit: int | None
    not_scored: dict[str, int] = {}  # the sizes of the other splits
    unanswered: list[str] | None = None  # the ids, in the scored splits, that a file of predictions lacks
    examples: list[str] = []  # the ids of the solved puzzles that were shown first


class Metrics(_Part, frozen=True):
    """What `vcog score` cannot know of a file of predictions is None."""

    format: int = FORMAT
    version: str | None = None  # of vcog-train; format 1 has none
    code: str | None = None  # the digest of its source
    model: str
    data: ScoredData | None = None
    step: int | None = None  # of a checkpoint
    protocol: str = PLAIN
    settings: dict[str, object] | None = None  # all that decides the result; its keys depend on the responder
    failed_requests: int | None = None
    benchmarks: dict[str, BenchmarkScore]
    parameters: int | None = None
    batch_size: int | None = None
    lowered_max_new_tokens: int | None = None  # what a server allowed in place of the default
    note: str | None = None

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """From a file, or from an evaluation's folder."""
        file = Path(path) / METRICS if Path(path).is_dir() else Path(path)
        try:
            metrics = cls.model_validate(read_versioned(file, FORMAT))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{file} does not hold an evaluation's metrics ({key}: {problem['msg']})") from None
        if metrics.format > 1:
            return metrics
        unseen = {name: _without_seen(score) for name, score in metrics.benchmarks.items()}
        return metrics.model_copy(update={"benchmarks": unseen})

    def write(self, file: Path) -> None:
        write_json(file, self.model_dump(mode="json"))

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {score.accuracy:.1%}" for name, score in self.benchmarks.items())
        return f"<Metrics of {self.model}: {scores}>"

    __str__ = __repr__


def _without_seen(score: BenchmarkScore) -> BenchmarkScore:
    """For format 1. Its other figures cannot be split, and stay over all puzzles."""
    if score.including_seen or score.by_training.keys() != {"seen", "unseen"}:
        return score
    including_seen = Score(**{name: getattr(score, name) for name in Score.model_fields})
    return score.model_copy(update={**dict(score.by_training["unseen"]), "including_seen": including_seen})
