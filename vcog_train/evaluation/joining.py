"""Finding the puzzles that another tool's predictions are of, by their ids."""

import re
from collections import defaultdict
from collections.abc import Iterable

from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle


def _as_saved(name: str) -> str:
    """Without what a spreadsheet changes: `007` and `7.0` are both `7`."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return number[1] if number else name.replace("\\", "/").casefold()


class PuzzleIndex:
    def __init__(self, puzzles: Iterable[Puzzle]) -> None:
        self._exact: dict[str, list[Puzzle]] = defaultdict(list)
        self._as_saved: dict[str, list[Puzzle]] = defaultdict(list)
        self._otherwise: dict[str, list[Puzzle]] = defaultdict(list)
        self._benchmarks: set[str] = set()
        for puzzle in puzzles:
            self._benchmarks.add(puzzle.benchmark.casefold())
            self._exact[puzzle.id].append(puzzle)
            self._as_saved[_as_saved(puzzle.id)].append(puzzle)
            # Other tools leave out a puzzle's folders, and an evaluation of several sources may add its set's name.
            for name in (puzzle.id.rpartition("/")[2], f"{puzzle.benchmark}/{puzzle.id}"):
                self._otherwise[_as_saved(name)].append(puzzle)

    def find(self, puzzle_id: str, benchmark: str | None) -> Puzzle:
        """`benchmark` decides among sources that share the id."""
        loose = _as_saved(puzzle_id)
        found = [self._exact.get(puzzle_id, []), self._as_saved.get(loose, []), self._otherwise.get(loose, [])]
        in_benchmark = [[p for p in each if p.benchmark.casefold() == str(benchmark).casefold()] for each in found]
        is_known = str(benchmark).casefold() in self._benchmarks
        named = next(filter(None, in_benchmark if is_known else found), None)
        if not named:
            which = f"{benchmark} puzzle" if is_known else "puzzle"
            raise UserError(f"the source has no {which} '{puzzle_id}' (its ids look like '{next(iter(self._exact))}')")
        if len(named) > 1:
            first, second = (f"'{puzzle.id}' of {puzzle.benchmark}" for puzzle in named[:2])
            raise UserError(f"'{puzzle_id}' could be {first} or {second}: give the whole id, and a benchmark column")
        return named[0]
