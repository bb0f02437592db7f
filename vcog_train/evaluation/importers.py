"""Predictions from a file: ours of any release, another tool's, or the paper's authors'."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from vcog_train.answers import find_answer
from vcog_train.chat import keeps_format
from vcog_train.errors import UserError
from vcog_train.evaluation.prediction_rows import Fields, each_row, number_in, prediction_rows, text_of
from vcog_train.evaluation.predictions import FORMAT, MATRIX_ONLY, Prediction, Round, facts_of
from vcog_train.puzzles.puzzle import LETTERS, Puzzle
from vcog_train.suites import CUSTOM, Facts, benchmark_named, facts_from_id
from vcog_train.tables import Row


@dataclass(frozen=True)
class Stated:
    """What the user says of a file, where its rows do not."""

    benchmark: str | None = None
    option_count: int | None = None
    answer_base: int | None = None


def read_predictions(path: Path) -> list[Prediction]:
    return marked(prediction_rows(path), Stated(), {})


def marked(rows: Sequence[Row], stated: Stated, puzzles: Mapping[str, Puzzle]) -> list[Prediction]:
    """`correct` is always worked out again, never taken from the file. `puzzles` are a source's, by rows' places."""
    if stated.answer_base is None:
        stated = replace(stated, answer_base=_base_of_keys(rows, puzzles))
    replies = [row.values.get("reply") for row in rows if "predicted" not in row.values]
    replies = [reply for reply in replies if reply not in (None, "")]
    # Among replies in words, a bare number is only a reply that gives no letter.
    are_numbers = 2 * sum(number_in(reply) is not None for reply in replies) > len(replies)

    def read(row: Row) -> tuple[str, Prediction]:
        fields, puzzle = row.values, puzzles.get(row.place)
        if "groundtruth" in fields:
            return row.place, _from_authors(fields, puzzle)
        if are_numbers and number_in(fields.get("reply")) is not None:
            fields = {"predicted": fields["reply"]} | fields
        return row.place, _from_letters(fields, stated, puzzle)

    return one_evaluation(each_row(rows, read))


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


def _base_of_keys(rows: Sequence[Row], puzzles: Mapping[str, Puzzle]) -> int | None:
    """What numbers count from, if the file's keys are numbers and most are the source's when read in that way."""
    keys = [
        (number_in(row.values.get("answer")), puzzles.get(row.place)) for row in rows if not row.values.get("order")
    ]
    offsets = [number - puzzle.key for number, puzzle in keys if number is not None and puzzle]
    return next((base for base in (0, 1) if 2 * offsets.count(base) > len(offsets)), None)


@dataclass(frozen=True)
class _Options:
    """The options as one row's letters count them."""

    letters: str
    names: Sequence[str]  # their texts or their files' names, where those are known
    base: int | None

    def named(self, text: str) -> str | None:
        places = [place for place, name in enumerate(self.names) if name.casefold() == text.casefold()]
        return self.letters[places[0]] if len(places) == 1 else None

    def in_reply(self, reply: str) -> str | None:
        # A letter is a letter, even where it is also the text of another option.
        return (self.named(reply) if reply.upper() not in list(self.letters) else None) or find_answer(
            reply, self.letters
        )

    def in_cell(self, fields: Fields, column: str) -> str | None:
        text = str(fields.get(column, ""))
        number = number_in(text)
        if number is None:
            return self.in_reply(text)
        if self.base is None and any(number_in(name) is not None for name in self.names):
            return self.named(text)
        if self.base is None:
            raise UserError(
                f"'{column}' is {text}, which could count from 0 or 1: give the letter, or data.answer_base=0 or 1"
            )
        if not 0 <= number - self.base < len(self.letters):
            raise UserError(f"'{column}' is {text}, and {len(self.letters)} options count from {self.base}")
        return self.letters[number - self.base]


def _options(fields: Fields, order: tuple[int, ...] | None, usual: int | None, base: int | None) -> _Options:
    """Without a source. VLMEvalKit's results keep the benchmark's columns A, B and so on."""
    names = [str(fields[column]) for column in takewhile(fields.__contains__, LETTERS.lower())]
    listed = len(names) if len(names) > 1 else None
    count = len(order) if order else number_in(fields.get("option_count")) or listed or usual
    return _Options(LETTERS[:count], names if count == listed else (), base)


