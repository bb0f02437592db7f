"""One responder's reply to one sample, and the files that hold these: ours and the paper's authors'."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from vcog_train.chat import Reply, Sample, read_answer
from vcog_train.errors import UserError
from vcog_train.files import read_records, write_text
from vcog_train.puzzles.names import Facts, facts_from_id, mars_name
from vcog_train.puzzles.puzzle import LETTERS

FORMAT = 1
PREDICTIONS = "predictions.jsonl"

Status = Literal["ok", "unparsed", "truncated", "error"]


class Prediction(BaseModel, frozen=True, coerce_numbers_to_str=True):
    format: int = FORMAT
    id: str
    benchmark: str
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None
    seen: bool | None = None  # whether the model was trained on this template; None if that is not known
    order: tuple[int, ...] | None  # order[i] is the puzzle's own option that was shown at the i-th letter
    reply: str
    predicted: str | None
    answer: str
    correct: bool
    status: Status
    error: str | None = None
    error_kind: str | None = None  # of a wrong reply, where the scenes are known: perception, rule or choice
    likeliest: str | None = None  # the letter that the model gives most probability when asked for no reasoning
    options_only: str | None = None  # the choice of the control that never sees the matrix

    @classmethod
    def of(cls, sample: Sample, reply: Reply, **others: Any) -> "Prediction":
        puzzle = sample.puzzle
        # A reply that ran out of tokens counts as wrong whatever it holds so far.
        predicted = None if reply.error or reply.truncated else read_answer(reply.text, sample.letters)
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
            error=reply.error,
            **others,
        )


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    write_text(path, "".join(json.dumps(prediction.model_dump()) + "\n" for prediction in predictions))


def read_predictions(path: Path) -> list[Prediction]:
    """`correct` is always worked out again, never taken from the file."""
    predictions: dict[tuple[str, str, Any], Prediction] = {}
    for place, record in read_records(path / PREDICTIONS if path.is_dir() else path):
        try:
            prediction = _from_authors(record) if "groundtruth" in record else _from_ours(record)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{place}: '{problem['loc'][0]}' is not valid: {problem['msg']}") from None
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        if (
            predictions.setdefault((prediction.benchmark, prediction.id, prediction.order), prediction)
            is not prediction
        ):
            raise UserError(f"{place}: {prediction.id} appears twice, and would be counted twice")
    return list(predictions.values())


def _from_ours(record: dict[str, Any]) -> Prediction:
    if not isinstance(record.get("format", FORMAT), int) or record.get("format", FORMAT) > FORMAT:
        raise UserError(f"format {record['format']} is not one that this release reads: upgrade vcog-train")
    puzzle_id = _text(record, "id")
    facts = facts_from_id(puzzle_id) or Facts("custom", puzzle_id)
    order = record.get("order")
    letters = LETTERS[: len(order) if isinstance(order, list) else {"mars": 4, "raven": 8}.get(facts.benchmark)]
    answer = _text(record, "answer").upper()
    if answer not in list(letters):
        raise UserError(f"the answer '{record['answer']}' is not among the options {letters[0]} to {letters[-1]}")
    if "predicted" not in record and "reply" not in record:
        raise UserError("expected 'predicted' or 'reply' (or 'groundtruth', as in the paper's files)")
    reply, status = str(record.get("reply") or ""), str(record.get("status") or "ok").strip().lower()
    predicted = str(record["predicted"]).strip().upper() if "predicted" in record else read_answer(reply, letters)
    if predicted not in list(letters) or status in ("truncated", "error"):
        predicted = None
    if status in ("ok", "unparsed"):
        status = "ok" if predicted else "unparsed"
    worked_out = {"id": puzzle_id, "order": order, "reply": reply, "predicted": predicted, "answer": answer}
    return Prediction.model_validate(
        asdict(facts) | record | worked_out | {"correct": predicted == answer, "status": status}
    )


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
