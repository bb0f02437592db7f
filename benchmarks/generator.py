"""Measures the generator: speed to disk, peak memory, length of reasoning, and whether the options reveal the key.

    python benchmarks/generator.py output=FILE.json tokenizer=QWEN_FOLDER [parts=[speed,kinds,...]]

Parts that are not run keep the figures that the output file already has.
"""

import json
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, Literal, get_args

import numpy as np
import psutil
from command_line import read_settings

from vcog_train.config import Generator, Section
from vcog_train.data_prep.generated import write_generated
from vcog_train.evaluation.responders.controls import most_typical
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.solve import solve
from vcog_train.symbolic.templates import LEVELS

Part = Literal["speed", "memory", "tokens", "blind", "kinds", "kinds_speed"]
RAVEN_LIKE = ("counts", "progressions", "arithmetic", "sets")


class Settings(Section):
    output: Path
    parts: tuple[Part, ...] = get_args(Part)
    speed_count: int = 5000
    memory_counts: tuple[int, ...] = (10_000, 100_000)
    tokens_count: int = 1000  # for each level and number of options
    blind_count: int = 5000  # scored; the classifier trains on as many others
    kinds_count: int = 1500  # for each kind and number of options
    solver_count: int = 200  # for each kind
    tokenizer: str = "Qwen/Qwen2-VL-7B-Instruct"


def write(count: int, **settings: Any) -> dict[str, Any]:
    """One run in a process of its own, so that its start-up counts and the other parts' memory does not."""
    before, load = os.times(), os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=write_generated, args=(Generator(count=count, **settings), Path(folder)))
        start, peak = time.perf_counter(), 0
        process.start()
        root = psutil.Process(process.pid)
        while process.is_alive():
            with suppress(psutil.NoSuchProcess):  # a worker can end between being listed and being asked
                peak = max(peak, sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]))
            process.join(0.5)
        wall, after = time.perf_counter() - start, os.times()
        if process.exitcode:
            raise SystemExit(f"writing {count} puzzles failed")
        size = sum(Path(parent, name).stat().st_size for parent, _, names in os.walk(folder) for name in names)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return {
        "puzzles": count,
        "cores": len(psutil.Process().cpu_affinity()),
        "load_before": round(load, 1),
        "wall_seconds": round(wall, 1),
        "cpu_seconds": round(cpu, 1),
        "puzzles_per_second": round(count / wall),
        "puzzles_per_cpu_second": round(count / cpu),
        "peak_mb_all_processes": round(peak / 1e6),
        "kb_per_puzzle": round(size / count / 1e3, 1),
    }


def reply_tokens(settings: Settings, generator: Generator) -> dict[str, float]:
    from transformers import AutoTokenizer  # here, so that the writing processes do not import it

    replies = [reply(generate(generator, "train", index)) for index in range(settings.tokens_count)]
    lengths = [len(ids) for ids in AutoTokenizer.from_pretrained(settings.tokenizer)(replies).input_ids]
    return {"median": median(lengths), "max": max(lengths)}


def tokens(settings: Settings) -> dict[str, Any]:
    result: dict[str, Any] = {"puzzles_each": settings.tokens_count}
    for options in (4, 8):
        result[f"{options}_options"] = {
            level: reply_tokens(settings, Generator(levels=(level,), options=options)) for level in LEVELS
        }
    return result


def reply(puzzle: Puzzle) -> str:
    verdicts = [f"{'ABCDEFGH'[index]}: {verdict}" for index, verdict in enumerate(puzzle.reasoning.verdicts)]
    think = "\n".join([puzzle.reasoning.opening, *verdicts])
    return f"<think>{think}</think><answer>{'ABCDEFGH'[puzzle.key]}</answer>"


def evidence(puzzle: Puzzle) -> np.ndarray:
    """(options, features): what can be told about each option without the matrix. Higher is more central in 0 and 1."""
    pixels = np.stack([np.asarray(option.load().reduce(2), dtype=np.int16) for option in puzzle.options])
    distance = np.abs(pixels[:, None] - pixels).mean((2, 3, 4))  # (options, options)
    facts = [
        {(slot, *item) for slot, element in enumerate(scene) for item in element.items()}
        for scene in puzzle.scenes["options"]
    ]
    frequency = Counter(fact for option in facts for fact in option)
    rows = []
    for index, option in enumerate(facts):
        others = np.delete(distance[index], index)
        differences = Counter(len(option - other) for other in facts)
        shared = Counter(frequency[fact] for fact in option)
        rows.append(
            [
                -others.mean(),
                sum(frequency[fact] for fact in option),
                others.min(),
                others.max(),
                *(255 - pixels[index].mean((0, 1))),
                *(differences[number] for number in (1, 2, 3, 4)),
                *(shared[number] for number in (1, 2, 3)),
                *(index == position for position in range(len(facts))),
            ]
        )
    features = np.array(rows, dtype=np.float64)
    return (features - features.mean(0)) / (features.std(0) + 1e-6)


