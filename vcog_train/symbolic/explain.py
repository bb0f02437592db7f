"""The one writer of reasoning: the task, each feature's cells and rule, the cell that is needed, each option tested.

Every word follows from the picture and the words before it, so that a small model can learn it from left to right.
"""

from collections.abc import Collection, Sequence

from vcog_train.puzzles.puzzle import Reasoning
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, Element, Rule, Scene, Symbols
from vcog_train.symbolic.templates import Feature, pattern, slot_orders

TASK = "Find the missing cell."
RULE_WORDS = {
    "constant": "All same",
    "rows": "Same across",
    "columns": "Same down",
    "diagonals": "One of each",
    "antidiagonals": "One of each",
}
_LOOKS = ("size", "colour", "shape")
_PLACE = ("ray", "row", "column")
_SLOT_PLACES = {"upper": "above", "lower": "below", "top": "at the top", "left": "on the left", "right": "on the right"}


def explain(symbols: Symbols) -> Reasoning:
    layout, order, silent = symbols.layout, reading_order(symbols), unmentioned(symbols)
    rules = {(rule.slot, rule.attribute): rule for rule in symbols.rules}
    labels = {
        (slot, attribute): label(layout, place, attribute)
        for place, slot in enumerate(order)
        for attribute in LAYOUTS[layout][slot].attributes
        if (slot, attribute) not in silent
    }
    missing = symbols.missing

    def verdict(option: Scene) -> str:
        faults = [name for (slot, each), name in labels.items() if option[slot][each] != missing[slot][each]]
        return f"{phrase(option, order, silent)}; {f'wrong {faults[0]}' if faults else 'fits'}."

    lines = [
        f"{name.capitalize()}s: {seen(rules[feature])}. {inferred(rules[feature])}." for feature, name in labels.items()
    ]
    opening = "\n".join([TASK, *lines, f"Need {phrase(missing, order, silent)}."])
    return Reasoning(opening, tuple(verdict(option) for option in symbols.options))


def describe(layout: str, scene: Scene) -> str:
    """One sentence that says all that a cell shows."""
    parts = []
    for slot, element in zip(LAYOUTS[layout], scene, strict=True):
        if "ray" in element:
            place = f"on the {element['ray']} ray"
        elif "row" in element:
            place = f"at the {element['row']} {element['column']}"
        else:
            place = "in the centre" if slot.name.endswith("centre") else _SLOT_PLACES.get(slot.name, "")
        parts.append(" ".join([*(element[each] for each in _LOOKS if each in element), place]).strip())
    text = f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
    return f"{text[0].upper()}{text[1:]}."


def reading_order(symbols: Symbols) -> tuple[int, ...]:
    """The slots in the order in which they are written. On a sub-grid that is as they lie in the first cell."""
    first, orders = symbols.cells[0], slot_orders(symbols.layout)
    if "row" not in first[0]:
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


def label(layout: str, place: int, attribute: str) -> str:
    """What the reasoning calls an attribute of the element that it lists in this place."""
    slots = LAYOUTS[layout]
    return f"{slots[place].name} {attribute}" if len(slots) > 1 else attribute


def seen(rule: Rule) -> str:
    rows = ([rule.value(row, column) for column in range(3 if row < 2 else 2)] for row in range(3))
    return "; ".join(" ".join(map(_word, row)) for row in rows)


def inferred(rule: Rule) -> str:
    return f"{RULE_WORDS[pattern(rule)]}, so {_word(rule.value(2, 2))}"


def phrase(scene: Scene, order: Sequence[int], silent: Collection[Feature]) -> str:
    return ", ".join(
        _element({each: value for each, value in scene[slot].items() if (slot, each) not in silent}) for slot in order
    )


def _element(element: Element) -> str:
    looks, place = ([_word(element[each]) for each in group if each in element] for group in (_LOOKS, _PLACE))
    return " ".join([*looks, "at", *place] if place else looks)


def _word(value: str) -> str:
    """Spaces divide the cells of a row, so a name of two words is hyphenated."""
    return value.replace(" ", "-")
