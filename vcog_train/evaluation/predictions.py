"""One responder's reply to one sample, and the file that holds these."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypedDict

from pydantic import BaseModel, Field, ValidationError

from vcog_train.answers import find_answer
from vcog_train.chat import Reply, Sample, keeps_format
from vcog_train.errors import UserError
from vcog_train.evaluation.voting import majority
from vcog_train.files import read_records, write_text
from vcog_train.puzzles.puzzle import Puzzle

FORMAT = 2  # format 1 read `predicted` from an answer tag only, and had no content, format mark or usage
PREDICTIONS = "predictions.jsonl"

MATRIX_ONLY = "matrix only"  # in a protocol's name: the reply describes a cell, and a matcher chose the letter
USAGE = ("input_tokens", "output_tokens", "reasoning_tokens")

Status = Literal["ok", "unparsed", "truncated", "error"]


@dataclass(frozen=True)
class FinalReply(Reply):
    """A reply with what its protocol adds."""

    earlier: tuple[Reply, ...] = ()  # the rounds before it
    matched: str | None = None  # where the model saw no options, the matcher's letter, or "" if it had nothing to match
    samples: tuple["FinalReply", ...] = ()  # where several replies voted, all of them
    seed: int | None = None  # by which a tie among them is broken


def voted(sample: Sample, replies: Sequence[FinalReply], seed: int) -> FinalReply:
    """The first reply that gives the majority's answer. If none has an answer, the first that arrived."""
    arrived = [reply for reply in replies if not reply.error] or replies
    choices = [_choice(sample, reply) for reply in arrived]
    return replace(arrived[choices.index(majority(choices, sample, seed))], samples=tuple(replies), seed=seed)


def _choice(sample: Sample, reply: Reply) -> str | None:
    if reply.error or reply.truncated:  # a reply that ran out of tokens counts as wrong whatever it holds so far
        return None
    if isinstance(reply, FinalReply) and reply.matched is not None:
        return reply.matched or None
    return find_answer(reply.text, sample.letters)


class PuzzleFacts(TypedDict):
    """What a prediction repeats of its puzzle."""

    id: str
    benchmark: str
    template: str
    level: int | str | None
    category: str | None
    split: str | None
    layout: str | None
    distractors: str | None
    option_count: int
    option_images: bool


def facts_of(puzzle: Puzzle) -> PuzzleFacts:
    return PuzzleFacts(
        id=puzzle.id,
        benchmark=puzzle.benchmark,
        template=puzzle.template,
        level=puzzle.level,
        category=puzzle.category,
        split=puzzle.split,
        layout=puzzle.layout,
        distractors=puzzle.distractors,
        option_count=len(puzzle.options),
        option_images=puzzle.has_option_images,
    )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


class Round(BaseModel, frozen=True):
    reply: str
    predicted: str | None
    truncated: bool = False
    reasoning: str | None = None


class Vote(BaseModel, frozen=True):
    """One of several sampled replies. Its fields are as a prediction's."""

    reply: str
    predicted: str | None
    status: Status
    in_format: bool | None = None
    error: str | None = None
    earlier_rounds: tuple[Round, ...] = ()
    reasoning: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None