def classify(train: np.ndarray, keys: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Scores from a network with one hidden layer, trained by full-batch descent on a softmax over the options."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(0, 0.3, (train.shape[-1], 32)), rng.normal(0, 0.1, 32)
    for _ in range(400):
        hidden = np.maximum(train @ first, 0)  # (puzzles, options, 32)
        scores = hidden @ second
        error = np.exp(scores - scores.max(1, keepdims=True))
        error /= error.sum(1, keepdims=True)
        error[np.arange(len(keys)), keys] -= 1
        error *= 0.3 / len(keys)
        first -= np.tensordot(train, error[..., None] * second * (hidden > 0), ((0, 1), (0, 1)))
        second -= np.tensordot(error, hidden, 2)
    return np.maximum(test @ first, 0) @ second


def accuracy(scores: np.ndarray, keys: np.ndarray) -> float:
    """Tied options share the credit."""
    best = scores >= scores.max(1, keepdims=True) - 1e-9
    return round(float((best[np.arange(len(keys)), keys] / best.sum(1)).mean()), 4)


def blind(count: int) -> dict[str, Any]:
    result: dict[str, Any] = {"puzzles_each": count}
    for distractors, options in (("balanced", 4), ("balanced", 8), ("md", 4), ("pd", 4)):
        generator = Generator(distractors=distractors, options=options)
        result[f"{distractors}_{options}_options"] = without_matrix(generator, count)
    return result


def without_matrix(generator: Generator, count: int) -> dict[str, float]:
    puzzles = (generate(generator, "train", index) for index in range(2 * count))
    features, keys = map(np.array, zip(*((evidence(puzzle), puzzle.key) for puzzle in puzzles), strict=True))
    return {
        "chance": 1 / features.shape[1],
        "nearest_in_pixels": accuracy(features[:count, :, 0], keys[:count]),
        "most_typical": accuracy(features[:count, :, 1], keys[:count]),
        "classifier": accuracy(classify(features[count:], keys[count:], features[:count]), keys[:count]),
    }


def options_only(generator: Generator, count: int) -> float:
    """The control that `vcog eval` runs."""
    puzzles = (generate(generator, "train", index) for index in range(count))
    return round(sum(most_typical(puzzle)[0] == puzzle.key for puzzle in puzzles) / count, 4)


def solved(generator: Generator, count: int) -> dict[str, int]:
    outcomes = dict.fromkeys(("right", "wrong", "abstained"), 0)
    for puzzle in (generate(generator, "train", index) for index in range(count)):
        choice = solve(puzzle.matrix.load(), [option.load() for option in puzzle.options]).choice
        outcomes["abstained" if choice is None else "right" if choice == puzzle.key else "wrong"] += 1
    return outcomes


def kinds(settings: Settings) -> dict[str, Any]:
    """The RAVEN-like kinds, half of them in greys, and the solver on each further look of cycles."""
    count = settings.kinds_count
    result: dict[str, Any] = {"puzzles_each": count}
    for kind in RAVEN_LIKE:
        four, eight = (Generator(kinds=(kind,), greyscale=0.5, options=options) for options in (4, 8))
        result[kind] = {
            "options_only_4_options": options_only(four, count),
            "options_only_8_options": options_only(eight, count),
            "tokens_8_options": reply_tokens(settings, eight),
            "solver": solved(four, settings.solver_count),
        }
    result["together_8_options"] = without_matrix(Generator(kinds=RAVEN_LIKE, greyscale=0.5, options=8), count)
    result["solver_on_cycles"] = {
        "greyscale": solved(Generator(greyscale=1), settings.solver_count),
        "jitter": solved(Generator(jitter=1), settings.solver_count),
        "mars_shape_sets": solved(Generator(shape_sets="mars", distractors="mixed"), settings.solver_count),
    }
    return result


def kinds_speed(count: int) -> dict[str, Any]:
    """To disk, and in memory as a curriculum draws them."""
    settings: dict[str, Any] = {"kinds": RAVEN_LIKE, "greyscale": 0.5, "options": 8}
    generator, start = Generator(**settings), time.process_time()
    for index in range(count):
        for picture in generate(generator, "train", index).pictures:
            picture.load()
    return {"in_memory_per_cpu_second": round(count / (time.process_time() - start)), **write(count, **settings)}


def main() -> None:
    settings = read_settings(Settings)
    parts = {
        "speed": lambda: write(settings.speed_count),
        "memory": lambda: [write(count) for count in settings.memory_counts],
        "tokens": lambda: tokens(settings),
        "blind": lambda: blind(settings.blind_count),
        "kinds": lambda: kinds(settings),
        "kinds_speed": lambda: kinds_speed(settings.speed_count),
    }
    for part in settings.parts:
        figures = parts[part]()
        print(part, json.dumps(figures, indent=2))
        earlier = json.loads(settings.output.read_text()) if settings.output.exists() else {"format": 1}
        settings.output.parent.mkdir(parents=True, exist_ok=True)
        settings.output.write_text(json.dumps({**earlier, part: figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
