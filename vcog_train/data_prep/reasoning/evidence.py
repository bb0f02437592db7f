"""Whether a teacher knows a puzzle's key or guesses it, from its choices under several orders of the options.

This is a sequential probability ratio test. Misses count against a puzzle, so retries do not add up a guesser's luck:
however often it is asked, it reaches odds of 20 to 1 on fewer than 1 puzzle in 20.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from vcog_train.chat import Sample
from vcog_train.puzzles.puzzle import Puzzle

_ODDS_NEEDED = 20
_GUESSED = Fraction(1, 3)  # the share of its replies that even a teacher worth keeping may guess


@dataclass(frozen=True)
class Evidence:
    options: int
    right: int = 0
    missed: int = 0

    def after(self, is_right: bool) -> "Evidence":
        return replace(self, right=self.right + 1) if is_right else replace(self, missed=self.missed + 1)

    @property
    def odds(self) -> Fraction:
        """Of knowing against guessing. With four options, a right reply triples them and a miss leaves a third."""
        return ((1 - _GUESSED) * self.options + _GUESSED) ** self.right * _GUESSED**self.missed

    @property
    def rules_out_guessing(self) -> bool:
        return self.odds >= _ODDS_NEEDED

    def could_be_habit(self, rate: float) -> bool:
        """Whether a teacher that gives the key's letter at this `rate`, right or wrong, would often do as well."""
        return rate**self.right * _ODDS_NEEDED > 1

    def is_hopeless(self, attempts: int) -> bool:
        """As bad as `attempts` misses and nothing else, or so long undecided that the puzzle is not worth its cost."""
        return self.odds <= _GUESSED**attempts or self.right + self.missed >= 3 * (attempts + 2)


def distinct_orders(puzzle: Puzzle) -> int:
    return 1 if puzzle.keeps_order else math.factorial(len(puzzle.options))


def sample_for(puzzle: Puzzle, turn: int) -> Sample:
    """The key takes every letter before it takes one again, and no order comes twice while there are others.

    Orders are drawn from the pixels, so that replies stay cached when a puzzle's id changes with its folder.
    """
    if puzzle.keeps_order:
        return Sample.shuffled(puzzle, 0)
    named = replace(puzzle, id="/".join(["teacher", *(picture.digest for picture in puzzle.pictures)]))
    options = len(puzzle.options)
    samples: list[Sample] = []
    draw = 0
    while len(samples) <= turn % distinct_orders(puzzle):
        sample = Sample(puzzle, Sample.shuffled(named, 0, draw).order)
        this_cycle = samples[len(samples) // options * options :]
        is_new = all(sample.order != other.order for other in samples)
        if is_new and all(sample.answer != other.answer for other in this_cycle):
            samples.append(sample)
        draw += 1
    return samples[-1]
