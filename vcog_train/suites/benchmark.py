"""The record of a benchmark."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Literal

from vcog_train.puzzles.puzzle import Puzzle


@dataclass(frozen=True)
class Facts:
    """What a puzzle's id says about it."""

    benchmark: str
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None
    shape_set: int | None = None
    is_published: bool = False  # the id names the same puzzle in everyone's copy

    def applied_to(self, puzzle: Puzzle) -> Puzzle:
        return replace(
            puzzle,
            benchmark=self.benchmark,
            template=self.template,
            level=self.level,
            layout=self.layout,
            distractors=self.distractors,
        )


@dataclass(frozen=True)
class HumanStudy:
    """How people do on a benchmark."""

    accuracy: Callable[[Facts], float | None]  # the share who solve a puzzle, where that is known
    known_by: Literal["template", "configuration"]
    credit: str


@dataclass(frozen=True)
class Benchmark:
    name: str  # in scores and stored files
    title: str  # in tables and charts
    licence_note: str
    hub_licence: str | None = None  # the Hub's id of a licence that passes to a model trained on it
    options: int | None = None  # where all its puzzles have the same number
    grouped_by: Literal["level", "configuration"] = "level"  # a puzzle's configuration is its `layout`
    people: HumanStudy | None = None
    paper_puzzles: int | None = None  # how many VCog-Bench's figures are scored on
    trainable: bool = True  # if not, its puzzles are tests, unless data.split=official deals them
    dealt: str = "one by one"  # how its puzzles get a split where the source states none
    facts: Callable[[str], Facts | None] | None = None  # recognises its puzzles' ids
    option_of: Callable[[str, str], int | None] | None = None  # which option a file's stem names, given the puzzle's id
    has_own_reader: bool = False  # without one, it has the puzzles of any source whose ids it recognises


def read_table(name: str) -> list[dict[str, str]]:
    """A CSV file of this package, without its comments."""
    lines = files("vcog_train.suites").joinpath(name).read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))
