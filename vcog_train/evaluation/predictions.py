"""One responder's reply to one sample, and the files that hold these: ours and the paper's authors'."""

import json
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from vcog_train.answers import find_answer
from vcog_train.chat import Reply, Sample, keeps_format
from vcog_train.errors import UserError
from vcog_train.files import read_records, write_text
from vcog_train.puzzles.names import RAVEN_BENCHMARKS, RAVEN_OPTIONS, Facts, facts_from_id, mars_name
from vcog_train.puzzles.puzzle import LETTERS

FORMAT = 2  # format 1 read `predicted` from an answer tag only, and had no content, format mark or usage
PREDICTIONS = "predictions.jsonl"
PUBLISHED_OPTIONS = {"mars": 4} | dict.fromkeys(RAVEN_BENCHMARKS, RAVEN_OPTIONS)

USAGE = ("input_tokens", "output_tokens", "reasoning_tokens")

Status = Literal["ok", "unparsed", "truncated", "error"]


@dataclass(frozen=True)
class FinalReply(Reply):
    """A reply with what its protocol adds."""

    earlier: tuple[Reply, ...] = ()  # the rounds before it
    matched: str | None = None  # where the model saw no options, the matcher's letter, or "" if it had nothing to match


def _choice(sample: Sample, reply: Reply) -> str | None:
    if reply.error or reply.truncated:  # a reply that ran out of tokens counts as wrong whatever it holds so far
        return None
    if isinstance(reply, FinalReply) and reply.matched is not None:
        return reply.matched or None
    return find_answer(reply.text, sample.letters)


def _total(name: str, replies: Iterable[Reply]) -> int | None:
    counts = [count for reply in replies if (count := getattr(reply, name)) is not None]
    return sum(counts) if counts else None


class Round(BaseModel, frozen=True):
    reply: str
    predicted: str | None


class Prediction(BaseModel, frozen=True, coerce_numbers_to_str=True):
    format: int = FORMAT
    id: str
    content: str | None = None  # `Puzzle.content`; None in files of other tools and of format 1
    benchmark: str
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None
    seen: bool | None = None  # whether the model was trained on its matrix or its rules; None if that is not known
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
    input_tokens: int | None = None  # these three are as a server counted them, over all rounds
    output_tokens: int | None = None
    reasoning_tokens: int | None = None

    @classmethod
    def of(cls, sample: Sample, reply: Reply, **others: Any) -> "Prediction":
        puzzle = sample.puzzle
        predicted = _choice(sample, reply)
        earlier = reply.earlier if isinstance(reply, FinalReply) else ()
        is_matched = isinstance(reply, FinalReply) and reply.matched is not None
        others |= {name: _total(name, [*earlier, reply]) for name in USAGE}
        return cls(
            **{
                name: getattr(puzzle, name)
                for name in ("id", "benchmark", "template", "level", "layout", "distractors")
            },
            order=sample.order,
            reply=reply.text,
            predicted=predicted,
            answer=sample.answer,
            correct=predicted == sample.answer,
            status="error" if reply.error else "truncated" if reply.truncated else "ok" if predicted else "unparsed",
            in_format=None if is_matched else bool(predicted) and keeps_format(reply.text, sample.letters),
            error=reply.error,
            reasoning=reply.reasoning,
            earlier_rounds=tuple(Round(reply=each.text, predicted=_choice(sample, each)) for each in earlier),
            **others,
        )

    def as_reply(self, matched: bool) -> FinalReply:
        """`matched` says that a matcher chose the letter."""
        return FinalReply(
            self.reply,
            self.status == "truncated",
            self.error,
            self.reasoning,
            self.input_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            earlier=tuple(Reply(each.reply) for each in self.earlier_rounds),
            matched=(self.predicted or "") if matched else None,
        )


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    write_text(path, "".join(json.dumps(prediction.model_dump()) + "\n" for prediction in predictions))


def read_predictions(path: Path) -> list[Prediction]:
    """`correct` is always worked out again, never taken from the file."""
    predictions: dict[tuple[str, str, int | None], Prediction] = {}
    for place, written in read_records(path / PREDICTIONS if path.is_dir() else path):
        record = {name.strip().lower(): value for name, value in written.items()}
        try:
            prediction = _from_authors(record) if "groundtruth" in record else _from_ours(record)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{place}: '{problem['loc'][0]}' is not valid: {problem['msg']}") from None
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        first = next(iter(predictions.values()), prediction)
        if prediction.protocol != first.protocol:
            raise UserError(f"{place}: its protocol is not the first prediction's, so they make no one score")
        if (
            predictions.setdefault((prediction.benchmark, prediction.id, prediction.rotation), prediction)
            is not prediction
        ):
            raise UserError(f"{place}: {prediction.id} appears twice, and would be counted twice")
    return list(predictions.values())


