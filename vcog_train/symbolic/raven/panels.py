"""RAVEN's panels, and the symbols that a puzzle of them comes to. The XML reader and the generator share this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vcog_train.symbolic import rows
from vcog_train.symbolic.scenes import ANY, MIXED, RANKS, RAVEN_LAYOUTS, Feature, RowRule, Scene, Symbols, grid_name

# The patterns that each of RAVEN's four rules stands for. Its files do not say which.
PATTERNS = {
    "Constant": ("rows",),
    "Progression": (*rows.STEPS, *rows.SHIFTS),
    "Arithmetic": (*rows.ARITHMETIC, "union", "minus"),
    "Distribute_Three": ("diagonals", "antidiagonals"),
}
# Numbered so that progressions and sums are plain arithmetic. A shape is its number of sides, and a circle is 7.
SCALES = {"size": range(1, 7), "shade": range(10), "shape": range(3, 8)}
TURNS = range(-135, 181, 45)  # never follow a rule
_BITS = str.maketrans("ox", "01")


@dataclass(frozen=True)
class Member:
    """One polygon."""

    place: int  # in its group's grid, row by row
    size: int
    shade: int
    shape: int
    turn: int


Group = tuple[Member, ...]
Panel = tuple[Group, ...]  # a group for each slot


def patterns_for(attribute: str, rule: str) -> list[str]:
    of_places = (*rows.SHIFTS, *rows.SETS)
    return [each for each in PATTERNS[rule] if each in rows.CYCLES or (each in of_places) == (attribute == "position")]


def scene_of(layout: str, panel: Panel) -> Scene:
    """With every attribute of each slot."""
    return tuple(
        {attribute: _named(attribute, _values(group, attribute), slot.side) for attribute in slot.attributes}
        for slot, group in zip(RAVEN_LAYOUTS[layout], panel, strict=True)
    )


def symbols_of(layout: str, panels: Sequence[Panel], key: int, stated: Mapping[Feature, str]) -> Symbols | None:
    """`panels` are the eight cells and then the options. None if they break the `stated` rules.

    A group's rule is stated for either its number or its position.
    """
    scenes = [scene_of(layout, panel) for panel in panels]
    nine = [*range(8), 8 + key]
    rules = []
    for number, slot in enumerate(RAVEN_LAYOUTS[layout]):
        for attribute in slot.attributes:
            values, rule = [_values(panels[each][number], attribute) for each in nine], stated.get((number, attribute))
            name = _pattern(attribute, values, slot.side**2, rule) if rule else "none"
            if name is None:
                return None
            if name == "none" and attribute == "number":  # its places say all
                for scene in scenes:
                    del scene[number][attribute]
                continue
            if name == "none":
                for scene in (scene for scene in scenes if "+" in scene[number][attribute]):
                    scene[number][attribute] = MIXED
            cells = [scenes[each][number][attribute] for each in nine]
            rules.append(RowRule(number, attribute, (*cells[:8], ANY if name == "none" else cells[8]), name))
    return Symbols(layout, tuple(rules), tuple(scenes[8:]))


def true_patterns(rule: RowRule) -> list[str]:
    """RAVEN's draws can satisfy more than the rule that made them: `4 2 0; 4 2 0` is also the same down."""
    if any("+" in value or value in (ANY, MIXED) for value in rule.values):
        return [rule.pattern]
    places = len(rule.values[0].replace("/", "")) if rule.attribute == "position" else 0
    ranks = {name: rank for rank, name in RANKS["shape"].items()}
    cells = [
        int(value.replace("/", "")[::-1].translate(_BITS), 2) if places else ranks.get(value) or int(value)
        for value in rule.values
    ]
    candidates = ["columns", *(each for name in PATTERNS for each in patterns_for(rule.attribute, name))]
    return [rule.pattern, *(each for each in candidates if rows.follows(places, cells, each))]


def _values(group: Group, attribute: str) -> tuple[int, ...]:
    """The distinct ones, in order."""
    if attribute == "position":
        return (sum(1 << member.place for member in group),)
    return (len(group),) if attribute == "number" else tuple(sorted({getattr(member, attribute) for member in group}))


def _named(attribute: str, values: Sequence[int], side: int) -> str:
    if attribute == "position":
        return grid_name(values[0], side)
    return "+".join(RANKS["shape"][value] if attribute == "shape" else str(value) for value in values)


def _pattern(attribute: str, values: Sequence[tuple[int, ...]], places: int, rule: str) -> str | None:
    if rule == "Constant":
        if all(len(set(values[start : start + 3])) == 1 for start in (0, 3, 6)):
            return "constant" if len(set(values)) == 1 else "rows"
        # RAVEN draws a varied group's members afresh whenever their number changes, and still calls that constant.
        return "none" if places > 1 and attribute in SCALES else None
    if any(len(each) > 1 for each in values):
        return None
    cells, places = [each[0] for each in values], places if attribute == "position" else 0
    return next((each for each in patterns_for(attribute, rule) if rows.follows(places, cells, each)), None)
