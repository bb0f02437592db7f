"""Sampled replies: their seeds, and the majority vote among them."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vcog_train.chat import Chat, Sample
from vcog_train.files import digest_of


@dataclass(frozen=True)
class Sampling:
    temperature: float
    samples: int
    seed: int

    def seed_for(self, chat: Chat, number: int) -> int:
        """Of the chat's `number`-th reply. Fewer samples are the first of more, and every server takes 31 bits."""
        digest = digest_of([self.seed, number, chat.messages, [picture.digest for picture in chat.pictures]])
        return int(digest, 16) % 2**31


def leaders(choices: Iterable[str | None]) -> list[str]:
    """The letters with the most votes. A reply with no answer has no vote."""
    votes = Counter(filter(None, choices))
    return sorted(letter for letter, count in votes.items() if count == max(votes.values()))


def majority(choices: Sequence[str | None], sample: Sample, seed: int) -> str | None:
    """A tie is drawn by lot, which knows neither the key nor the order of the replies."""
    tied = leaders(choices)
    return random.Random(f"vote/{seed}/{sample.puzzle.id}/{sample.order}").choice(tied) if tied else None