def _from_ours(record: dict[str, Any]) -> Prediction:
    if "predicted" not in record and "reply" not in record:
        raise UserError("expected 'predicted' or 'reply' (or 'groundtruth', as in the paper's files)")
    record = {name: value.strip() if isinstance(value, str) else value for name, value in record.items()}
    record = {name: value for name, value in record.items() if value not in (None, "")}
    if str(record.get("format", FORMAT)) not in map(str, range(1, FORMAT + 1)):
        raise UserError(f"format {record['format']} is not one that this release reads: upgrade vcog-train")
    puzzle_id = _text(record, "id")
    facts = facts_from_id(puzzle_id) or Facts("custom", puzzle_id)
    # Spelled in two ways, a benchmark would get two scores.
    record["benchmark"] = (
        unicodedata.normalize("NFKC", str(record.get("benchmark", facts.benchmark))).lower().strip(".")
    )
    order = record.get("order")
    if order is not None and not _is_order(order):
        raise UserError(f"'order' must list each option once, counted from 0, and is {order}")
    letters = LETTERS[: len(order) if order else PUBLISHED_OPTIONS.get(record["benchmark"])]

    def letter(name: str) -> str | None:
        return find_answer(str(record.get(name, "")), letters)

    answer = letter("answer")
    if answer is None:
        raise UserError(f"the answer '{_text(record, 'answer')}' is not among the options A to {letters[-1]}")
    if str(record.get("predicted")).isdecimal():
        raise UserError(f"'predicted' is {record['predicted']}, which could count from 0 or 1: give the letter")
    reply, status = str(record.get("reply", "")), str(record.get("status", "ok")).lower()
    is_matched = "matrix only" in str(record.get("protocol"))  # the reply describes a cell, and names no option
    reads_reply = not is_matched and "predicted" not in record  # a stricter reader may have found nothing there
    predicted = find_answer(reply, letters) if reads_reply else letter("predicted")
    if status in ("truncated", "error"):
        predicted = None
    in_format = bool(predicted) and keeps_format(reply, letters) if reply and not is_matched else None
    record |= {"format": FORMAT, "in_format": in_format}
    if isinstance(record.get("earlier_rounds"), list):
        record["earlier_rounds"] = [_read_again(earlier, letters) for earlier in record["earlier_rounds"]]
    record |= {name: letter(name) for name in ("likeliest", "options_only")}
    if status in ("ok", "unparsed"):
        status = "ok" if predicted else "unparsed"
    worked_out = {"id": puzzle_id, "order": order, "reply": reply, "predicted": predicted, "answer": answer}
    return Prediction.model_validate(
        asdict(facts) | record | worked_out | {"correct": predicted == answer, "status": status}
    )


def _read_again(earlier: Any, letters: str) -> Round:
    found = Round.model_validate(earlier)
    return found if found.predicted else Round(reply=found.reply, predicted=find_answer(found.reply, letters))


def _is_order(order: Any) -> bool:
    if not isinstance(order, list) or not 2 <= len(order) <= len(LETTERS):
        return False
    return set(map(str, order)) == set(map(str, range(len(order))))


def _from_authors(record: dict[str, Any]) -> Prediction:
    """`answer` is the model's choice and `groundtruth` the key, both as the options' file names."""
    puzzle_id = _text(record, "id")
    facts = facts_from_id(puzzle_id)
    if facts is None:
        raise UserError(f"'{puzzle_id}' is not a MaRs or RAVEN id such as pd_tf2_78_M_ss1 or center_single_RAVEN_7_val")
    answer = _letter_of_file(_text(record, "groundtruth"), puzzle_id)
    if answer is None:
        raise UserError(f"the groundtruth '{record['groundtruth']}' is not among the options of {puzzle_id}")
    if "answer" not in record:
        raise UserError("'answer' is missing")
    predicted = _letter_of_file(str(record["answer"]), puzzle_id)
    return Prediction(
        id=puzzle_id,
        **asdict(facts),
        order=None,  # not recorded, so the letters here follow the options' file names
        reply="\n".join(str(value) for key, value in record.items() if key not in ("id", "groundtruth")),
        predicted=predicted,
        answer=answer,
        correct=predicted == answer,
        status="ok" if predicted else "unparsed",
    )


def _letter_of_file(name: str, puzzle_id: str) -> str | None:
    stem = PureWindowsPath(name.strip()).stem  # takes both kinds of slash
    if "RAVEN_" in puzzle_id:
        return LETTERS[int(stem)] if stem in list("01234567") else None
    option = mars_name(stem)
    own = option and option.part != "M" and puzzle_id.lower().endswith(option.puzzle_id.lower())
    return LETTERS[int(option.part[1]) - 1] if option and own else None


def _text(record: dict[str, Any], key: str) -> str:
    if record.get(key) in (None, ""):
        raise UserError(f"'{key}' is missing")
    return str(record[key]).strip()
