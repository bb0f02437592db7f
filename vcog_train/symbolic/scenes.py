"""What a puzzle shows, as symbols. The generator makes these and the solver reads them from pixels."""

import math
from dataclasses import asdict, dataclass
from typing import ClassVar, cast

from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Scenes, StoredRule

# Attributes whose three values are the same in every puzzle. Colours and shapes are chosen per puzzle.
FIXED_VALUES = {
    "size": ("small", "medium", "large"),
    "ray": ("top", "lower right", "lower left"),
    "row": ("top", "middle", "bottom"),
    "column": ("left", "centre", "right"),
}
# A fourth value that no matrix shows. MaRs-IB gives it to a distractor where the matrix has too few to choose from.
SPARE_VALUES = {"size": "tiny", "ray": "bottom"}
# The ordered attributes of RAVEN-like layouts, by the ranks that progressions and arithmetic work on.
RANKS = {
    "size": dict(enumerate(("tiny", "small", "medium", "large", "huge"), 1)),
    "shade": dict(enumerate(("white", "light", "midtone", "dark", "black"))),
    "shape": dict(enumerate(("triangle", "square", "pentagon", "hexagon", "circle"), 3)),
}
ANY = "any"  # the missing cell's value for a feature that follows no rule
MIXED = "mixed"  # the value of such a feature in a group whose members differ


@dataclass(frozen=True)
class Slot:
    """One element's part in a layout."""

    name: str
    attributes: tuple[str, ...]
    side: int = 1  # of the grid of places that a group of polygons can fill


_LOOKS = ("colour", "shape")
_ON_RAY = (*_LOOKS, "ray")
_ON_GRID = (*_LOOKS, "row", "column")

# The nine MaRs-IB layouts, under MaRs-IB's names.
LAYOUTS: dict[str, tuple[Slot, ...]] = {
    "single": (Slot("only", (*_LOOKS, "size")),),
    "double": (Slot("upper", _LOOKS), Slot("lower", _LOOKS)),
    "triple": (Slot("top", _LOOKS), Slot("left", _LOOKS), Slot("right", _LOOKS)),
    "clockwork3_single": (Slot("only", _ON_RAY),),
    "flower_single": (Slot("centre", _LOOKS), Slot("outer", _ON_RAY)),
    "flower_double": (
        Slot("first centre", _LOOKS),
        Slot("first outer", _ON_RAY),
        Slot("second centre", _LOOKS),
        Slot("second outer", _ON_RAY),
    ),
    "grid_single": (Slot("only", _ON_GRID),),
    "grid_double": (Slot("first", _ON_GRID), Slot("second", _ON_GRID)),
    "grid_triple": (Slot("first", _ON_GRID), Slot("second", _ON_GRID), Slot("third", _ON_GRID)),
}

_POLYGON = ("size", "shade", "shape")
_GROUP = ("position", "number", *_POLYGON)

# Layouts after RAVEN's seven configurations. An element is a group of equal polygons.
CONFIGURATIONS: dict[str, tuple[Slot, ...]] = {
    "centre": (Slot("only", _POLYGON),),
    "left_right": (Slot("left", _POLYGON), Slot("right", _POLYGON)),
    "up_down": (Slot("upper", _POLYGON), Slot("lower", _POLYGON)),
    "out_in": (Slot("outer", ("shape",)), Slot("inner", _POLYGON)),
    "four": (Slot("only", _GROUP, 2),),
    "nine": (Slot("only", _GROUP, 3),),
    "out_in_four": (Slot("outer", ("shape",)), Slot("inner", _GROUP, 2)),
}
# RAVEN's own. Sizes and shades are numbers, and where a group's members differ, a value lists theirs: `2+5`.
RAVEN_LAYOUTS = {
    f"raven_{name}": tuple(Slot("outer", ("size", "shape")) if slot.name == "outer" else slot for slot in slots)
    for name, slots in CONFIGURATIONS.items()
}

ORDINALS = ("first", "second", "third", "fourth")
_ANYTHING = ("position", "number", "size", "colour", "shape", "turn", "parts", "ray", "row", "column")
# These say only how many elements there are. Values are labels, and a feature that never differs has no rule.
LABELLED_LAYOUTS = {
    f"elements{count}": tuple(Slot(name, _ANYTHING) for name in ORDINALS[:count]) for count in (1, 2, 3, 4)
}
SLOTS = LAYOUTS | CONFIGURATIONS | RAVEN_LAYOUTS | LABELLED_LAYOUTS

