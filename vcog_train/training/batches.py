"""Packs as the trainer's data set, and the loss on one pack."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import torch

from vcog_train.chat import Sample
from vcog_train.distributed import Ranks
from vcog_train.model.decoding.greedy import Features
from vcog_train.model.kernels.fused import token_losses
from vcog_train.model.packs import Pack, pack
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.parallel import available_cores, in_workers
from vcog_train.training.stream import balance

Shown = TypeVar("Shown")

_WORTH_WORKERS = 5000  # samples; a worker takes some seconds to import torch
_MOST_WORKERS = 4


@dataclass(frozen=True)
class Batch:
    """One pack with its images."""

    pack: Pack
    features: torch.Tensor | None  # from the cache
    pixels: dict[str, torch.Tensor]  # or else for the vision tower
    weight: float  # 1 / the update's target tokens over all ranks; 0 for a pack that only keeps its rank in step
    number: int  # among all packs of all ranks


@dataclass(frozen=True)
class Packer(Generic[Shown]):
    """Makes one rank's packs for an update. It holds no model, so that a worker can be sent it."""

    updates: Callable[[int], Sequence[Shown]]
    tokenise: Callable[[Shown, Tokenizer], Tokens]
    tokenizer: Tokenizer
    per_update: int
    rank: int
    ranks: int
    with_pixels: bool  # or else the pictures stay in the pack, for their features to be read

    def __call__(self, step: int) -> list[Batch]:
        samples = [self.tokenise(each, self.tokenizer) for each in self.updates(step)]
        weight, batches = 1 / sum(len(sample.target) for sample in samples), []
        for turn, micro_batch in enumerate(balance(balance(samples, self.ranks)[self.rank], self.per_update)):
            packed, pixels = pack(micro_batch or samples[:1], self.tokenizer.family), {}
            if self.with_pixels:
                packed, pixels = replace(packed, pictures=()), images_for(packed, self.tokenizer, None)[1]
            number = (step * self.per_update + turn) * self.ranks + self.rank
            batches.append(Batch(packed, None, pixels, weight if micro_batch else 0.0, number))
        return batches


class Batches(torch.utils.data.Dataset[Batch]):
    """This rank's packs: `per_update` of them for each update. With `workers`, they are made ahead of their use."""

    def __init__(
        self,
        updates: Callable[[int], Sequence[Shown]],
        steps: int,
        per_update: int,
        tokenise: Callable[[Shown, Tokenizer], Tokens],
        tokenizer: Tokenizer,
        cache: Features | None,
        ranks: Ranks,
        workers: int = 0,
    ) -> None:
        self.steps, self.per_update, self.tokenizer = steps, per_update, tokenizer
        self._cache, self._workers = cache, workers
        self._packer = Packer(updates, tokenise, tokenizer, per_update, ranks.rank, ranks.size, not cache)
        self._made: Generator[list[Batch], None, None] | None = None
        self._step, self._update = -1, list[Batch]()

    def __len__(self) -> int:
        return self.steps * self.per_update

    def __getitem__(self, index: int) -> Batch:
        step, turn = divmod(index, self.per_update)
        if step != self._step:
            if self._made is None or step != self._step + 1:
                self.close()
                self._made = self._from(step)
            self._step, self._update = step, next(self._made)
        batch = self._update[turn]
        return replace(batch, features=self._cache.read(batch.pack.pictures)) if self._cache else batch

    def close(self) -> None:
        if self._made:
            self._made.close()
        self._made = None

    def _from(self, step: int) -> Generator[list[Batch], None, None]:
        steps = range(step, self.steps)
        yield from in_workers(self._packer, steps, self._workers) if self._workers else map(self._packer, steps)


def workers_for(drawn: int, is_quick: bool, ranks: Ranks) -> int:
    """For a run that draws so many samples. On a CPU, only a small model ever waits for them."""
    on_cpu = ranks.device.type == "cpu"
    if drawn < _WORTH_WORKERS or (on_cpu and not is_quick):
        return 0
    taken = torch.get_num_threads() if on_cpu else 1  # a thread that shares its core holds up all the others
    return max(0, min(_MOST_WORKERS, available_cores() // ranks.on_this_machine - taken))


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
