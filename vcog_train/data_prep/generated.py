"""Writes generated puzzles in the VCog-Bench layout, each with its scenes and rules."""

import json
import multiprocessing
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

from tqdm import tqdm

from vcog_train.config import Generator
from vcog_train.puzzles.images import png_bytes
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generate import generate, split_sizes

FORMAT = 1
_BATCH = 50

Batch = tuple[str, range]  # a split, and some of its indices


def write_generated(settings: Generator, output: Path) -> dict[str, int]:
    """Fill an empty folder and return the size of each split. `generated.json` is written last."""
    counts = split_sizes(settings)
    total = sum(counts.values())
    batches = (
        (split, range(start, min(start + _BATCH, count)))
        for split, count in counts.items()
        for start in range(0, count, _BATCH)
    )
    workers = min(_cores(), total // (4 * _BATCH))  # starting a process costs as much as a few batches
    with tqdm(total=total, desc="Generating", unit="puzzle") as bar:
        if workers > 1:
            written = _write_in_pool(settings, output, batches, workers)
        else:
            written = (_write_batch(settings, output, batch) for batch in batches)
        for count in written:
            bar.update(count)
    manifest = {"format": FORMAT, "settings": settings.model_dump(mode="json"), "counts": counts}
    (output / "generated.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    return counts


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _write_in_pool(settings: Generator, output: Path, batches: Iterator[Batch], workers: int) -> Iterator[int]:
    """`Executor.map` would queue every batch at once, so its memory would grow with the count."""
    # Spawned, since forking a process that already has threads (the progress bar's, or torch's) can deadlock.
    with ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        pending: deque[Future[int]] = deque()
        for batch in batches:
            pending.append(pool.submit(_write_batch, settings, output, batch))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _write_batch(settings: Generator, output: Path, batch: Batch) -> int:
    split, indices = batch
    for index in indices:
        _write_puzzle(generate(settings, split, index), split, output / split / str(index))
    return len(indices)


def _write_puzzle(puzzle: Puzzle, split: str, folder: Path) -> None:
    options = {picture.name: png_bytes(picture.load()) for picture in puzzle.options}
    key = puzzle.options[puzzle.key].name
    record = {
        "format": FORMAT,
        "id": puzzle.id,
        "split": split,
        "template": puzzle.template,
        "level": puzzle.level,
        "layout": puzzle.layout,
        "distractors": puzzle.distractors,
        "scenes": puzzle.scenes,
    }
    files = {
        "question/image/question.png": png_bytes(puzzle.matrix.load()),
        **{f"choice/image/{name}": data for name, data in options.items()},
        "choice/text/annotation.json": json.dumps(dict(zip(options, puzzle.descriptions or (), strict=True))).encode(),
        f"answer/image/{key}": options[key],
        "puzzle.json": json.dumps(record).encode(),
    }
    for subfolder in ("question", "question/image", "choice", "choice/image", "choice/text", "answer", "answer/image"):
        (folder / subfolder).mkdir(parents=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
