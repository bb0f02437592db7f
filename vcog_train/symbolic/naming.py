"""What the perception stage teaches a model to say of one cell or of eight, in the reasoning's own words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vcog_train.puzzles.images import Picture
from vcog_train.symbolic import explain
from vcog_train.symbolic.scenes import SLOTS, Cell

SHOWN = 8  # the cells of a matrix
LETTERED = "ABCD"  # the further cells of a rehearsal


@dataclass(frozen=True)
class Naming:
    pictures: tuple[Picture, ...]
    text: str
    values: tuple[tuple[str, range], ...]  # the attribute of each value in the text, and where it stands


def name_cell(cell: Cell) -> Naming:
    """As the reasoning describes an option: `red star at top left, blue ring at middle centre.`"""
    scene, slots = cell.scene, range(len(cell.scene))
    text = explain.phrase(scene, slots, {(slot, "number") for slot in slots})  # so that a group's places are named
    said = [(each, element[each]) for element in scene for each in explain.PHRASE_ORDER if each in element]
    return Naming((cell.picture,), f"{text}.", _located(said, text))


def name_rows(layout: str, cells: Sequence[Cell]) -> Naming:
    """As the reasoning reads out a matrix: `Upper colours: red red blue; green red blue; blue green.`"""
    text, values = "", list[tuple[str, range]]()
    for number, slot in enumerate(SLOTS[layout]):
        for attribute in (each for each in slot.attributes if each != "number"):
            shown = [cell.scene[number][attribute] for cell in cells]
            if attribute == "size" and len(set(shown)) == 1:  # the reasoning leaves it out too
                continue
            text += f"{explain.heading(explain.label(layout, number, attribute))}: "
            start = len(text)
            text += f"{explain.in_rows(shown)}.\n"
            values += _located(((attribute, value) for value in shown), text, start)
    return Naming(tuple(cell.picture for cell in cells), text.rstrip(), tuple(values))


def rehearsal(layout: str, cells: Sequence[Cell], first_cell: bool) -> Naming:
    """All that a puzzle's reasoning reads from its pictures. Among unrelated cells, none of it can be guessed."""
    lines = [f"{explain.FIRST_CELL}: {name_cell(cells[0]).text}"] if first_cell else []
    lines.append(name_rows(layout, cells[:SHOWN]).text)
    lines += [f"{letter}: {name_cell(cell).text}" for letter, cell in zip(LETTERED, cells[SHOWN:], strict=True)]
    return Naming(tuple(cell.picture for cell in cells), "\n".join(lines), ())


def _located(said: Iterable[tuple[str, str]], text: str, start: int = 0) -> tuple[tuple[str, range], ...]:
    found = []
    for attribute, value in said:
        word = explain.word(value)
        start = text.index(word, start) + len(word)
        found.append((attribute, range(start - len(word), start)))
    return tuple(found)
