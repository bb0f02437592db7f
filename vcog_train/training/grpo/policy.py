"""The model under training as a writer of replies, and as it was at the start."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from vcog_train.chat import Prompt, Reply, Sample, chat_for
from vcog_train.config import Recipe
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.decoding.sampling import sample
from vcog_train.model.feature_cache import FeatureCache, encode
from vcog_train.model.kernels.fused import unfused
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.puzzles.images import Picture
from vcog_train.training.grpo.rewards import Rewards, rewards
from vcog_train.training.memory_plan import PACK_TOKENS, MemoryPlan

_IMAGE_TOKENS_AT_ONCE = {"cpu": 512, "cuda": 4096}


@dataclass(frozen=True)
class Group:
    """The replies to one sample."""

    prompt: Tokens
    replies: list[tuple[int, ...]]  # as they were sampled: their text could be tokenised in another way
    truncated: list[bool]
    rewards: list[Rewards]


class HeldFeatures:
    """The vision tower's output for one update's images, where the disk's cache does not apply."""

    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        self._model, self._tokenizer = model, tokenizer
        self._held: dict[str, torch.Tensor] = {}

    @torch.no_grad()
    def replace(self, prompts: Sequence[Tokens]) -> None:
        images = {image.picture.digest: image for prompt in prompts for image in prompt.images}
        pictures, family = [image.picture for image in images.values()], self._tokenizer.family
        size = max(1, _IMAGE_TOKENS_AT_ONCE[self._model.device.type] // max(each.length for each in images.values()))
        features = []
        with for_inference(*map(self._model.get_submodule, family.vision)):
            for start in range(0, len(pictures), size):
                features += encode(self._model, self._tokenizer.processor, family, pictures[start : start + size])
        self._held = dict(zip(images, features, strict=True))

    def read(self, pictures: Sequence[Picture]) -> torch.Tensor:
        return torch.cat([self._held[picture.digest] for picture in pictures], dim=1)


class Policy:
    def __init__(
        self,
        model: Any,
        recipe: Recipe,
        prompt: Prompt,
        tokenizer: Tokenizer,
        cache: FeatureCache | None,
        plan: MemoryPlan,
    ) -> None:
        self.model, self.recipe, self.prompt = model.get_base_model(), recipe, prompt
        self.tokenizer, self.plan = tokenizer, plan
        self.features = cache or HeldFeatures(self.model, tokenizer)
        self._decoder = Decoder(self.model, tokenizer, self.features, PACK_TOKENS[self.model.device.type])
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._start = [parameter.detach().clone() for parameter in self._trained] if recipe.grpo.beta else []

    def groups(self, samples: Sequence[Sample], draws: torch.Tensor, temperature: float) -> list[Group]:
        """`draws` is [samples, replies, most tokens]."""
        if not samples:
            return []
        prompts = [self.tokenizer.prompt(chat_for(each, self.prompt)) for each in samples]
        at_once = max(1, self.plan.decoded_rows // draws.shape[1])
        replies = []
        self.model.eval()
        # On quantised layers LoRA runs as PEFT's own, which needs autocast. Elsewhere that would only cost time.
        mixed = self.recipe.train.quantize != "none" and self.model.dtype == torch.bfloat16
        with torch.no_grad(), unfused(self.model), torch.autocast(self.model.device.type, torch.bfloat16, mixed):
            if isinstance(self.features, HeldFeatures):
                self.features.replace(prompts)
            with for_inference(self.model.get_decoder(), self.model.lm_head):
                for start in range(0, len(prompts), at_once):
                    part = slice(start, start + at_once)
                    replies += sample(self._decoder, prompts[part], draws[part], temperature)
        return [self._group(*each) for each in zip(samples, prompts, replies, strict=True)]

    def _group(self, shown: Sample, prompt: Tokens, sampled: list[list[int]]) -> Group:
        replies, stops = [*map(tuple, sampled)], self._decoder.stops

        def earned(ids: tuple[int, ...]) -> Rewards:
            reply = Reply(prompt.opening + self.tokenizer.decode([*ids[:-1]]), truncated=ids[-1] not in stops)
            return rewards(reply, shown, self.prompt.think)

        distinct = {ids: earned(ids) for ids in set(replies)}
        return Group(prompt, replies, [ids[-1] not in stops for ids in replies], [distinct[ids] for ids in replies])

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """With the adapter that the run began with, which `grpo.beta` keeps it close to."""
        now = [parameter.data for parameter in self._trained]
        for parameter, start in zip(self._trained, self._start, strict=True):
            parameter.data = start.to(parameter.dtype)
        try:
            yield
        finally:
            for parameter, data in zip(self._trained, now, strict=True):
                parameter.data = data