Feature = tuple[int, str]  # a slot, and one of its attributes
# Attribute -> the name of its value, for each attribute of the slot. `number` is there only if positions have no rule.
Element = dict[str, str]
Scene = tuple[Element, ...]  # one element per slot of the layout, in the layout's order


@dataclass(frozen=True)
class Cell:
    """One cell or option, with what it shows."""

    picture: Picture
    scene: Scene


@dataclass(frozen=True)
class Rule:
    """How one attribute of one element runs over the matrix. Both steps are 0 for a constant attribute."""

    side: ClassVar[int] = 3

    slot: int
    attribute: str
    values: tuple[str, ...]  # three, starting with the top left cell's; a constant attribute needs only the first
    column_step: int
    row_step: int

    @property
    def varies(self) -> bool:
        return bool(self.column_step or self.row_step)

    def value(self, row: int, column: int) -> str:
        return self.values[(self.column_step * column + self.row_step * row) % 3]


@dataclass(frozen=True)
class RowRule:
    """How one attribute of one element or group runs over the matrix, cell by cell."""

    slot: int
    attribute: str
    values: tuple[str, ...]  # all nine, or four, row by row
    pattern: str  # `constant`, one of those in `rows.py`, or `none`

    @property
    def varies(self) -> bool:
        return self.pattern not in ("constant", "none")

    @property
    def side(self) -> int:
        return math.isqrt(len(self.values))

    def value(self, row: int, column: int) -> str:
        return self.values[self.side * row + column]


def table_of(rule: Rule | RowRule) -> list[str]:
    """The value in each cell, row by row. The last is the missing cell's."""
    return [rule.value(*divmod(cell, rule.side)) for cell in range(rule.side**2)]


def needed(rule: Rule | RowRule) -> str:
    return rule.value(rule.side - 1, rule.side - 1)


def grid_name(places: int, side: int) -> str:
    """A set of places, with a bit for each, row by row: `xo/ox` has the top left and the bottom right."""
    return "/".join("".join("ox"[places >> (side * row + column) & 1] for column in range(side)) for row in range(side))


def taken(position: str) -> list[tuple[int, int]]:
    """The row and column of each place in a `grid_name`."""
    lines = enumerate(position.split("/"))
    return [(row, column) for row, line in lines for column, sign in enumerate(line) if sign == "x"]


def scene_at(layout: str, rules: tuple[Rule | RowRule, ...], row: int, column: int) -> Scene:
    """The scene that the rules put in a cell."""
    return tuple(
        {rule.attribute: rule.value(row, column) for rule in rules if rule.slot == slot}
        for slot in range(len(SLOTS[layout]))
    )


@dataclass(frozen=True)
class Symbols:
    """A whole puzzle as symbols."""

    layout: str
    rules: tuple[Rule | RowRule, ...]
    options: tuple[Scene, ...]

    @property
    def side(self) -> int:
        return self.rules[0].side

    @property
    def cells(self) -> tuple[Scene, ...]:
        """Those that are shown, row by row."""
        return tuple(scene_at(self.layout, self.rules, *divmod(cell, self.side)) for cell in range(self.side**2 - 1))

    @property
    def missing(self) -> Scene:
        return scene_at(self.layout, self.rules, self.side - 1, self.side - 1)

    @property
    def fitting(self) -> list[int]:
        return [index for index, option in enumerate(self.options) if not self.faults(option)]

    def faults(self, option: Scene) -> list[Feature]:
        return [
            (rule.slot, rule.attribute)
            for rule in self.rules
            if needed(rule) not in (ANY, option[rule.slot][rule.attribute])
        ]

    def to_json(self) -> Scenes:
        rules = tuple(cast(StoredRule, asdict(rule)) for rule in self.rules)
        return {"layout": self.layout, "rules": rules, "options": self.options, "cells": self.cells}

    @classmethod
    def from_json(cls, data: Scenes) -> "Symbols":
        return cls(data["layout"], tuple(map(_rule_from, data["rules"])), tuple(map(tuple, data["options"])))


def _rule_from(data: StoredRule) -> Rule | RowRule:
    slot, attribute, values = data["slot"], data["attribute"], tuple(data["values"])
    if "pattern" in data:
        return RowRule(slot, attribute, values, data["pattern"])
    return Rule(slot, attribute, values, data["column_step"], data["row_step"])
