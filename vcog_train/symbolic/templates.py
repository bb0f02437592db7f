"""Templates: their names, their levels, and which split each template or matrix belongs to."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import permutations, product
from random import Random

from vcog_train.errors import UserError
from vcog_train.symbolic import rows
from vcog_train.symbolic.scenes import ORDINALS, SLOTS, Feature, RowRule, Rule, Symbols, table_of

LEVELS = (1, 2, 3, 4, 5)
MAX_VARYING = 6  # as in MaRs
# MaRs' dimensionality less the number of features that vary. This gives the score of 79 of its 80 templates.
_LEVEL_OFFSETS = {"single": -1, "triple": 1, "grid_double": 1, "grid_triple": 2}
_LEVEL_OFFSETS["nine"] = 1  # not a MaRs layout: nine places are harder to take in than four
# In RAVEN nearly every feature varies, so a level is a configuration.
_RAVEN_LEVELS = {"centre": 1, "left_right": 2, "up_down": 2, "out_in": 3, "four": 3, "out_in_four": 4, "nine": 5}

# Along which lines a feature keeps its value, by (column step, row step). Doubling both steps only renames values.
_PATTERNS = {
    (0, 0): "constant",
    (0, 1): "rows",
    (0, 2): "rows",
    (1, 0): "columns",
    (2, 0): "columns",
    (1, 2): "diagonals",
    (2, 1): "diagonals",
    (1, 1): "antidiagonals",
    (2, 2): "antidiagonals",
}
_STEPS = tuple(steps for steps in _PATTERNS if steps != (0, 0))
_WEIGHTS = {steps: index // 2 for index, steps in enumerate(_STEPS)}  # 0 to 3, equal for equal patterns
_DIRECTED = [[name + way for way in rows.DIRECTIONS for name in family] for family in (rows.STEPS, rows.TRENDS)]
_ROW_WEIGHTS = {
    name: weight
    for family in (rows.CYCLES, *_DIRECTED, rows.SHIFTS, rows.ARITHMETIC, rows.SETS)
    for weight, name in enumerate(family)
}


def pattern(rule: Rule | RowRule) -> str:
    return rule.pattern if isinstance(rule, RowRule) else _PATTERNS[rule.column_step % 3, rule.row_step % 3]


def level(layout: str, varying: int) -> int:
    """The level of a template in which this many features vary."""
    if layout.startswith("raven_"):
        return _RAVEN_LEVELS[layout.removeprefix("raven_")]
    return min(max(varying + _LEVEL_OFFSETS.get(layout, 0), LEVELS[0]), LEVELS[-1])


def counts_by_level(layout: str, movable: int, wanted: Collection[int]) -> dict[int, list[int]]:
    """For each wanted level that so many features can reach, the numbers of them that give it."""
    reached = {count: level(layout, count) for count in range(1, min(movable, MAX_VARYING) + 1)}
    counts = {each: [n for n in reached if reached[n] == each] for each in reached.values() if each in wanted}
    if not counts:
        levels = sorted(set(reached.values()))
        raise UserError(f"layout {layout} has only levels {levels} with these attributes, not {list(wanted)}")
    return counts


@cache
def slot_orders(layout: str) -> tuple[tuple[int, ...], ...]:
    """Every order in which the elements can be listed, the layout's own first. Only numbered slots change places."""
    roles = [[word for word in slot.name.split() if word not in ORDINALS] for slot in SLOTS[layout]]
    return tuple(order for order in permutations(range(len(roles))) if [roles[slot] for slot in order] == roles)


def template_name(layout: str, rules: Iterable[Rule | RowRule]) -> str:
    """For instance `double/upper-colour=rows,lower-shape=diagonals`, whatever the values and the slots' numbering."""
    return _name(layout, {(rule.slot, rule.attribute): pattern(rule) for rule in rules if rule.varies})


def _name(layout: str, patterns: dict[Feature, str]) -> str:
    slots, prefixes = SLOTS[layout], _prefixes(layout)
    names = (
        ",".join(
            f"{prefix}{attribute}={patterns[slot, attribute]}"
            for prefix, slot in zip(prefixes, order, strict=True)
            for attribute in slots[slot].attributes
            if (slot, attribute) in patterns
        )
        for order in slot_orders(layout)
    )
    return f"{layout}/{min(names)}"


