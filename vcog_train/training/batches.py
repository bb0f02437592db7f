"""Packs as the trainer's data set, and the loss on one pack."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import torch

from vcog_train.chat import Sample
from vcog_train.distributed import Ranks
from vcog_train.model.decoding.greedy import Features
from vcog_train.model.kernels.fused import token_losses
from vcog_train.model.packs import Pack, pack
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.training.stream import balance

Shown = TypeVar("Shown")


@dataclass(frozen=True)
class Batch:
    """One pack with its images."""

    pack: Pack
    features: torch.Tensor | None  # from the cache
    pixels: dict[str, torch.Tensor]  # or else for the vision tower
    weight: float  # 1 / the update's target tokens over all ranks; 0 for a pack that only keeps its rank in step
    number: int  # among all packs of all ranks


class Batches(torch.utils.data.Dataset[Batch]):
    """This rank's packs: `per_update` of them for each update."""

    def __init__(
        self,
        updates: Callable[[int], Sequence[Shown]],
        steps: int,
        per_update: int,
        tokenise: Callable[[Shown, Tokenizer], Tokens],
        tokenizer: Tokenizer,
        cache: Features | None,
        ranks: Ranks,
    ) -> None:
        self.steps, self.per_update = steps, per_update
        self.tokenizer, self._cache, self._ranks = tokenizer, cache, ranks
        self._tokens = lru_cache(maxsize=1)(lambda step: [tokenise(each, tokenizer) for each in updates(step)])

    def __len__(self) -> int:
        return self.steps * self.per_update

    def __getitem__(self, index: int) -> Batch:
        step, turn = divmod(index, self.per_update)
        samples = self._tokens(step)
        micro_batch = balance(balance(samples, self._ranks.size)[self._ranks.rank], self.per_update)[turn]
        weight = 1 / sum(len(sample.target) for sample in samples) if micro_batch else 0.0
        packed = pack(micro_batch or samples[:1], self.tokenizer.family)
        number = index * self._ranks.size + self._ranks.rank
        return Batch(packed, *images_for(packed, self.tokenizer, self._cache), weight, number)


def in_updates(samples: Sequence[Sample], size: int) -> tuple[Callable[[int], Sequence[Sample]], int]:
    """The samples of each update, and the number of updates."""
    return lambda step: samples[step * size : (step + 1) * size], math.ceil(len(samples) / size)


def images_for(
    packed: Pack, tokenizer: Tokenizer, features: Features | None
) -> tuple[torch.Tensor | None, dict[str, torch.Tensor]]:
    """A batch's `features` and `pixels`."""
    if features:
        return features.read(packed.pictures), {}
    return None, tokenizer.family.pixel_inputs(tokenizer.processor, [picture.load() for picture in packed.pictures])


def target_logits(model: torch.nn.Module, batch: Batch, tokenizer: Tokenizer, device: torch.device) -> torch.Tensor:
    """[targets, vocabulary]: logits exist only where the next token is a target."""
    inputs = batch.pack.inputs(tokenizer.family, device)
    inputs |= {name: value.to(device, non_blocking=True) for name, value in batch.pixels.items()}
    if batch.features is not None:
        features = batch.features.to(device, non_blocking=True)
        inputs["mm_encoder_outputs"] = {"image": tokenizer.family.encoder_output(features)}
    return model(**inputs, logits_to_keep=batch.pack.predictors.to(device, non_blocking=True)).logits.squeeze(0)


def summed_loss(model: torch.nn.Module, batch: Batch, tokenizer: Tokenizer, device: torch.device) -> torch.Tensor:
    logits = target_logits(model, batch, tokenizer, device)
    targets = batch.pack.targets.to(device, non_blocking=True)
    return token_losses(logits, targets).sum()
