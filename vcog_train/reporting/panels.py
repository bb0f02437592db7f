"""A report's entries, grouped by the puzzles that they share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from vcog_train.evaluation import metrics
from vcog_train.evaluation.predictions import Prediction
from vcog_train.reporting.entries import Entry
from vcog_train.suites import Benchmark, benchmark_named

Seeds = list[list[Prediction]]
Key = TypeVar("Key", int, str)


@dataclass(frozen=True)
class Series:
    """One responder on a panel's puzzles."""

    number: int  # the same in every panel, for its colour
    entries: list[Entry]
    seeds: Seeds

    @property
    def label(self) -> str:
        return self.entries[0].label

    @property
    def predictions(self) -> list[Prediction]:
        return [prediction for seed in self.seeds for prediction in seed]

    @property
    def headline(self) -> Seeds:
        """Breakdowns start from this, or a level that was wholly seen in training would count again."""
        return [metrics.headline(seed) for seed in self.seeds]

    @property
    def counted(self) -> list[Prediction]:
        """The headline's, of all seeds."""
        return [prediction for seed in self.headline for prediction in seed]


@dataclass(frozen=True)
class Panel:
    """Responders that answered just the same puzzles, so that they can be compared."""

    benchmark: Benchmark
    title: str
    series: list[Series]
    control: dict[str, float] | None  # as `control_scores`, from any evaluations of the report, if they cover all


def series_numbers(entries: Sequence[Entry]) -> dict[str, int]:
    return {series: number for number, series in enumerate(dict.fromkeys(entry.series for entry in entries))}


def panels(entries: Sequence[Entry]) -> list[Panel]:
    numbers = series_numbers(entries)
    # By the puzzles, and by which of one evaluation's benchmarks with those very puzzles it is.
    found: dict[tuple[frozenset[str | None], int], dict[str, Series]] = defaultdict(dict)
    names: dict[tuple[frozenset[str | None], int], str] = {}
    for entry in entries:
        copies = Counter[frozenset[str | None]]()
        for name, seeds in split([entry.predictions], lambda p: p.benchmark).items():
            puzzles = frozenset(p.content for p in seeds[0])
            key = (puzzles, copies[puzzles])
            copies[puzzles] += 1
            names.setdefault(key, name)
            series = found[key].setdefault(entry.series, Series(numbers[entry.series], [], []))
            series.entries.append(entry)
            series.seeds.extend(seeds)
    control = control_scores([p for entry in entries for p in entry.predictions])
    repeats, made = Counter(names.values()), []
    for key, name in sorted(names.items(), key=lambda item: item[1]):
        size = f", {len(key[0]):,} puzzles" if repeats[name] > 1 else ""
        members = list(found[key].values())
        benchmark = benchmark_named(name, members[0].seeds[0][0].layout)
        own = {str(puzzle): control[str(puzzle)] for puzzle in key[0]} if key[0] <= control.keys() else None
        made.append(Panel(benchmark, benchmark.title + size, members, own))
    return made


def control_scores(predictions: Sequence[Prediction]) -> dict[str, float]:
    """The options-only control's on each puzzle, by content. A file that was scored without pictures has none."""
    puzzles = metrics.grouped(predictions, lambda p: p.content if p.options_only else None)
    return {puzzle: fmean(p.options_only == p.answer for p in own) for puzzle, own in puzzles.items()}


def split(seeds: Seeds, key: Callable[[Prediction], Key | None]) -> dict[Key, Seeds]:
    parts = [metrics.grouped(seed, key) for seed in seeds]
    return {value: [part[value] for part in parts if value in part] for value in sorted(set().union(*parts))}
