"""Reasoning from the published option descriptions, or from a user's own annotations (see docs/reasoning.md)."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path

from vcog_train.chat import OPTION_REFERENCE, TAG, Sample
from vcog_train.data_prep.reasoning.references import find_option, link_options, stem_of
from vcog_train.errors import UserError
from vcog_train.files import read_records
from vcog_train.puzzles.puzzle import Puzzle, Reasoning

FIELDS = ("id", "reasoning", "options", "conclusion", "answer", "note")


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
    opening = "The task is to find the option that completes the 3x3 matrix. The options show:"
    return Reasoning(opening, shown, f"The missing cell should show: {wanted} {choice}")


def from_file(path: Path, puzzles: Sequence[Puzzle]) -> dict[str, Reasoning]:
    """The annotations in a JSON Lines file or a JSON list, by puzzle id. `puzzles` is the whole source."""
    by_id = {puzzle.id: puzzle for puzzle in puzzles}
    found: dict[str, Reasoning] = {}
    places: dict[str, str] = {}
    for place, entry in read_records(path):
        try:
            fields = _fields(entry)
            puzzle = _puzzle(fields.get("id"), by_id)
            if puzzle.id in places:
                raise UserError(f"{puzzle.id} is already annotated in {places[puzzle.id]}")
            found[puzzle.id], places[puzzle.id] = _reasoning(fields, puzzle), place
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
    return found


def _fields(entry: dict[str, object]) -> dict[str, object]:
    fields = {name.strip().lower(): value for name, value in entry.items() if value not in (None, "")}
    for name in fields:
        if name not in FIELDS:
            raise UserError(f"unknown field '{name}'.{_suggestion(name, FIELDS)} The fields are {', '.join(FIELDS)}")
    return fields


def _puzzle(value: object, by_id: dict[str, Puzzle]) -> Puzzle:
    if value is None:
        raise UserError('"id" is missing')
    name = str(value).strip()
    if name not in by_id:
        longer = [known for known in by_id if known.endswith((f"/{name}", f"_{name}"))]
        hint = f" Did you mean {' or '.join(longer[:3])}?" if longer else _suggestion(name, by_id)
        raise UserError(f"the source has no puzzle '{name}'.{hint or f' Its ids look like {next(iter(by_id))}'}")
    return by_id[name]


def _suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, list(known), n=1))


def _reasoning(fields: dict[str, object], puzzle: Puzzle) -> Reasoning:
    sample = Sample(puzzle, tuple(range(len(puzzle.options))))
    if "answer" in fields and find_option(str(fields["answer"]), sample) != puzzle.key:
        raise UserError(
            f"the answer is given as {fields['answer']}, but the key of {puzzle.id} is {sample.answer} "
            f"({puzzle.options[puzzle.key].name}). Letters count the option files in order, not as they were shuffled"
        )
    reasoning = Reasoning(
        _text(fields.get("reasoning", ""), '"reasoning"', sample),
        _verdicts(fields.get("options", {}), sample),
        _text(fields.get("conclusion", ""), '"conclusion"', sample),
    )
    if not reasoning.opening and not reasoning.verdicts:
        raise UserError(f'{puzzle.id} needs "reasoning", "options" or both')
    return reasoning


def _verdicts(given: object, sample: Sample) -> tuple[str, ...]:
    if not isinstance(given, dict):
        raise UserError('"options" must map letters or file names to text, as in {"A": "...", "B": "..."}')
    verdicts: dict[int, str] = {}
    for name, text in given.items():
        option = find_option(name, sample)
        if option in verdicts:
            raise UserError(f"option {sample.letter_of(option)} has two verdicts")
        verdicts[option] = _text(text, f"the verdict on {name}", sample)
    missing = [sample.letter_of(option) for option in sample.order if not verdicts.get(option)]
    if verdicts and missing:
        raise UserError(f'"options" has no verdict on {", ".join(missing)}: give one for every option, or none')
    return tuple(verdicts[option] for option in sorted(verdicts))


def _text(value: object, what: str, sample: Sample) -> str:
    if not isinstance(value, str):
        raise UserError(f"{what} must be text in quotes")
    return link_options("\n".join(value.strip().splitlines()), sample)
