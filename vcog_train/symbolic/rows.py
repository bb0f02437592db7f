"""Rules that run along the rows, as in RAVEN and PGM, and tables of nine values that follow one and no other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

Row = tuple[int, int, int]
Table = tuple[int, ...]  # the nine cells, row by row
Third = Callable[[int, int], int | None]  # from a row's first two values, or None if they break the rule

CYCLES = {"rows": (0, 1), "columns": (1, 0), "diagonals": (1, 2), "antidiagonals": (1, 1)}  # (column step, row step)
STEPS = {"up1": 1, "down1": -1, "up2": 2, "down2": -2}
TRENDS = {"rising": 1, "falling": -1}  # steps whose size cannot be named
DIRECTIONS = ("", "_downward", "_outward")  # after a step or a trend: along the rows, down the columns, or both
SHIFTS = {"forward1": 1, "back1": -1, "forward2": 2, "back2": -2}
ARITHMETIC: dict[str, Third] = {"sum": lambda a, b: a + b, "difference": lambda a, b: a - b}
SETS: dict[str, Third] = {
    "union": lambda a, b: a | b,
    "intersection": lambda a, b: a & b,
    "xor": lambda a, b: a ^ b,
    "minus": lambda a, b: a & ~b,
}
_TRIALS = 60  # a value that so many attempts do not end on counts as out of a rule's reach


@dataclass(frozen=True)
class Scale:
    """The values that a feature can take: ranks or, if it has `places`, sets of places with a bit for each."""

    values: Sequence[int]
    places: int = 0


def table(rng: Random, scale: Scale, pattern: str, end: int) -> Table:
    """Ends on `end`, which the pattern must reach."""
    while (found := _attempt(rng, scale, pattern, end)) is None:
        pass
    return found


@cache
def reaches(scale: Scale, pattern: str, end: int) -> bool:
    rng = Random(0)
    return any(_attempt(rng, scale, pattern, end) for _ in range(_TRIALS))


def shuffled(rng: Random, scale: Scale) -> list[int]:
    """Its values. Sets of places follow the first by their likeness to it: near misses, which a glance confuses."""
    values = rng.sample(scale.values, len(scale.values))
    return sorted(values, key=lambda value: (value ^ values[0]).bit_count()) if scale.places else values


def scattered(rng: Random, places: int, number: int) -> int:
    return sum(1 << place for place in rng.sample(range(places), number))


def transposed(cells: Sequence[int]) -> Table:
    return (*cells[0::3], *cells[1::3], *cells[2::3])


def answers(places: int, cells: Sequence[int]) -> set[int]:
    """The ninth value by every rule that explains the first eight, along the rows or down the columns."""
    return {answer for each in (cells, transposed(cells)) for _, answer in _readings(places, each)}


def third(pattern: str, places: int) -> Third:
    """For any pattern that works within a row."""
    return dict(_thirds(places))[pattern]


def follows(places: int, cells: Sequence[int], pattern: str) -> bool:
    """Whether all nine cells do."""
    if pattern in CYCLES and pattern != "rows":
        across, down = CYCLES[pattern]
        ring = {((across * (place % 3) + down * (place // 3)) % 3, cell) for place, cell in enumerate(cells)}
        return len(ring) == len(set(cells)) == 3
    return all(third(pattern, places)(*cells[start : start + 2]) == cells[start + 2] for start in (0, 3, 6))


def _attempt(rng: Random, scale: Scale, pattern: str, end: int) -> Table | None:
    if pattern == "constant":
        return (end,) * 9
    cells = _cycle(rng, scale, pattern, end) if pattern in CYCLES else _three_rows(rng, scale, pattern, end)
    if cells is None or answers(scale.places, cells) != {end}:
        return None
    if scale.places and not answers(0, [cell.bit_count() for cell in cells]) <= {end.bit_count()}:
        return None
    # The reasoning names one rule, so no other may be as true. Equal sets are their own union, which misleads nobody.
    named = {name for name, _ in _readings(scale.places, cells) if name}
    return cells if pattern == "rows" or named == {"one of each" if pattern in CYCLES else pattern} else None


def _cycle(rng: Random, scale: Scale, pattern: str, end: int) -> Table | None:
    if len(scale.values) < 3:
        return None
    ring = [end, *(value for value in rng.sample(scale.values, 3) if value != end)]
    across, down = CYCLES[pattern]
    return tuple(ring[(across * (column - 2) + down * (row - 2)) % 3] for row in range(3) for column in range(3))


def _three_rows(rng: Random, scale: Scale, pattern: str, end: int) -> Table | None:
    if (last := _row(rng, scale, pattern, end)) is None:
        return None
    rows: list[Row] = []
    for _ in range(_TRIALS):
        if (row := _row(rng, scale, pattern, rng.choice(scale.values))) and row not in rows:
            rows.append(row)
            if len(rows) == 2:
                return (*rows[0], *rows[1], *last)
    return None


def _row(rng: Random, scale: Scale, pattern: str, end: int) -> Row | None:
    """A row in which the rule does something: it adds no zero, and its result is neither of its operands."""
    if pattern in SHIFTS:
        first, second = (shifted(end, -times * SHIFTS[pattern], scale.places) for times in (2, 1))
    elif pattern in SETS:
        bits = [rng.choice(_operands(range(2), pattern, end >> place & 1)) for place in range(scale.places)]
        first, second = (sum(pair[side] << place for place, pair in enumerate(bits)) for side in (0, 1))
    elif pairs := _operands(scale.values, pattern, end):
        first, second = rng.choice(pairs)
        return (first, second, end) if pattern in STEPS or (first and second) else None
    else:
        return None
    return (first, second, end) if first and second and end not in (first, second) else None


@cache
def _operands(values: Sequence[int], pattern: str, end: int) -> list[tuple[int, int]]:
    result = SETS.get(pattern) or third(pattern, 0)
    return [(first, second) for first in values for second in values if result(first, second) == end]


def shifted(value: int, step: int, places: int) -> int:
    """Each place moves on in reading order, and from the last to the first."""
    step %= places
    return (value << step | value >> (places - step)) & ((1 << places) - 1)


@cache
def _thirds(places: int) -> list[tuple[str, Third]]:
    """With some that are never drawn, but that a person might try. Those without a name overlap the others."""

    def step(size: int) -> Third:
        return lambda a, b: b + size if b - a == size else None

    def shift(size: int) -> Third:
        return lambda a, b: shifted(b, size, places) if shifted(a, size, places) == b else None

    thirds: list[tuple[str, Third]] = [("rows", lambda a, b: a if a == b else None)]
    if places:
        thirds += [*SETS.items(), *((name, shift(size)) for name, size in SHIFTS.items())]
        return [*thirds, *(("", shift(size)) for size in range(3, places - 2)), ("", lambda a, b: b & ~a)]
    thirds += [*ARITHMETIC.items(), *((name, step(size)) for name, size in STEPS.items())]
    thirds += [("long steps", step(size)) for size in (-4, -3, 3, 4)]
    return [*thirds, ("", lambda a, b: 2 * b - a), ("", lambda a, b: b - a), ("", lambda a, b: abs(a - b))]


def _readings(places: int, cells: Sequence[int]) -> Iterator[tuple[str, int]]:
    """Each rule that explains the rows, with the ninth value that it gives."""
    for name, result in _thirds(places):
        explains = result(cells[0], cells[1]) == cells[2] and result(cells[3], cells[4]) == cells[5]
        if explains and (answer := result(cells[6], cells[7])) is not None:
            yield name, answer
    values = set(cells[:3])
    if len(values) == 3 and set(cells[3:6]) == values and len(left := values - set(cells[6:8])) == 1:
        yield "one of each", left.pop()
