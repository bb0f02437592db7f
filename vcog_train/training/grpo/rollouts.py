"""GRPO's data set. An update's packs are made when they are first asked for, from the model as it then is."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from transformers import TrainerState

from vcog_train.chat import Sample
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model.kernels.fused import token_losses
from vcog_train.model.packs import pack
from vcog_train.model.tokens import Tokens
from vcog_train.training.batches import Batch, images_for, target_logits
from vcog_train.training.grpo.groups import Group, Measures
from vcog_train.training.grpo.policy import Policy
from vcog_train.training.grpo.rewards import WeightedRewards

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
    measures: Measures


class Rollouts(torch.utils.data.Dataset[GroupBatch | None]):
    """This rank's `per_update` turns for each update: enough for one reply in each, though few are ever needed."""

    def __init__(self, updates: Callable[[int], Sequence[Sample]], steps: int, policy: Policy, ranks: Ranks) -> None:
        self.steps, self.per_update, self.tokenizer = steps, policy.memory_plan.packs_per_update, policy.tokenizer
        self._updates, self._policy, self._ranks, self._settings = updates, policy, ranks, policy.recipe.grpo
        self._rewards = WeightedRewards(self._settings.weights)
        self._last: dict[int, Update] = {}

    def __len__(self) -> int:
        return self.steps * self.per_update

    def __getitem__(self, index: int) -> GroupBatch | None:
        step, turn = divmod(index, self.per_update)
        return self.update(step).packs[turn]

    def close(self) -> None:
        """It has no workers."""

    def update(self, step: int) -> Update:
        if step not in self._last:
            self._last.clear()
            self._last[step] = self._roll_out(step)
        return self._last[step]

    def require_signal(self) -> None:
        """Refuses a model whose first replies all earn nothing, since none would ever be better than another."""
        measures = self.update(0).measures
        if not (measures.reward or measures.in_format):
            cut = f"{measures.truncated:.0%} were cut off at grpo.max_new_tokens={self._settings.max_new_tokens}"
            longer = ", or raise grpo.max_new_tokens" if measures.truncated else ""
            raise UserError(
                f"none of the first replies of model={self._policy.recipe.model} is in the format or earns a reward "
                f"({cut}), so GRPO has nothing to learn from. Teach the format first with `vcog train recipe=vcog` "
                f"and give that run as model={longer}"
            )
        if measures.in_format < 0.5:
            shares = f"{measures.in_format:.0%}", f"{measures.truncated:.0%}"
            log.warning("Only %s of the first replies are in the format, and %s were cut off.", *shares)

    def greedy(self, state: TrainerState) -> Measures:
        """The measures of one greedy reply to each sample of every update."""
        groups = []
        with self._ranks.together():
            for step in range(self.steps):
                own = self._updates(step)[self._ranks.rank :: self._ranks.size]
                groups += self._groups(own, torch.zeros(len(own), 1, self._settings.max_new_tokens), 0, state)
        return self._measures(groups)

    def _groups(
        self, samples: Sequence[Sample], draws: torch.Tensor, temperature: float, state: TrainerState
    ) -> list[Group]:
        prompts, size = self._policy.tokenise(samples), draws.shape[1]
        completions = self._policy.complete(samples, prompts, draws, temperature)
        earned = self._rewards(completions, self._policy.prompt, state)
        parts = [slice(start, start + size) for start in range(0, len(completions), size)]
        return [Group(prompt, completions[part], earned[part]) for prompt, part in zip(prompts, parts, strict=True)]

    def _roll_out(self, step: int) -> Update:
        ranks, settings, samples = self._ranks, self._settings, self._updates(step)
        places = range(ranks.rank, len(samples), ranks.size)
        draws = np.empty((len(places), settings.group_size, settings.max_new_tokens), np.float32)
        for row, reply in np.ndindex(draws.shape[:2]):
            seeds = [self._policy.recipe.seed, step, places[row], reply]
            np.random.default_rng(seeds).random(dtype=np.float32, out=draws[row, reply])
        with ranks.together():
            own = [samples[place] for place in places]
            state = TrainerState(global_step=step, max_steps=self.steps)
            groups = self._groups(own, torch.from_numpy(draws), settings.temperature, state)
        measures = self._measures(groups)
        weight = 1 / (measures.reply_tokens * len(samples) * settings.group_size)
        packs = [self._batch(replies, weight) for replies in self._micro_batches(groups)]
        # Every rank runs backward equally often, and at least once, since that is when gradients are exchanged.
        if missing := max(1, *ranks.gather(len(packs))) - len(packs):
            packs += [self._filler(groups, samples[0])] * missing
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

    def _filler(self, groups: Sequence[Group], sample: Sample) -> GroupBatch:
        """A pack of one target, with no gradient."""
        if groups:
            prompt, completion = groups[0].prompt, groups[0].completions[0]
        else:
            [prompt] = self._policy.tokenise([sample])
            [completion] = self._policy.complete([sample], [prompt], torch.zeros(1, 1, 1), 0)
        return self._batch([_Distinct(_joined(prompt, completion.ids[:1]), 0, 0)], 0)

    def _micro_batches(self, groups: Sequence[Group]) -> Iterator[list[_Distinct]]:
        """The replies that have a gradient, a pack at a time. A group is split only if no pack can hold it."""
        held: list[_Distinct] = []
        for group in groups:
            members = [each for each in _distinct(group) if each.advantage or self._settings.beta]
            for number, member in enumerate(members):
                coming = [member] if number else members
                if held and sum(len(each.tokens.ids) for each in held + coming) > self._policy.memory_plan.pack_tokens:
                    yield held
                    held = []
                held.append(member)
        if held:
            yield held

    def _batch(self, replies: Sequence[_Distinct], weight: float) -> GroupBatch:
        packed = pack([each.tokens for each in replies], self.tokenizer.family)
        width = int(packed.targets.max()) + 1
        pairs, places = (packed.predictors * width + packed.targets).unique(return_inverse=True)
        lengths = torch.tensor([len(each.tokens.target) for each in replies])
        values = torch.tensor([[each.advantage, each.count] for each in replies], dtype=torch.float64)
        sums = values.new_zeros(len(pairs), 2).index_add_(0, places, values.repeat_interleave(lengths, dim=0))
        packed = replace(packed, predictors=pairs // width, targets=pairs % width)
        features = None if self._policy.recipe.tunes_vision else self._policy.features
        images = images_for(packed, self.tokenizer, features)
        return GroupBatch(packed, *images, weight, 0, *sums.float().to(self._ranks.device).unbind(1))

    def _measures(self, groups: Sequence[Group]) -> Measures:
        own = [each for group in groups for each in Measures.of_each(group)]
        return Measures.mean([each for part in self._ranks.gather(own) for each in part])


def _distinct(group: Group) -> list[_Distinct]:
    """Equal replies are trained on once. A user's reward may still have given them different values."""
    scores = defaultdict(list)
    for completion, score in zip(group.completions, group.advantages, strict=True):
        scores[completion.ids].append(score)
    return [_Distinct(_joined(group.prompt, ids), math.fsum(own), len(own)) for ids, own in sorted(scores.items())]


def _joined(prompt: Tokens, reply: Sequence[int]) -> Tokens:
    return replace(prompt, ids=[*prompt.ids, *reply])
