"""Finds the rules that eight scenes follow."""

from collections.abc import Sequence
from itertools import product

from vcog_train.symbolic.perception.cells import Unreadable
from vcog_train.symbolic.scenes import LAYOUTS, Rule, Scene


def _rule(slot: int, attribute: str, seen: Sequence[str]) -> Rule | None:
    """All rules that fit eight cells put one value in the ninth, so the first that fits will do."""
    for column_step, row_step in product(range(3), repeat=2):
        phases = [(column_step * (cell % 3) + row_step * (cell // 3)) % 3 for cell in range(len(seen))]
        values = dict(zip(phases, seen, strict=True))
        if len(set(values.values())) == len(values) and [values[phase] for phase in phases] == list(seen):
            return Rule(slot, attribute, tuple(values[phase] for phase in sorted(values)), column_step, row_step)
    return None


def infer_rules(layout: str, cells: Sequence[Scene]) -> tuple[Rule, ...]:
    rules = []
    for index, slot in enumerate(LAYOUTS[layout]):
        for attribute in slot.attributes:
            rule = _rule(index, attribute, [cell[index][attribute] for cell in cells])
            if rule is None:
                raise Unreadable(f"the {slot.name} element's {attribute} follows no known rule")
            rules.append(rule)
    return tuple(rules)
