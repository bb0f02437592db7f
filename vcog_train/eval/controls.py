"""Responders that are not language models."""

import random
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vcog_train.chat import Reply, Sample, write_answer, write_reply

SOLVER_NOTE = "The solver was developed on the 480 MaRs-VQA puzzles, and its abstentions count as wrong (unparsed)."


def options_only(sample: Sample) -> str:
    """The option that is nearest to the others in pixels. Ties go by the shuffled order, never by the file's."""
    images = [picture.load() for picture in sample.pictures[1:]]
    size = min(image.size for image in images)
    pixels = [np.asarray(image.resize(size), np.int16) for image in images]
    distances = np.zeros(len(pixels))
    for first in range(len(pixels)):
        for second in range(first):
            distances[[first, second]] += np.abs(pixels[first] - pixels[second]).sum()
    return sample.letters[int(distances.argmin())]


def _random(sample: Sample, seed: int) -> Reply:
    return Reply(write_answer(random.Random(f"guess/{seed}/{sample.puzzle.id}/{sample.order}").choice(sample.letters)))


def _options_only(sample: Sample, seed: int) -> Reply:
    return Reply(write_answer(options_only(sample)))


def _solver(sample: Sample, seed: int) -> Reply:
    from vcog_train.symbolic.explain import explain
    from vcog_train.symbolic.solve import solve

    puzzle = sample.puzzle
    solution = solve(puzzle.matrix.load(), [option.load() for option in puzzle.options])
    if solution.choice is None or solution.symbols is None:
        return Reply(f"The solver abstains: {solution.reason}.")
    as_solved = replace(puzzle, key=solution.choice, reasoning=explain(solution.symbols))
    return Reply(write_reply(Sample(as_solved, sample.order), think=True))


CONTROLS: dict[str, Callable[[Sample, int], Reply]] = {
    "random": _random,
    "options-only": _options_only,
    "solver": _solver,
}