def _prefixes(layout: str) -> list[str]:
    return [slot.name.replace(" ", "-") + "-" if len(SLOTS[layout]) > 1 else "" for slot in SLOTS[layout]]


def read_name(template: str) -> tuple[str, dict[Feature, str]]:
    """The layout, and the pattern of each feature that varies."""
    layout, _, rules = template.partition("/")
    named = dict(rule.split("=") for rule in rules.split(","))
    return layout, {
        (number, attribute): named[prefix + attribute]
        for number, (prefix, slot) in enumerate(zip(_prefixes(layout), SLOTS[layout], strict=True))
        for attribute in slot.attributes
        if prefix + attribute in named
    }


def labelled_name(template: str) -> str:
    """The same rules in any look and any layout, as `labels.labelled` leaves those of a cycle."""
    layout, patterns = read_name(template)
    return _name(f"elements{len(SLOTS[layout])}", patterns)


def split_of(layout: str, patterns: Mapping[Feature, str]) -> str:
    """The split that owns a template. For cycles it is the one for which `choose_rules` draws it."""
    offset = _hash(_name(layout, dict.fromkeys(patterns, "")))
    return _owner((offset + sum(_ROW_WEIGHTS[each] for each in patterns.values())) % _parts(len(patterns)))


def split_of_matrix(layout: str, rules: Iterable[Rule | RowRule]) -> str:
    return _owner(_hash(repr((layout, [tuple(table_of(rule)[:-1]) for rule in rules]))) % len(_STEPS))


def is_owned(symbols: Symbols, split: str | None, hold_out_templates: bool) -> bool:
    """Whether the split may have this puzzle. `None` may have any in which something varies."""
    patterns = {(rule.slot, rule.attribute): pattern(rule) for rule in symbols.rules if rule.varies}
    if not patterns or split is None:
        return bool(patterns)
    if hold_out_templates:
        return split_of(symbols.layout, patterns) == split
    return split_of_matrix(symbols.layout, symbols.rules) == split


def choose_rules(
    rng: Random, layout: str, values: dict[Feature, list[str]], split: str | None, hold_out_templates: bool
) -> tuple[Rule, ...]:
    """Rules that put each feature's first value in the missing cell. A feature with three values varies.

    Only the steps depend on the split (`None` allows all), and each split has some for any values. So no space is too
    small to divide, nothing is retried, and a split favours no key. The division does not depend on the seed.
    """
    varying = [feature for feature in values if len(values[feature]) > 1]
    steps = {feature: rng.choice(_STEPS) for feature in varying}
    rules = {feature: _rule(feature, values[feature], steps.get(feature, (0, 0))) for feature in values}
    if split is None:
        return tuple(rules.values())

    if hold_out_templates:
        # The sum of weights ignores the numbering of slots, and two features reach each of its seven residues.
        open_features, parts = varying[:2], _parts(len(varying))
        offset = _hash(_name(layout, dict.fromkeys(varying, ""))) + sum(_WEIGHTS[steps[each]] for each in varying[2:])
        shares = {
            choice: (offset + sum(_WEIGHTS[each] for each in choice)) % parts
            for choice in product(_STEPS, repeat=len(open_features))
        }
    else:
        # One feature's four patterns give different matrices that agree in everything that is hashed. Colours are
        # hashed by their pattern alone, so a matrix is in the same split in any colours.
        open_features = varying[:1]
        rest = {**rules, varying[0]: _rule(varying[0], values[varying[0]], _STEPS[0])}
        offset = _hash(repr((layout, [pattern(r) if r.attribute == "colour" else table_of(r) for r in rest.values()])))
        shares = {(each,): (offset + _WEIGHTS[each]) % _parts(1) for each in _STEPS}

    choice = rng.choice([choice for choice, share in shares.items() if _owner(share) == split])
    for feature, chosen in zip(open_features, choice, strict=True):
        rules[feature] = _rule(feature, values[feature], chosen)
    return tuple(rules.values())


def _parts(varying: int) -> int:
    return 4 if varying == 1 else 7


def _owner(share: int) -> str:
    return {0: "test", 1: "validation"}.get(share, "train")


def _rule(feature: Feature, values: Sequence[str], steps: tuple[int, int]) -> Rule:
    ring = (values[0], *sorted(values[1:]))  # sorted, so that a matrix has one spelling
    last = 2 * sum(steps)
    return Rule(*feature, tuple(ring[(index - last) % 3] for index in range(len(ring))), *steps)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