class Prediction(BaseModel, frozen=True, coerce_numbers_to_str=True):
    format: int = FORMAT
    id: str
    content: str | None = None  # `Puzzle.content`; None in files of other tools and of format 1
    benchmark: str
    template: str
    level: int | str | None = Field(default=None, union_mode="left_to_right")  # so that "2" is 2
    category: str | None = None
    split: str | None = None  # where its source states one
    layout: str | None = None
    distractors: str | None = None
    seen: bool | None = None  # whether the model was trained on its matrix or its rules; None if that is not known
    option_count: int | None = None
    option_images: bool | None = None  # false for composites and text options
    order: tuple[int, ...] | None  # order[i] is the puzzle's own option that was shown at the i-th letter
    reply: str
    predicted: str | None
    answer: str
    correct: bool
    status: Status
    in_format: bool | None = None  # whether the answer stands alone in one answer tag, as the prompt asks
    error: str | None = None
    error_kind: str | None = None  # of a wrong reply, where the scenes are known: perception, rule or choice
    likeliest: str | None = None  # the letter that the model gives most probability when asked for no reasoning
    options_only: str | None = None  # the choice of the control that never sees the matrix
    protocol: str | None = None
    rotation: int | None = None  # where a puzzle is asked in every rotation of its options
    earlier_rounds: tuple[Round, ...] = ()
    descriptions_decide: bool | None = None  # where descriptions are shown: whether the key's is like no other
    reasoning: str | None = None  # a thought that a server returned apart from the reply
    input_tokens: int | None = None  # these three are as a server counted them, over all rounds and samples
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    samples: tuple[Vote, ...] = ()  # where several replies voted; `reply` is then the first that chose `predicted`
    vote_seed: int | None = None

    @classmethod
    def of(cls, sample: Sample, reply: Reply) -> "Prediction":
        if not (isinstance(reply, FinalReply) and reply.samples):
            return cls._of_one(sample, reply)
        assert reply.seed is not None
        votes = tuple(Vote.model_validate(cls._of_one(sample, each), from_attributes=True) for each in reply.samples)
        usage = {name: _total(getattr(vote, name) for vote in votes) for name in USAGE}
        # Counted again, since stored replies may have been read otherwise when they were first counted.
        winner = cls._of_one(sample, voted(sample, reply.samples, reply.seed))
        return winner.model_copy(update={**usage, "samples": votes, "vote_seed": reply.seed})

    @classmethod
    def _of_one(cls, sample: Sample, reply: Reply) -> "Prediction":
        puzzle = sample.puzzle
        predicted = _choice(sample, reply)
        earlier = reply.earlier if isinstance(reply, FinalReply) else ()
        is_matched = isinstance(reply, FinalReply) and reply.matched is not None
        return cls(
            **facts_of(puzzle),
            order=sample.order,
            reply=reply.text,
            predicted=predicted,
            answer=sample.answer,
            correct=predicted == sample.answer,
            status="error" if reply.error else "truncated" if reply.truncated else "ok" if predicted else "unparsed",
            in_format=None if is_matched else bool(predicted) and keeps_format(reply.text, sample.letters),
            error=reply.error,
            reasoning=reply.reasoning,
            earlier_rounds=tuple(
                Round(
                    reply=each.text, predicted=_choice(sample, each), truncated=each.truncated, reasoning=each.reasoning
                )
                for each in earlier
            ),
            input_tokens=_total(each.input_tokens for each in (*earlier, reply)),
            output_tokens=_total(each.output_tokens for each in (*earlier, reply)),
            reasoning_tokens=_total(each.reasoning_tokens for each in (*earlier, reply)),
        )

    @property
    def singles(self) -> list["Prediction"]:
        """Each of its samples as if that had been the only one."""
        alone = {"samples": (), "vote_seed": None}
        return [
            self.model_copy(update={**dict(vote), **alone, "correct": vote.predicted == self.answer})
            for vote in self.samples
        ] or [self]

    @property
    def failures(self) -> list[str]:
        """The error of each request that failed."""
        return [single.error for single in self.singles if single.error]

    def as_reply(self) -> FinalReply:
        """The reply that it was made from, with the tokens of all rounds."""
        return FinalReply(
            self.reply,
            self.status == "truncated",
            self.error,
            self.reasoning,
            self.input_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            earlier=tuple(Reply(each.reply, each.truncated, reasoning=each.reasoning) for each in self.earlier_rounds),
            matched=(self.predicted or "") if MATRIX_ONLY in (self.protocol or "") else None,
            samples=tuple(single.as_reply() for single in self.singles) if self.samples else (),
            seed=self.vote_seed,
        )


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    write_text(path, "".join(json.dumps(prediction.model_dump()) + "\n" for prediction in predictions))


def read_own_predictions(folder: Path) -> list[Prediction]:
    """Just as an evaluation wrote them. `importers.read_predictions` marks them again, and reads others' files too."""
    predictions = []
    for place, fields in read_records(folder / PREDICTIONS):
        try:
            predictions.append(Prediction.model_validate(fields))
        except ValidationError:
            raise UserError(f"{place} has changed since it was written: choose another output=") from None
    return predictions
