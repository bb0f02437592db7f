"""Responders that are not language models."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import cv2
import numpy as np

from vcog_train.chat import Reply, Sample, write_answer, write_reply
from vcog_train.errors import UserError
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.interface import Details, Identity, Responder
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.puzzles.words import why_fixed

SOLVER_NOTE = "The solver was developed on the 480 MaRs-VQA puzzles, and its abstentions count as wrong (unparsed)."


def most_typical(puzzle: Puzzle) -> list[int]:
    """The option with the least mean absolute pixel distance to the others, and any that have its very pixels.

    Ties go by Euclidean distance and then by the pixels' hash, so neither the files' order nor the seed has a say.
    """
    images = [picture.load() for picture in puzzle.option_pictures]
    size = min(image.size for image in images)
    pixels = [np.asarray(image if image.size == size else image.resize(size)) for image in images]
    absolute, squared = np.zeros((2, len(pixels), len(pixels)))
    for a, b in combinations(range(len(pixels)), 2):
        absolute[a, b] = absolute[b, a] = cv2.norm(pixels[a], pixels[b], cv2.NORM_L1)
        squared[a, b] = squared[b, a] = round(cv2.norm(pixels[a], pixels[b], cv2.NORM_L2SQR))
    ranks = [
        (absolute[option].sum(), math.fsum(np.sqrt(squared[option])), picture.digest)
        for option, picture in enumerate(puzzle.options)
    ]
    return [option for option, rank in enumerate(ranks) if rank == min(ranks)]


def first_shown(sample: Sample, options: list[int]) -> str:
    return min(map(sample.letter_of, options))


def _random(seed: int, sample: Sample) -> Reply:
    return Reply(write_answer(random.Random(f"guess/{seed}/{sample.puzzle.id}/{sample.order}").choice(sample.letters)))


def _options_only(seed: int, sample: Sample) -> Reply:
    return Reply(write_answer(first_shown(sample, most_typical(sample.puzzle))))


def _solver(seed: int, sample: Sample) -> Reply:
    from vcog_train.symbolic.explain import explain
    from vcog_train.symbolic.solve import solve_puzzle

    puzzle = sample.puzzle
    solution = solve_puzzle(puzzle)
    if solution.choice is None or solution.symbols is None:
        return Reply(f"The solver abstains: {solution.reason}.")
    as_solved = replace(puzzle, key=solution.choice, reasoning=explain(solution.symbols))
    return Reply(write_reply(Sample(as_solved, sample.order), think=True))


CONTROLS: dict[str, Callable[[int, Sample], Reply]] = {
    "random": _random,
    "options-only": _options_only,
    "solver": _solver,
}


@dataclass(frozen=True)
class Control(Responder):
    name: str
    seed: int

    def identity(self, samples: Sequence[Sample]) -> Identity:
        return {"model": self.name}

    def answer(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> list[Reply]:
        unfit = next((sample.puzzle for sample in samples if not sample.puzzle.has_option_images), None)
        if unfit and self.name == "options-only":
            raise UserError(f"the options-only control does not apply to puzzle {unfit.id}: {why_fixed(unfit)}")
        work = 0 if self.name == "random" else len(samples)  # a guess is not worth a process
        return list(parallel_map(partial(CONTROLS[self.name], self.seed), samples, work))

    def details(self) -> Details:
        return Details(note=SOLVER_NOTE if self.name == "solver" else None)
