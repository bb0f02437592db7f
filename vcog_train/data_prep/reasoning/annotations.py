"""Reasoning from the published option descriptions, or from a user's own annotations (see docs/data.md)."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vcog_train.chat import OPTION_REFERENCE, TAG, Sample
from vcog_train.data_prep.reasoning.references import CannotFollow, find_option, link_marked, link_options, stem_of
from vcog_train.data_prep.sources.table_columns import plain_id
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle, Reasoning
from vcog_train.tables import bad_rows, read_rows

FIELDS = ("id", "index", "reasoning", "options", "conclusion", "answer")  # any others are ignored

Link = Callable[[str, Sample], str]


def from_descriptions(puzzle: Puzzle) -> Reasoning | None:
    """What each option shows, then the one that fits. The descriptions hold no rules, so none is claimed."""
    if not puzzle.descriptions:
        return None
    shown = tuple(" ".join(text.split()).rstrip(".") + "." for text in puzzle.descriptions)
    names = [option.name for option in puzzle.options if option.name != stem_of(option.name)]
    for text in shown:
        if TAG.search(text) or OPTION_REFERENCE.search(text) or any(name in text for name in names):
            raise UserError(f"puzzle {puzzle.id}: the description '{text}' holds a tag, a [[number]] or a file name")
    wanted = shown[puzzle.key]
    if sum(text.lower() == wanted.lower() for text in shown) > 1:
        choice = f"These words fit more than one option, so the pictures decide: option [[{puzzle.key}]]."
    else:
        choice = f"That is option [[{puzzle.key}]]."
    grid = f"{puzzle.side}x{puzzle.side} " if puzzle.side else ""
    opening = f"The task is to find the option that completes the {grid}matrix. The options show:"
    return Reasoning(opening, shown, f"The missing cell should show: {wanted} {choice}")


@dataclass(frozen=True)
class Written:
    """A user's reasoning for one puzzle."""

    reasoning: Reasoning
    fixed_order: bool  # its letters might not follow a shuffle, so the options must keep their order


def from_file(path: Path, puzzles: Sequence[Puzzle]) -> dict[str, Written]:
    """The annotations in a table, by puzzle id. `puzzles` is the whole source."""
    by_id = {puzzle.id: puzzle for puzzle in puzzles}
    found: dict[str, Written] = {}
    places: dict[str, str] = {}
    faults = []
    for row in read_rows(path, FIELDS):
        fields = {name: value for name, value in row.values.items() if value is not None}
        try:
            if row.fault:
                raise UserError(row.fault)
            puzzle = _puzzle(fields.get("id", fields.get("index")), by_id)
            if places.setdefault(puzzle.id, row.place) != row.place:
                raise UserError(f"{puzzle.id} is already annotated in {places[puzzle.id]}")
            if row.values.get("reasoning", "") is not None or fields.keys() & {"options", "conclusion"}:
                found[puzzle.id] = _written(fields, puzzle)
        except UserError as error:
            faults.append((row.place, str(error)))
    if faults:
        raise bad_rows(faults)
    if not found:
        raise UserError(f"{path} is empty")
    return found


def from_column(puzzles: Iterable[Puzzle]) -> dict[str, Written]:
    """Of those that came from their table with a text."""
    found, faults = {}, []
    for puzzle in puzzles:
        try:
            if puzzle.reasoning:
                found[puzzle.id] = _written({"reasoning": puzzle.reasoning.opening}, puzzle)
        except UserError as error:
            faults.append((f"the reasoning of puzzle {puzzle.id}", str(error)))
    if faults:
        raise bad_rows(faults)
    return found


def _written(fields: dict[str, object], puzzle: Puzzle) -> Written:
    if not puzzle.keeps_order:
        with suppress(CannotFollow):
            return Written(_reasoning(fields, puzzle, link_options), fixed_order=False)
    return Written(_reasoning(fields, puzzle, link_marked), fixed_order=not puzzle.keeps_order)


def _puzzle(value: object, by_id: dict[str, Puzzle]) -> Puzzle:
    if value is None:
        raise UserError('"id" is missing')
    name = str(value).strip()
    name = name if name in by_id else plain_id(name)
    if name not in by_id:
        longer = [known for known in by_id if known.endswith((f"/{name}", f"_{name}"))]
        hint = f" Did you mean {' or '.join(longer[:3])}?" if longer else _suggestion(name, by_id)
        raise UserError(f"the source has no puzzle '{name}'.{hint or f' Its ids look like {next(iter(by_id))}'}")
    return by_id[name]


def _suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, list(known), n=1))


def _reasoning(fields: dict[str, object], puzzle: Puzzle, link: Link) -> Reasoning:
    sample = Sample(puzzle, tuple(range(len(puzzle.options))))
    if "answer" in fields and find_option(str(fields["answer"]), sample) != puzzle.key:
        raise UserError(
            f"the answer is given as {fields['answer']}, but the key of {puzzle.id} is {sample.answer} "
            f"({puzzle.options[puzzle.key].name}). Letters count the option files in order, not as they were shuffled"
        )
    verdicts = fields.get("options", {})
    if "reasoning" in fields and not isinstance(verdicts, dict):  # the file is also a table of the puzzles
        verdicts = {}
    reasoning = Reasoning(
        _text(fields.get("reasoning", ""), '"reasoning"', sample, link),
        _verdicts(verdicts, sample, link),
        _text(fields.get("conclusion", ""), '"conclusion"', sample, link),
    )
    if not reasoning.opening and not reasoning.verdicts:
        close = difflib.get_close_matches("reasoning", fields.keys() - FIELDS, n=1)
        hint = "".join(f" Did you mean reasoning, for {name}?" for name in close)
        raise UserError(f'{puzzle.id} needs "reasoning", "options" or both.{hint}')
    return reasoning


def _verdicts(given: object, sample: Sample, link: Link) -> tuple[str, ...]:
    if not isinstance(given, dict):
        raise UserError('"options" must map letters or file names to text, as in {"A": "...", "B": "..."}')
    verdicts: dict[int, str] = {}
    for name, text in given.items():
        option = find_option(name, sample)
        if option in verdicts:
            raise UserError(f"option {sample.letter_of(option)} has two verdicts")
        verdicts[option] = _text(text, f"the verdict on {name}", sample, link)
    missing = [sample.letter_of(option) for option in sample.order if not verdicts.get(option)]
    if verdicts and missing:
        raise UserError(f'"options" has no verdict on {", ".join(missing)}: give one for every option, or none')
    return tuple(verdicts[option] for option in sorted(verdicts))


def _text(value: object, what: str, sample: Sample, link: Link) -> str:
    if not isinstance(value, str):
        raise UserError(f"{what} must be text in quotes")
    return link("\n".join(value.strip().splitlines()), sample)
