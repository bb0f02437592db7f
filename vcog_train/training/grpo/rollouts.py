"""GRPO's data set. An update's packs are made when they are first asked for, from the model as it then is."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import torch

from vcog_train.chat import Sample
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model.kernels.fused import token_losses
from vcog_train.model.packs import pack
from vcog_train.model.tokens import Tokens
from vcog_train.training.batches import Batch, images_for, target_logits
from vcog_train.training.grpo.policy import Group, Policy
from vcog_train.training.grpo.rewards import Rewards, advantages

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupBatch(Batch):
    """A target that several replies reach by the same tokens is held once, with their sums."""

    advantages: torch.Tensor  # [targets]
    counts: torch.Tensor  # [targets]: how many replies
    reference: torch.Tensor | None = None  # [targets]: log-probabilities under the starting model


@dataclass(frozen=True)
class _Distinct:
    tokens: Tokens
    advantage: float  # summed over the equal replies
    count: int


@dataclass(frozen=True)
class Update:
    packs: list[GroupBatch | None]  # None is a turn in which no rank has work
    measures: dict[str, float]  # over all ranks


class Rollouts(torch.utils.data.Dataset[GroupBatch | None]):
    """This rank's `per_update` turns for each update: enough for one reply in each, though few are ever needed."""

    def __init__(self, updates: Callable[[int], Sequence[Sample]], steps: int, policy: Policy, ranks: Ranks) -> None:
        self.steps, self.per_update, self.tokenizer = steps, policy.plan.packs_per_update, policy.tokenizer
        self._updates, self._policy, self._ranks, self._settings = updates, policy, ranks, policy.recipe.grpo
        self._last: dict[int, Update] = {}

    def __len__(self) -> int:
        return self.steps * self.per_update

    def __getitem__(self, index: int) -> GroupBatch | None:
        step, turn = divmod(index, self.per_update)
        return self.update(step).packs[turn]

    def update(self, step: int) -> Update:
        if step not in self._last:
            self._last.clear()
            self._last[step] = self._roll_out(step)
        return self._last[step]

    def require_signal(self) -> None:
        """Refuses a model whose first replies all earn nothing, since none would ever be better than another."""
        measures = self.update(0).measures
        if not (measures["reward"] or measures["format_reward"]):
            cut = f"{measures['truncated']:.0%} were cut off at grpo.max_new_tokens={self._settings.max_new_tokens}"
            raise UserError(
                f"none of the first replies of model={self._policy.recipe.model} is in the format or earns a reward "
                f"({cut}), so GRPO has nothing to learn from. Teach the format first with `vcog train recipe=vcog` "
                f"and give that run as model={', or raise grpo.max_new_tokens' * (measures['truncated'] > 0)}"
            )
        if measures["format_reward"] < 0.5:
            shares = (f"{measures[name]:.0%}" for name in ("format_reward", "truncated"))
            log.warning("Only %s of the first replies are in the format, and %s were cut off.", *shares)

    def greedy(self) -> dict[str, float]:
        """The measures of one greedy reply to each sample of every update."""
        groups = []
        with self._ranks.together():
            for step in range(self.steps):
                own = self._updates(step)[self._ranks.rank :: self._ranks.size]
                groups += self._policy.groups(own, torch.zeros(len(own), 1, self._settings.max_new_tokens), 0)
        return self._measures(groups)

    def _roll_out(self, step: int) -> Update:
        ranks, settings, samples = self._ranks, self._settings, self._updates(step)
        places = range(ranks.rank, len(samples), ranks.size)
        draws = np.empty((len(places), settings.group_size, settings.max_new_tokens), np.float32)
        for row, reply in np.ndindex(draws.shape[:2]):
            seeds = [self._policy.recipe.seed, step, places[row], reply]
            np.random.default_rng(seeds).random(dtype=np.float32, out=draws[row, reply])
        with ranks.together():
            own = [samples[place] for place in places]
            groups = self._policy.groups(own, torch.from_numpy(draws), settings.temperature)
        measures = self._measures(groups)
        weight = 1 / (measures["reply_tokens"] * len(samples) * settings.group_size)
        packs = [self._batch(hand, weight) for hand in self._hands(groups)]
        # Every rank runs backward equally often, and at least once, since that is when gradients are exchanged.
        if missing := max(1, *ranks.gather(len(packs))) - len(packs):
            idle = groups or self._policy.groups(samples[:1], torch.zeros(1, 1, 1), 0)
            packs += [self._batch([_Distinct(_joined(idle[0].prompt, idle[0].replies[0][:1]), 0, 0)], 0)] * missing
        if settings.beta:
            with self._policy.at_start(), torch.no_grad():
                packs = [replace(batch, reference=self.log_probabilities(self._policy.model, batch)) for batch in packs]
        return Update([*[None] * (self.per_update - len(packs)), *packs], measures)

    def log_probabilities(self, model: torch.nn.Module, batch: Batch) -> torch.Tensor:
        """[targets], under the distribution that replies are drawn from."""
        device, temperature = self._ranks.device, self._settings.temperature
        with torch.autocast(device.type, torch.bfloat16, self._policy.model.dtype == torch.bfloat16):
            logits = target_logits(model, batch, self.tokenizer, device)
        return -token_losses(logits if temperature == 1 else logits / temperature, batch.pack.targets.to(device))

    def _hands(self, groups: Sequence[Group]) -> Iterator[list[_Distinct]]:
        """The replies that have a gradient, a pack at a time. A group is split only if no pack can hold it."""
        hand: list[_Distinct] = []
        for group in groups:
            scores = advantages([earned.total(self._settings) for earned in group.rewards])
            score_of = dict(zip(group.replies, scores, strict=True))
            members = [
                _Distinct(_joined(group.prompt, reply), score_of[reply] * count, count)
                for reply, count in sorted(Counter(group.replies).items())
                if score_of[reply] or self._settings.beta
            ]
            for number, member in enumerate(members):
                coming = [member] if number else members
                if hand and sum(len(each.tokens.ids) for each in hand + coming) > self._policy.plan.pack_tokens:
                    yield hand
                    hand = []
                hand.append(member)
        if hand:
            yield hand

    def _batch(self, hand: Sequence[_Distinct], weight: float) -> GroupBatch:
        packed = pack([each.tokens for each in hand], self.tokenizer.family)
        width = int(packed.targets.max()) + 1
        pairs, places = (packed.predictors * width + packed.targets).unique(return_inverse=True)
        lengths = torch.tensor([len(each.tokens.target) for each in hand])
        values = torch.tensor([[each.advantage, each.count] for each in hand], dtype=torch.float64)
        sums = values.new_zeros(len(pairs), 2).index_add_(0, places, values.repeat_interleave(lengths, dim=0))
        packed = replace(packed, predictors=pairs // width, targets=pairs % width)
        features = None if self._policy.recipe.tunes_vision else self._policy.features
        images = images_for(packed, self.tokenizer, features)
        return GroupBatch(packed, *images, weight, 0, *sums.float().to(self._ranks.device).unbind(1))

    def _measures(self, groups: Sequence[Group]) -> dict[str, float]:
        own = [entry for group in groups for entry in self._entries(group)]
        entries = [entry for part in self._ranks.gather(own) for entry in part]
        names = dict.fromkeys(name for entry in entries for name in entry)
        return {name: fmean(entry[name] for entry in entries if name in entry) for name in names}

    def _entries(self, group: Group) -> Iterator[dict[str, float]]:
        totals = [earned.total(self._settings) for earned in group.rewards]
        for reply, truncated, earned, total in zip(group.replies, group.truncated, group.rewards, totals, strict=True):
            shape = {"reply_tokens": len(reply), "truncated": truncated, "no_signal": min(totals) == max(totals)}
            yield {"reward": total, **_named(earned), **shape}


def _named(earned: Rewards) -> dict[str, float]:
    return {f"{name}_reward": value for name, value in vars(earned).items() if value is not None}


def _joined(prompt: Tokens, reply: Sequence[int]) -> Tokens:
    return replace(prompt, ids=[*prompt.ids, *reply])
