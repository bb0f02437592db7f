"""Measures the pixel solver on real puzzles, on altered copies of them and on generated puzzles.

    python benchmarks/solver.py data=FOLDER output=FILE.json [parts=[real,time,...]] [workers=2] [seed=1]

FOLDER holds vcog-bench/marsvqa, mars-ib/set3, raven-paper560 and tables/rule_labels.csv.
Parts that are not run keep the figures that the output file already has.
"""

import csv
import json
import multiprocessing
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Literal, get_args

from command_line import read_settings
from perturb import ALTERATIONS, RECOLOURING, Images

from vcog_train.config import Generator, Section
from vcog_train.data_prep.sources import read_source
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.scenes import Symbols
from vcog_train.symbolic.solve import Solution, solve

Part = Literal["real", "rule_labels", "set3", "altered", "generated", "raven", "time"]
SLOTS = range(4)  # the labels give an element that is absent as one in which nothing varies
LABEL_COLUMNS = {
    "colour": "color",
    "shape": "shape",
    "ray": "pos_tri",
    "row": "pos_row",
    "column": "pos_col",
    "size": "size",
}


class Settings(Section):
    data: Path
    output: Path
    parts: tuple[Part, ...] = get_args(Part)
    workers: int = 2
    seed: int = 1  # of the alterations and the generated puzzles
    generated_count: int = 2000  # half with 4 options and half with 8


@dataclass(frozen=True)
class Outcome:
    puzzle: Puzzle
    solution: Solution
    cpu_seconds: float  # in the solver alone


def attempt(alter: Callable[[Images, Random], Images] | None, seed: int, puzzle: Puzzle) -> tuple[Solution, float]:
    images = [picture.load() for picture in puzzle.pictures]
    if alter:
        images = alter(images, Random(f"{seed}/{alter.__name__}/{puzzle.id}"))
    start = time.process_time()
    return solve(images[0], images[1:]), time.process_time() - start


def run(
    settings: Settings, puzzles: Sequence[Puzzle], alter: Callable[[Images, Random], Images] | None = None
) -> list[Outcome]:
    with ProcessPoolExecutor(settings.workers, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(attempt, alter, settings.seed), puzzles, chunksize=16)
        return [Outcome(puzzle, *result) for puzzle, result in zip(puzzles, results, strict=True)]


def tally(outcomes: Sequence[Outcome]) -> dict[str, int]:
    right = sum(each.solution.choice == each.puzzle.key for each in outcomes)
    abstained = sum(each.solution.choice is None for each in outcomes)
    return {"total": len(outcomes), "right": right, "wrong": len(outcomes) - right - abstained, "abstained": abstained}


def summary(outcomes: Sequence[Outcome], *groupings: str) -> dict[str, Any]:
    figures: dict[str, Any] = tally(outcomes)
    figures["cpu_ms_per_puzzle"] = round(1000 * sum(each.cpu_seconds for each in outcomes) / len(outcomes), 1)
    for grouping in groupings:
        groups = defaultdict(list)
        for each in outcomes:
            groups[str(getattr(each.puzzle, grouping))].append(each)
        figures[f"by_{grouping}"] = {name: tally(groups[name]) for name in sorted(groups)}
    return figures


def content(symbols: Symbols, colour_names: bool = True) -> object:
    """What the pictures show. Without names, colours are numbered as they appear."""
    numbers: dict[str, int] = {}
    return symbols.layout, [
        element if colour_names else {**element, "colour": numbers.setdefault(element["colour"], len(numbers))}
        for scene in (*symbols.cells, *symbols.options)
        for element in scene
    ]


def same_readings(outcomes: Iterable[Outcome], truths: Iterable[Symbols | None], colour_names: bool) -> int:
    return sum(
        bool(truth and read and content(read, colour_names) == content(truth, colour_names))
        for read, truth in zip((each.solution.symbols for each in outcomes), truths, strict=True)
    )


