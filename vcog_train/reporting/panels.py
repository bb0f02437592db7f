"""A report's entries, grouped by the puzzles that they share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Panel:
    """Responders that answered just the same puzzles, so that they can be compared."""

    benchmark: Benchmark
    title: str
    series: list[Series]


def panels(entries: Sequence[Entry]) -> list[Panel]:
    numbers = {series: number for number, series in enumerate(dict.fromkeys(e.series for e in entries))}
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
    repeats, made = Counter(names.values()), []
    for key, name in sorted(names.items(), key=lambda item: item[1]):
        size = f", {len(key[0]):,} puzzles" if repeats[name] > 1 else ""
        members = list(found[key].values())
        benchmark = benchmark_named(name, members[0].seeds[0][0].layout)
        made.append(Panel(benchmark, benchmark.title + size, members))
    return made


def split(seeds: Seeds, key: Callable[[Prediction], Key | None]) -> dict[Key, Seeds]:
    parts = [metrics.grouped(seed, key) for seed in seeds]
    return {value: [part[value] for part in parts if value in part] for value in sorted(set().union(*parts))}
