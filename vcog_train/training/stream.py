"""Which samples each update holds, and how they are split into packs. A pure function of the seed and the step."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from vcog_train.chat import Chat, Prompt, Sample, cell_parts, chat_for, text_part, write_reply
from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.naming import LETTERED, SHOWN, Naming


def tokenise_naming(naming: Naming, tokenizer: Tokenizer) -> Tokens:
    """There is no instruction: it would be the same in every sample, and cost more than the reply."""
    count, image = len(naming.pictures), {"type": "image"}
    content = [image] if count == 1 else cell_parts(SHOWN)
    for letter in LETTERED if count > SHOWN else ():
        content += [text_part(f"{letter}:"), image]
    return tokenizer.with_reply(Chat([{"role": "user", "content": content}], naming.pictures), naming.text)


def tokenise(sample: Sample | Naming, prompt: Prompt, tokenizer: Tokenizer) -> Tokens:
    if isinstance(sample, Naming):
        return tokenise_naming(sample, tokenizer)
    try:
        return tokenizer.with_reply(chat_for(sample, prompt), write_reply(sample, prompt.think))
    except UserError as error:
        raise UserError(f"puzzle {sample.puzzle.id}: {error}") from None


@dataclass(frozen=True)
class Stream:
    """The epochs one after another, cut into updates. Only the run's last update can be short.

    With a curriculum, the epochs are spread thinly among its puzzles.
    """

    unit: ClassVar[str] = "puzzles"

    puzzles: Sequence[Puzzle]
    seed: int
    batch_size: int
    total: int  # samples in all of the run
    curriculum: Callable[[int, float], Puzzle] | None = None  # from a sample's number and the share of the run done
    share: float = 1  # of the samples that come from `puzzles`
    variant: Callable[[Puzzle, int], Puzzle] | None = None  # what is shown for one of `puzzles`, by sample
    rehearsal: Callable[[int], Naming] | None = None
    rehearsals: int = 0  # in each update

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        puzzles: Sequence[Puzzle],
        curriculum: Callable[[int, float], Puzzle] | None,
        variant: Callable[[Puzzle, int], Puzzle] | None = None,
    ) -> "Stream":
        settings, share = recipe.train, 1.0
        total = settings.epochs * len(puzzles)
        if curriculum:
            share = recipe.data.curriculum.source_share if puzzles else 0
            count = recipe.data.generator.count
            total = round(min(count, recipe.data.limit or count) / (1 - share))
        if settings.max_steps:
            total = settings.max_steps * settings.batch_size
        return cls(puzzles, recipe.seed, settings.batch_size, total, curriculum, share, variant)

    @property
    def epoch(self) -> int:
        """In samples. A curriculum never repeats, so its run is one epoch."""
        return self.total if self.curriculum else len(self.puzzles)

    @property
    def steps(self) -> int:
        return math.ceil(self.total / self.batch_size)

    def update(self, step: int) -> list[Sample]:
        return [*map(self.sample, range(step * self.batch_size, min((step + 1) * self.batch_size, self.total)))]

    def rehearsed(self, step: int) -> list[Naming]:
        numbers = range(step * self.rehearsals, (step + 1) * self.rehearsals)
        return [*map(self.rehearsal, numbers)] if self.rehearsal else []

    def with_rehearsals(self, step: int) -> list[Sample | Naming]:
        return [*self.update(step), *self.rehearsed(step)]

    def sample(self, number: int) -> Sample:
        taken = int(number * self.share)
        if self.curriculum and taken == int((number + 1) * self.share):
            return Sample.shuffled(self.curriculum(number, number / self.total), self.seed)
        stored = self._stored(taken)
        if self.variant and (shown := self.variant(stored.puzzle, number)).id != stored.puzzle.id:
            return Sample.shuffled(shown, self.seed)
        return stored

    def first_epoch(self) -> list[Sample]:
        """Each of `puzzles` that the run reaches, once."""
        return [*map(self._stored, range(min(len(self.puzzles), int(self.total * self.share))))]

    def _stored(self, number: int) -> Sample:
        epoch, place = divmod(number, len(self.puzzles))
        puzzle = self.puzzles[_epoch_order(len(self.puzzles), self.seed, epoch)[place]]
        return Sample.shuffled(puzzle, self.seed, epoch)


@lru_cache(maxsize=2)
def _epoch_order(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"puzzles/{seed}/{epoch}").sample(range(count), count)


def balance(samples: Sequence[Tokens], parts: int) -> list[list[Tokens]]:
    """Longest first, each to the lightest of the parts that have the fewest, so that all get equal work."""
    shares: list[list[Tokens]] = [[] for _ in range(parts)]
    for sample in sorted(samples, key=lambda sample: -len(sample.ids)):
        min(shares, key=lambda share: (len(share), sum(len(held.ids) for held in share))).append(sample)
    return shares
