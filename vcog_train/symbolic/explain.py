"""The one writer of reasoning: the task, each feature's cells and rule, the cell that is needed, each option tested.

Every word follows from the picture and the words before it, so that a small model can learn it from left to right.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from vcog_train.puzzles.puzzle import Reasoning
from vcog_train.puzzles.words import listed
from vcog_train.symbolic.labels import labelled
from vcog_train.symbolic.rows import DIRECTIONS
from vcog_train.symbolic.scenes import (
    FIXED_VALUES,
    LABELLED_LAYOUTS,
    SLOTS,
    Element,
    Feature,
    RowRule,
    Rule,
    Scene,
    Slot,
    Symbols,
    needed,
    table_of,
    taken,
)
from vcog_train.symbolic.templates import pattern, slot_orders

TASK = "Find the missing cell."
FIRST_CELL = "Cell 1"
_STEP_WORDS = {"up1": "Up 1", "up2": "Up 2", "down1": "Down 1", "down2": "Down 2"}
_STEP_WORDS |= {"rising": "Rising", "falling": "Falling"}
RULE_WORDS = {
    "constant": "All same",
    "rows": "Same across",
    "columns": "Same down",
    "diagonals": "One of each",
    "antidiagonals": "One of each",
    **{name + way: words + way.replace("_", " ") for name, words in _STEP_WORDS.items() for way in DIRECTIONS},
    "forward1": "Forward 1",
    "forward2": "Forward 2",
    "back1": "Back 1",
    "back2": "Back 2",
    "sum": "Sum",
    "difference": "Difference",
    "union": "In either",
    "intersection": "In both",
    "xor": "In just one",
    "minus": "In first only",
    "none": "No rule",
}
_LOOKS = ("size", "colour", "shade", "shape", "turn", "parts")
_PLACE = ("ray", "row", "column", "position")
PHRASE_ORDER = (*_LOOKS, *_PLACE)
_SLOT_PLACES = {"upper": "above", "lower": "below", "top": "at the top", "left": "on the left", "right": "on the right"}
_SLOT_PLACES |= {"outer": "outside", "inner": "inside"}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class Form:
    """Ways to write the same reasoning. `check` reads them all."""

    by_slot: bool = False  # a sub-grid's elements in the layout's order, wherever they lie
    short_constants: bool = False  # `Colours: all red.`
    short_options: bool = False  # an option is described only up to its first wrong element
    first_cell: bool = False  # `Cell 1: red star, blue ring.` settles how many elements there are, one at a time
    labels: bool = False  # values are labelled in order of appearance, and not named


USUAL = Form()


def explain(symbols: Symbols, contrast: bool = False, form: Form = USUAL) -> Reasoning:
    """With `contrast`, each wrong value of an option is followed by the one that is needed."""
    order = slot_orders(symbols.layout)[0] if form.by_slot else reading_order(symbols)
    if form.labels:
        symbols = labelled(symbols)
    layout, silent = symbols.layout, unmentioned(symbols)
    unsaid = silent | noise(symbols)
    rules = {(rule.slot, rule.attribute): rule for rule in symbols.rules}
    labels = {
        (slot, attribute): label(layout, place, attribute)
        for place, slot in enumerate(order)
        for attribute in SLOTS[layout][slot].attributes
        if (slot, attribute) in rules and (slot, attribute) not in silent
    }

    def verdict(option: Scene) -> str:
        wrong = symbols.faults(option)
        faults = [name for feature, name in labels.items() if feature in wrong]
        wanted = contrasts(symbols, option) if contrast else {}
        shown = until_fault(symbols, option, order) if form.short_options else order
        return f"{phrase(option, shown, unsaid, wanted)}; {f'wrong {faults[0]}' if faults else 'fits'}."

    def observed(rule: Rule | RowRule) -> str:
        if form.short_constants and pattern(rule) == "constant":
            return constant(rule)
        return f"{seen(rule)}. {inferred(rule)}"

    lines = [f"{heading(name)}: {observed(rules[feature])}." for feature, name in labels.items()]
    if form.first_cell:
        lines.insert(0, f"{FIRST_CELL}: {phrase(symbols.cells[0], order, unsaid)}.")
    opening = "\n".join([TASK, *lines, f"Need {phrase(symbols.missing, order, unsaid)}."])
    return Reasoning(opening, tuple(verdict(option) for option in symbols.options))


def describe(layout: str, scene: Scene) -> str:
    """One sentence that says all that a cell shows."""
    parts = []
    for slot, element in zip(SLOTS[layout], scene, strict=True):
        if "position" in element:
            parts.append(_group(slot, element))
            continue
        if "ray" in element:
            place = f"on the {element['ray']} ray"
        elif "row" in element:
            place = f"at the {element['row']} {element['column']}"
        else:
            place = "in the centre" if slot.name.endswith("centre") else _SLOT_PLACES.get(slot.name, "")
        parts.append(" ".join([*_looks(element), place]).strip())
    text = listed(parts)
    return f"{text[0].upper()}{text[1:]}."


def _group(slot: Slot, element: Element) -> str:
    rows, columns = (FIXED_VALUES[axis][:: 1 if slot.side == 3 else 2] for axis in ("row", "column"))
    places = [f"{rows[row]} {columns[column]}" for row, column in taken(element["position"])]
    looks = " ".join(_looks(element))
    if len(places) > 1:
        looks += "s"
    words = (_NUMBERS[len(places) - 1], looks, _SLOT_PLACES.get(slot.name), "at the", listed(places))
    return " ".join(filter(None, words))


def reading_order(symbols: Symbols) -> tuple[int, ...]:
    """The slots in the order in which they are written. On a sub-grid that is as they lie in the first cell."""
    first, orders = symbols.cells[0], slot_orders(symbols.layout)
    if "row" not in first[0] or symbols.layout in LABELLED_LAYOUTS:
        return orders[0]
    places = [
        (FIXED_VALUES["row"].index(element["row"]), FIXED_VALUES["column"].index(element["column"]), element["shape"])
        for element in first
    ]
    return min(orders, key=lambda order: [places[slot] for slot in order])


def idle(symbols: Symbols) -> set[Feature]:
    """The features that have one value in every cell and every option."""
    return {
        (rule.slot, rule.attribute)
        for rule in symbols.rules
        if not rule.varies and all(option[rule.slot][rule.attribute] == rule.values[0] for option in symbols.options)
    }


def unmentioned(symbols: Symbols) -> set[Feature]:
    """Size is relative, so there is nothing to say of it where everything has the same."""
    return {feature for feature in idle(symbols) if feature[1] == "size"}


def noise(symbols: Symbols) -> set[Feature]:
    """The features that follow no rule, which say nothing about an option."""
    return {(rule.slot, rule.attribute) for rule in symbols.rules if pattern(rule) == "none"}


def heading(name: str) -> str:
    return f"{name.capitalize().removesuffix('s')}s"


def label(layout: str, place: int, attribute: str) -> str:
    """What the reasoning calls an attribute of the element that it lists in this place."""
    slots = SLOTS[layout]
    return f"{slots[place].name} {attribute}" if len(slots) > 1 else attribute


def seen(rule: Rule | RowRule) -> str:
    return in_rows(table_of(rule)[:-1], rule.side)


def in_rows(values: Sequence[str], side: int = 3) -> str:
    return "; ".join(" ".join(map(word, values[start : start + side])) for start in range(0, len(values), side))


def constant(rule: Rule | RowRule) -> str:
    """Stands for both the cells and the rule of a feature that never changes."""
    return f"all {word(rule.value(0, 0))}"


def until_fault(symbols: Symbols, option: Scene, order: Sequence[int]) -> Sequence[int]:
    """The slots up to the first that is wrong."""
    wrong = {slot for slot, _ in symbols.faults(option)}
    return order[: next((place for place, slot in enumerate(order, 1) if slot in wrong), None)]


def inferred(rule: Rule | RowRule) -> str:
    return f"{RULE_WORDS[pattern(rule)]}, so {word(needed(rule))}"


def contrasts(symbols: Symbols, option: Scene) -> dict[Feature, str]:
    """The words for each wrong value of an option."""
    missing = symbols.missing
    return {
        (slot, each): f"{word(option[slot][each])} (not {word(missing[slot][each])})"
        for slot, each in symbols.faults(option)
    }


def phrase(
    scene: Scene, order: Sequence[int], silent: Collection[Feature], instead: Mapping[Feature, str] | None = None
) -> str:
    def words(slot: int) -> Element:
        said = (each for each in scene[slot] if (slot, each) not in silent)
        return {each: (instead or {}).get((slot, each), word(scene[slot][each])) for each in said}

    return ", ".join(filter(None, (_element(words(slot)) for slot in order)))


def _looks(element: Element) -> list[str]:
    """A number needs its attribute's name: `size 3 shade 7 square`."""
    return [
        f"{each} {element[each]}" if element[each][0].isdigit() else element[each] for each in _LOOKS if each in element
    ]


def _element(element: Element) -> str:
    looks, place = _looks(element), [element[each] for each in _PLACE if each in element]
    if "number" in element:  # its places follow no rule
        return " ".join([element["number"], *looks])
    return " ".join([*looks, "at", *place] if place else looks)


def word(value: str) -> str:
    """Spaces divide the cells of a row, so a name of two words is hyphenated."""
    return value.replace(" ", "-")