def real(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    layouts = sum(
        bool(each.solution.symbols and each.solution.symbols.layout == each.puzzle.layout) for each in outcomes
    )
    return {**summary(outcomes, "layout", "level", "distractors"), "layout_right": layouts}


def rule_labels(outcomes: Sequence[Outcome], table: Path) -> dict[str, Any]:
    """A template agrees if all its puzzles do, under some numbering of the elements.

    A label is the number of the matrix's axes along which an attribute varies.
    """
    labels = {}
    with table.open(newline="") as rows:
        for row in csv.DictReader(rows):
            labels[f"mars-{row['item']}"] = sorted(
                " ".join(f"{name}={row[f'f{slot + 1}_{column}']}" for name, column in LABEL_COLUMNS.items())
                for slot in SLOTS
            )
    disagreements = {}
    for each in outcomes:
        template, symbols, found = each.puzzle.template, each.solution.symbols, None
        if symbols:
            axes = Counter({(r.slot, r.attribute): bool(r.column_step) + bool(r.row_step) for r in symbols.rules})
            found = sorted(" ".join(f"{name}={axes[slot, name]}" for name in LABEL_COLUMNS) for slot in SLOTS)
        if template in labels and found != labels[template]:
            disagreements[template] = {"solver": found, "labels": labels[template]}
    agree = len(labels.keys() & {each.puzzle.template for each in outcomes}) - len(disagreements)
    return {"total": len(labels), "agree": agree, "disagreements": dict(sorted(disagreements.items()))}


def altered(settings: Settings, originals: Sequence[Outcome]) -> dict[str, Any]:
    figures: dict[str, Any] = {"seed": settings.seed}
    for alter in ALTERATIONS:
        outcomes = run(settings, [each.puzzle for each in originals], alter)
        truths = (each.solution.symbols for each in originals)
        same = same_readings(outcomes, truths, colour_names=alter not in RECOLOURING)
        figures[alter.__name__] = {**summary(outcomes), "read_as_original": same}
    return figures


def generated(settings: Settings) -> dict[str, Any]:
    puzzles = [
        generate(Generator(seed=settings.seed, options=8 if index % 2 else 4), "test", index)
        for index in range(settings.generated_count)
    ]
    outcomes = run(settings, puzzles)
    truths = (Symbols.from_json(puzzle.scenes) if puzzle.scenes else None for puzzle in puzzles)
    exact = same_readings(outcomes, truths, colour_names=True)
    return {"seed": settings.seed, **summary(outcomes, "layout"), "read_exactly": exact}


def timed(settings: Settings, puzzles: Sequence[Puzzle]) -> dict[str, Any]:
    """Starting the workers and decoding the images count."""
    load, start = os.getloadavg()[0], time.perf_counter()
    run(settings, puzzles)
    seconds = round(time.perf_counter() - start, 1)
    return {"puzzles": len(puzzles), "workers": settings.workers, "load_before": round(load, 1), "seconds": seconds}


def main() -> None:
    settings = read_settings(Settings)

    def read(folder: str) -> list[Puzzle]:
        return read_source(str(settings.data / folder)).puzzles

    mars = read("vcog-bench/marsvqa")
    originals = run(settings, mars) if {"real", "rule_labels", "altered"} & set(settings.parts) else []
    parts = {
        "real": lambda: real(originals),
        "rule_labels": lambda: rule_labels(originals, settings.data / "tables" / "rule_labels.csv"),
        "set3": lambda: tally(run(settings, read("mars-ib/set3"))),
        "altered": lambda: altered(settings, originals),
        "generated": lambda: generated(settings),
        "raven": lambda: summary(run(settings, read("raven-paper560"))),
        "time": lambda: timed(settings, mars),
    }
    for part in settings.parts:
        figures = parts[part]()
        print(part, json.dumps(figures))
        earlier = json.loads(settings.output.read_text()) if settings.output.exists() else {"format": 1}
        settings.output.parent.mkdir(parents=True, exist_ok=True)
        settings.output.write_text(json.dumps({**earlier, part: figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
