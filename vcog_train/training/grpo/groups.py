"""How each reply stands in its group, and what is measured of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vcog_train.model.tokens import Tokens
from vcog_train.training.grpo.rewards import Completion, Earned

_LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Group:
    """The replies to one sample."""

    prompt: Tokens
    completions: list[Completion]
    earned: list[Earned]

    @property
    def advantages(self) -> list[float]:
        return standard_scores([each.total for each in self.earned])


def standard_scores(totals: Sequence[float]) -> list[float]:
    """Exactly 0 if all are equal, whatever the rounding of their mean."""
    if min(totals) == max(totals):
        return [0.0] * len(totals)
    mean, spread = fmean(totals), stdev(totals) + _LEAST_SPREAD
    return [(total - mean) / spread for total in totals]


@dataclass(frozen=True)
class Measures:
    """Of one reply, or means over many."""

    reward: float
    rewards: dict[str, float]  # each over the replies to which it applies
    accuracy: float
    in_format: float
    reply_tokens: float
    truncated: float
    no_signal: float

    @classmethod
    def of_each(cls, group: Group) -> Iterator["Measures"]:
        no_signal = len({each.total for each in group.earned}) == 1
        for completion, earned in zip(group.completions, group.earned, strict=True):
            tokens, truncated = len(completion.ids), completion.reply.truncated
            yield cls(earned.total, earned.parts, earned.is_right, earned.is_in_format, tokens, truncated, no_signal)

    @classmethod
    def mean(cls, replies: Sequence["Measures"]) -> "Measures":
        names = dict.fromkeys(name for each in replies for name in each.rewards)
        return cls(
            reward=fmean(each.reward for each in replies),
            rewards={name: fmean(each.rewards[name] for each in replies if name in each.rewards) for name in names},
            accuracy=fmean(each.accuracy for each in replies),
            in_format=fmean(each.in_format for each in replies),
            reply_tokens=fmean(each.reply_tokens for each in replies),
            truncated=fmean(each.truncated for each in replies),
            no_signal=fmean(each.no_signal for each in replies),
        )

    def logged(self) -> dict[str, float]:
        replies = {"reply_tokens": self.reply_tokens, "truncated": self.truncated, "no_signal": self.no_signal}
        return {"reward": self.reward, **self.rewards, **replies}
