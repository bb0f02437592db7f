"""Predictions from a file: ours of any release, another tool's, or the paper's authors'."""

import unicodedata
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path, PureWindowsPath

from pydantic import ValidationError

from vcog_train.answers import find_answer
from vcog_train.chat import keeps_format
from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import FORMAT, MATRIX_ONLY, PREDICTIONS, Prediction, Round
from vcog_train.files import read_records
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.suites import CUSTOM, Facts, benchmark_named, facts_from_id

Fields = dict[str, object]  # one line of a file, as it was written


def read_predictions(path: Path) -> list[Prediction]:
    """`correct` is always worked out again, never taken from the file."""
    placed = []
    for place, written in read_records(path / PREDICTIONS if path.is_dir() else path):
        fields = {name.strip().lower(): value for name, value in written.items()}
        try:
            prediction = _from_authors(fields) if "groundtruth" in fields else _from_letters(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{place}: '{problem['loc'][0]}' is not valid: {problem['msg']}") from None
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        placed.append((place, prediction))
    return one_evaluation(placed)


def one_evaluation(placed: Iterable[tuple[str, Prediction]]) -> list[Prediction]:
    """The predictions, if they make one score. Each comes with its place, for messages."""
    predictions: dict[tuple[str, str, int | None], Prediction] = {}
    for place, prediction in placed:
        first = next(iter(predictions.values()), prediction)
        if prediction.protocol != first.protocol:
            raise UserError(f"{place}: its protocol is not the first prediction's, so they make no one score")
        key = (prediction.benchmark, prediction.id, prediction.rotation)
        if key in predictions:
            raise UserError(f"{place}: {prediction.id} appears twice, and would be counted twice")
        predictions[key] = prediction
    return list(predictions.values())


def _from_letters(fields: Fields) -> Prediction:
    """Ours of any format, or another tool's, which needs only an id, the key, and a reply or a letter."""
    if "predicted" not in fields and "reply" not in fields:
        raise UserError("expected 'predicted' or 'reply' (or 'groundtruth', as in the paper's files)")
    fields = {name: value.strip() if isinstance(value, str) else value for name, value in fields.items()}
    fields = {name: value for name, value in fields.items() if value not in (None, "")}
    if str(fields.get("format", FORMAT)) not in map(str, range(1, FORMAT + 1)):
        raise UserError(f"format {fields['format']} is not one that this release reads: upgrade vcog-train")
    puzzle_id = _text(fields, "id")
    facts = facts_from_id(puzzle_id) or Facts(CUSTOM.name, puzzle_id)
    # Spelled in two ways, a benchmark would get two scores.
    benchmark = unicodedata.normalize("NFKC", str(fields.get("benchmark", facts.benchmark))).lower().strip(".")
    order = _order(fields.get("order"))
    letters = LETTERS[: len(order) if order else benchmark_named(benchmark).options]

    def letter(name: str) -> str | None:
        return find_answer(str(fields.get(name, "")), letters)

    answer = letter("answer")
    if answer is None:
        raise UserError(f"the answer '{_text(fields, 'answer')}' is not among the options A to {letters[-1]}")
    if str(fields.get("predicted")).isdecimal():
        raise UserError(f"'predicted' is {fields['predicted']}, which could count from 0 or 1: give the letter")
    reply, status = str(fields.get("reply", "")), str(fields.get("status", "ok")).lower()
    is_matched = MATRIX_ONLY in str(fields.get("protocol"))
    reads_reply = not is_matched and "predicted" not in fields  # a stricter reader may have found nothing there
    predicted = find_answer(reply, letters) if reads_reply else letter("predicted")
    if status in ("truncated", "error"):
        predicted = None
    in_format = bool(predicted) and keeps_format(reply, letters) if reply and not is_matched else None
    fields |= {"format": FORMAT, "benchmark": benchmark, "in_format": in_format}
    if isinstance(rounds := fields.get("earlier_rounds"), list):
        fields["earlier_rounds"] = [_read_again(earlier, letters) for earlier in rounds]
    fields |= {name: letter(name) for name in ("likeliest", "options_only")}
    if status in ("ok", "unparsed"):
        status = "ok" if predicted else "unparsed"
    worked_out = {"id": puzzle_id, "order": order, "reply": reply, "predicted": predicted, "answer": answer}
    return Prediction.model_validate(
        asdict(facts) | fields | worked_out | {"correct": predicted == answer, "status": status}
    )


def _read_again(earlier: object, letters: str) -> Round:
    found = Round.model_validate(earlier)
    if found.predicted or found.truncated:
        return found
    return found.model_copy(update={"predicted": find_answer(found.reply, letters)})


def _order(order: object) -> tuple[int, ...] | None:
    if order is None:
        return None
    options = [str(option) for option in order] if isinstance(order, list) else []
    if 2 <= len(options) <= len(LETTERS) and set(options) == set(map(str, range(len(options)))):
        return tuple(map(int, options))
    raise UserError(f"'order' must list each option once, counted from 0, and is {order}")


def _from_authors(fields: Fields) -> Prediction:
    """`answer` is the model's choice and `groundtruth` the key, both as the options' file names."""
    puzzle_id = _text(fields, "id")
    facts = facts_from_id(puzzle_id)
    if facts is None:
        raise UserError(f"'{puzzle_id}' is not a MaRs or RAVEN id such as pd_tf2_78_M_ss1 or center_single_RAVEN_7_val")
    answer = _letter_of_file(_text(fields, "groundtruth"), puzzle_id, facts)
    if answer is None:
        raise UserError(f"the groundtruth '{fields['groundtruth']}' is not among the options of {puzzle_id}")
    if "answer" not in fields:
        raise UserError("'answer' is missing")
    predicted = _letter_of_file(str(fields["answer"]), puzzle_id, facts)
    return Prediction(
        id=puzzle_id,
        benchmark=facts.benchmark,
        template=facts.template,
        level=facts.level,
        layout=facts.layout,
        distractors=facts.distractors,
        order=None,  # not recorded, so the letters here follow the options' file names
        reply="\n".join(str(value) for key, value in fields.items() if key not in ("id", "groundtruth")),
        predicted=predicted,
        answer=answer,
        correct=predicted == answer,
        status="ok" if predicted else "unparsed",
    )


def _letter_of_file(name: str, puzzle_id: str, facts: Facts) -> str | None:
    stem = PureWindowsPath(name.strip()).stem  # takes both kinds of slash
    option_of = benchmark_named(facts.benchmark, facts.layout).option_of
    option = option_of(stem, puzzle_id) if option_of else None
    return None if option is None else LETTERS[option]


def _text(fields: Fields, key: str) -> str:
    if fields.get(key) in (None, ""):
        raise UserError(f"'{key}' is missing")
    return str(fields[key]).strip()
