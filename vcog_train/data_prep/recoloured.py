"""Two training sets that differ only in whether they leak, for a source that has each puzzle in one palette.

The paper trains on two recolourings of each test puzzle. `recoloured_test` does the same with copies made here, and
`recoloured_train` trains on as many such copies of puzzles from training templates of the same levels. Both keep the
validation and test puzzles of the split by template.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

from PIL import Image

from vcog_train.config import Data
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle


def recoloured_training(train: list[Puzzle], test: list[Puzzle], data: Data) -> list[Puzzle]:
    """`test` is already cut to `data.limit`, and first copies come first, so that every test puzzle keeps one."""
    if not test or len(train) < len(test):
        raise UserError(
            f"data.split={data.split} needs test puzzles and at least as many training puzzles; "
            f"the split by template of {data.source} has {len(test)} and {len(train)}"
        )
    originals = test if data.split == "recoloured_test" else _counterparts(train, test)
    return [_copy(puzzle, turns) for turns in (1, 2) for puzzle in originals][: data.limit]


def _counterparts(train: list[Puzzle], test: list[Puzzle]) -> list[Puzzle]:
    """For each test template, as many puzzles of its own training template: nearest in level, and alike in layout."""

    def distance(pair: tuple[list[Puzzle], list[Puzzle]]) -> tuple[int, bool]:
        one, other = pair[0][0], pair[1][0]
        return abs(_level(one) - _level(other)), one.layout != other.layout

    chosen, paired = list[Puzzle](), set[str]()
    for wanted, offered in sorted(product(_by_template(test), _by_template(train)), key=distance):
        if paired.isdisjoint(templates := {wanted[0].template, offered[0].template}):
            paired |= templates
            chosen += offered[: len(wanted)]
    taken = {puzzle.id for puzzle in chosen}
    # Where templates differ in size, others make up the number.
    return [*chosen, *(puzzle for puzzle in train if puzzle.id not in taken)][: len(test)]


def _level(puzzle: Puzzle) -> int:
    """Levels that are words have no order."""
    return puzzle.level if isinstance(puzzle.level, int) else 0


def _by_template(puzzles: list[Puzzle]) -> list[list[Puzzle]]:
    groups = defaultdict(list)
    for puzzle in sorted(puzzles, key=lambda puzzle: (_level(puzzle), puzzle.id)):
        groups[puzzle.template].append(puzzle)
    return list(groups.values())


def _copy(puzzle: Puzzle, turns: int) -> Puzzle:
    copy = puzzle.with_pictures(lambda p: Picture(p.name, partial(_turned, p.load, turns), p.path))
    copy = replace(copy, id=f"recoloured{turns}/{puzzle.id}")
    return replace(copy, descriptions=None, reasoning=None, scenes=None, sketch=None)  # these name the old colours


def _turned(load: Callable[[], Image.Image], turns: int) -> Image.Image:
    """Turns every hue by a third of the circle. Greys, edges and the distances between colours stay exactly."""
    channels = load().split()
    return Image.merge("RGB", channels[turns:] + channels[:turns])
