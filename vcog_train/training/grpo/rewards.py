"""What a reply earns, and how it stands in its group. Pure functions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vcog_train.chat import TAG, Reply, Sample, read_answer, read_thought, write_answer
from vcog_train.config import Grpo
from vcog_train.symbolic.check import check
from vcog_train.symbolic.scenes import Symbols

_THOUGHT = re.compile(r"\A<think>(.*?)</think>\s*", re.DOTALL)
_LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Rewards:
    """Each from 0 to 1."""

    answer: float
    format: float
    claims: float | None  # None where there is nothing to check: no scenes are known, or no reasoning is asked for

    def total(self, weights: Grpo) -> float:
        claims = weights.claims_weight * (self.claims or 0)
        return weights.answer_weight * self.answer + weights.format_weight * self.format + claims


def rewards(reply: Reply, sample: Sample, think: bool) -> Rewards:
    """A reply that was cut off earns nothing, so that never finishing is not a way to collect true claims."""
    text = "" if reply.truncated else reply.text.strip()
    claims = claims_reward(text, sample) if think and sample.puzzle.scenes else None
    return Rewards(answer_reward(text, sample), format_reward(text, sample, think), claims)


def answer_reward(text: str, sample: Sample) -> float:
    return float(read_answer(text, sample.letters) == sample.answer)


def format_reward(text: str, sample: Sample, think: bool) -> float:
    """One thought with words in it, if one is asked for, then one of the letters in an answer tag, and no more."""
    if think:
        thought = _THOUGHT.match(text)
        if not thought or not thought[1].strip() or TAG.search(thought[1]):
            return 0
        text = text[thought.end() :]
    return float(text in map(write_answer, sample.letters))


def claims_reward(text: str, sample: Sample) -> float:
    assert sample.puzzle.scenes
    return check(read_thought(text), Symbols.from_json(sample.puzzle.scenes), sample.order).score


def advantages(totals: Sequence[float]) -> list[float]:
    """Standard scores within one group. Exactly 0 if all of its replies earned the same."""
    if min(totals) == max(totals):
        return [0.0] * len(totals)
    mean, spread = fmean(totals), stdev(totals) + _LEAST_SPREAD
    return [(total - mean) / spread for total in totals]