def _from_letters(fields: Fields, stated: Stated, puzzle: Puzzle | None) -> Prediction:
    """Ours of any format, or another tool's, which needs only an id, a reply or a letter, and the key or a source."""
    if "predicted" not in fields and "reply" not in fields:
        raise UserError("expected 'predicted', 'reply' or 'prediction' (or 'groundtruth', as in the paper's files)")
    was_imported = fields.get("in_format", True) is None  # and had no format to keep to then
    fields = {name: value.strip() if isinstance(value, str) else value for name, value in fields.items()}
    fields = {name: value for name, value in fields.items() if value not in (None, "")}
    if number_in(fields.get("format", FORMAT)) not in range(1, FORMAT + 1):
        raise UserError(f"format {fields['format']} is not one that this release reads: upgrade vcog-train")
    puzzle_id, order = text_of(fields, "id"), _order(fields.get("order"))
    if puzzle:
        if order and len(order) != len(puzzle.options):
            raise UserError(f"'order' lists {len(order)} options, and {puzzle.id} has {len(puzzle.options)}")
        shown = order or range(len(puzzle.options))
        options = _Options(LETTERS[: len(shown)], [puzzle.options[n].name for n in shown], stated.answer_base)
        answer = LETTERS[shown.index(puzzle.key)]
        if "answer" in fields:
            _require_same_key(options.in_cell(fields, "answer") or text_of(fields, "answer"), answer, puzzle, order)
        fields |= _known_of(puzzle, fields.get("content"))
        order = tuple(shown)
    else:
        facts = facts_from_id(puzzle_id) or Facts(CUSTOM.name, puzzle_id)
        benchmark = _benchmark(fields, stated.benchmark or facts.benchmark)
        usual = stated.option_count or benchmark_named(benchmark).options
        options = _options(fields, order, usual, stated.answer_base)
        answer = _own_key(fields, options)
        is_counted = bool(order or usual or options.names or "option_count" in fields)
        count = len(options.letters) if is_counted else None
        fields = asdict(facts) | fields | {"id": puzzle_id, "benchmark": benchmark, "option_count": count}
    reply, status = str(fields.get("reply", "")), str(fields.get("status", "ok")).lower()
    is_matched = MATRIX_ONLY in str(fields.get("protocol"))
    reads_reply = not is_matched and "predicted" not in fields  # a stricter reader may have found nothing there
    predicted = options.in_reply(reply) if reads_reply else options.in_cell(fields, "predicted")
    if status in ("truncated", "error"):
        predicted = None
    # Another tool's prompt asks for another format, or none.
    has_format = bool(reply) and not is_matched and "prediction" not in fields and not was_imported
    fields["in_format"] = bool(predicted) and keeps_format(reply, options.letters) if has_format else None
    if isinstance(rounds := fields.get("earlier_rounds"), list):
        fields["earlier_rounds"] = [_read_again(earlier, options.letters) for earlier in rounds]
    fields |= {name: find_answer(str(fields.get(name, "")), options.letters) for name in ("likeliest", "options_only")}
    if status in ("ok", "unparsed"):
        status = "ok" if predicted else "unparsed"
    worked_out = {"format": FORMAT, "order": order, "reply": reply, "predicted": predicted, "answer": answer}
    return Prediction.model_validate(fields | worked_out | {"correct": predicted == answer, "status": status})


def _benchmark(fields: Fields, otherwise: str) -> str:
    name = str(fields.get("benchmark", otherwise))
    if "content" in fields or "benchmark" not in fields:  # as an evaluation or the user spelled it
        return name
    return unicodedata.normalize("NFKC", name).lower().strip(".")  # spelled in two ways, it would get two scores


def _own_key(fields: Fields, options: _Options) -> str:
    if "answer" not in fields:
        raise UserError("'answer' is missing: give each row's key, or the puzzles as data.source=")
    if answer := options.in_cell(fields, "answer"):
        return answer
    raise UserError(f"the answer '{fields['answer']}' is not among the options A to {options.letters[-1]}")


def _require_same_key(given: str, own: str, puzzle: Puzzle, order: tuple[int, ...] | None) -> None:
    if given != own:
        fix = "check the source" if order else "if its options were shown in another order, give that as 'order'"
        raise UserError(f"the answer is {given}, but the source's key of {puzzle.id} is {own}: {fix}")


def _known_of(puzzle: Puzzle, content: object = None) -> Fields:
    """What a source adds to a row. `content` is the row's own."""
    if content not in (None, puzzle.content):
        raise UserError(f"the source's {puzzle.id} is another puzzle than the one that was answered: check the source")
    return {name: value for name, value in facts_of(puzzle).items() if value is not None} | {"content": puzzle.content}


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


def _from_authors(fields: Fields, puzzle: Puzzle | None) -> Prediction:
    """`answer` is the model's choice and `groundtruth` the key, both as the options' file names."""
    puzzle_id = text_of(fields, "id")
    facts = facts_from_id(puzzle_id)
    if facts is None:
        raise UserError(f"'{puzzle_id}' is not a MaRs or RAVEN id such as pd_tf2_78_M_ss1 or center_single_RAVEN_7_val")
    answer = _letter_of_file(text_of(fields, "groundtruth"), puzzle_id, facts)
    if answer is None:
        raise UserError(f"the groundtruth '{fields['groundtruth']}' is not among the options of {puzzle_id}")
    if "answer" not in fields:
        raise UserError("'answer' is missing")
    predicted = _letter_of_file(str(fields["answer"]), puzzle_id, facts)
    if puzzle and answer != LETTERS[puzzle.key]:
        raise UserError(f"the groundtruth is not the source's key of {puzzle.id}, {puzzle.options[puzzle.key].name}")
    prediction = Prediction(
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
    return prediction.model_copy(update=_known_of(puzzle)) if puzzle else prediction


def _letter_of_file(name: str, puzzle_id: str, facts: Facts) -> str | None:
    stem = PureWindowsPath(name.strip()).stem  # takes both kinds of slash
    option_of = benchmark_named(facts.benchmark, facts.layout).option_of
    option = option_of(stem, puzzle_id) if option_of else None
    return None if option is None else LETTERS[option]
