"""Which samples each update holds, and how they are dealt into packs. A pure function of the seed and the step."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from vcog_train.chat import Prompt, Sample, chat_for, write_reply
from vcog_train.errors import UserError
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.puzzles.puzzle import Puzzle


def tokenise(sample: Sample, prompt: Prompt, tokenizer: Tokenizer) -> Tokens:
    try:
        return tokenizer.with_reply(chat_for(sample, prompt), write_reply(sample, prompt.think))
    except UserError as error:
        raise UserError(f"puzzle {sample.puzzle.id}: {error}") from None


@dataclass(frozen=True)
class Stream:
    """The epochs one after another, cut into updates. Only the run's last update can be short."""

    puzzles: Sequence[Puzzle]
    seed: int
    batch_size: int
    total: int  # samples in the whole run

    @property
    def steps(self) -> int:
        return math.ceil(self.total / self.batch_size)

    def update(self, step: int) -> list[Sample]:
        samples = []
        for number in range(step * self.batch_size, min((step + 1) * self.batch_size, self.total)):
            epoch, place = divmod(number, len(self.puzzles))
            puzzle = self.puzzles[_epoch_order(len(self.puzzles), self.seed, epoch)[place]]
            samples.append(Sample.shuffled(puzzle, self.seed, epoch))
        return samples


@lru_cache(maxsize=2)
def _epoch_order(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"puzzles/{seed}/{epoch}").sample(range(count), count)


def deal(samples: Sequence[Tokens], hands: int) -> list[list[Tokens]]:
    """Longest first, each to the lightest hand that has the fewest, so that hands get equal work."""
    dealt: list[list[Tokens]] = [[] for _ in range(hands)]
    for sample in sorted(samples, key=lambda sample: -len(sample.ids)):
        min(dealt, key=lambda hand: (len(hand), sum(len(held.ids) for held in hand))).append(sample)
    return dealt
