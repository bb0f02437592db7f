"""The kinds of puzzle that the generator makes. To add one, give it a row here and its name in `config.Kind`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Protocol

from vcog_train.config import Generator, Kind
from vcog_train.symbolic import rows
from vcog_train.symbolic.generator import cycles, groups, looks, ravens
from vcog_train.symbolic.generator.drafts import Draft
from vcog_train.symbolic.scenes import LABELLED_LAYOUTS, LAYOUTS, RAVEN_LAYOUTS


class Space(Protocol):
    """The puzzles of one kind that the settings leave open in one layout."""

    @property
    def layout(self) -> str: ...

    @property
    def counts(self) -> dict[int, list[int]]:
        """For each level that it reaches, the numbers of varying features that give it."""

    def draft(self, rng: Random, settings: Generator, level: int, grey: bool) -> Draft: ...


@dataclass(frozen=True)
class PuzzleKind:
    layouts: Sequence[str]
    # From the settings, a layout, the glyphs that must appear, and the split whose templates are drawn (None for all).
    # Its `UserError` says why the settings leave no puzzle.
    spaces: Callable[[Generator, str, Collection[str], str | None], Sequence[Space]]


def of_groups(name: str, own: groups.OwnPatterns) -> PuzzleKind:
    """A RAVEN-like kind. Each puzzle has at least one of its `own` patterns, and its other features may cycle."""
    return PuzzleKind(groups.layouts_with(own), partial(groups.spaces, name, own))


KINDS: dict[Kind, PuzzleKind] = {
    "cycles": PuzzleKind(list(LAYOUTS), cycles.spaces),
    "counts": of_groups("counts", {"number": rows.CYCLES}),
    "progressions": of_groups(
        "progressions", {"position": rows.SHIFTS} | dict.fromkeys(("number", "size", "shade", "shape"), rows.STEPS)
    ),
    "arithmetic": of_groups("arithmetic", dict.fromkeys(("number", "size", "shade"), rows.ARITHMETIC)),
    "sets": of_groups("sets", {"position": rows.SETS}),
    "raven": PuzzleKind(list(RAVEN_LAYOUTS), ravens.spaces),
    "looks": PuzzleKind(list(LABELLED_LAYOUTS), partial(looks.spaces, 3)),
    "looks_2x2": PuzzleKind(list(LABELLED_LAYOUTS), partial(looks.spaces, 2)),
}
