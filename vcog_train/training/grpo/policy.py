"""The model under training as a writer of replies, and as it was at the start."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from vcog_train.chat import Prompt, Reply, Sample, chat_for
from vcog_train.config import Recipe
from vcog_train.model.decoding.greedy import Decoder, Features
from vcog_train.model.decoding.sampling import sample
from vcog_train.model.feature_cache import encode
from vcog_train.model.kernels.fused import unfused
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.puzzles.images import Picture
from vcog_train.training.grpo.rewards import Completion
from vcog_train.training.memory_plan import PACK_TOKENS, MemoryPlan

_IMAGE_TOKENS_AT_ONCE = {"cpu": 512, "cuda": 4096}


class HeldFeatures:
    """The vision tower's output for one update's images, where the disk's cache does not apply."""

    def __init__(self, model: PreTrainedModel, tokenizer: Tokenizer) -> None:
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
        model: PeftModel,
        recipe: Recipe,
        prompt: Prompt,
        tokenizer: Tokenizer,
        cache: Features | None,
        memory_plan: MemoryPlan,
    ) -> None:
        self.model, self.recipe, self.prompt = model.get_base_model(), recipe, prompt
        self.tokenizer, self.memory_plan = tokenizer, memory_plan
        self.features = cache or HeldFeatures(self.model, tokenizer)
        self._decoder = Decoder(self.model, tokenizer, self.features, PACK_TOKENS[self.model.device.type])
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._start = [parameter.detach().clone() for parameter in self._trained] if recipe.grpo.beta else []

    def tokenise(self, samples: Sequence[Sample]) -> list[Tokens]:
        return [self.tokenizer.prompt(chat_for(each, self.prompt)) for each in samples]

    def complete(
        self, samples: Sequence[Sample], prompts: Sequence[Tokens], draws: torch.Tensor, temperature: float
    ) -> list[Completion]:
        """The replies to each sample in turn. `draws` is [samples, replies, most tokens]."""
        if not samples:
            return []
        at_once = max(1, self.memory_plan.decoded_rows // draws.shape[1])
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
        return [
            Completion(shown, tuple(ids), self._reply(prompt, ids))
            for shown, prompt, group in zip(samples, prompts, replies, strict=True)
            for ids in group
        ]

    def _reply(self, prompt: Tokens, ids: list[int]) -> Reply:
        truncated = ids[-1] not in self._decoder.stops
        return Reply(prompt.opening + self.tokenizer.decode(ids if truncated else ids[:-1]), truncated)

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
