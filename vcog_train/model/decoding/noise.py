"""Sampling as greedy decoding of noisy logits (the Gumbel-max trick), which any greedy decoder can do."""

from collections.abc import Sequence

import torch


class Noise:
    """Each reply has its own generator, so it does not depend on those that are decoded with it.

    Unlike a draw from the cumulative distribution, the choice is seldom changed by another batch's rounding.
    """

    def __init__(self, temperature: float, seeds: Sequence[int], device: torch.device) -> None:
        self._temperature = temperature
        self._generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]

    def added_to(self, logits: torch.Tensor, replies: Sequence[int | None], image_id: int | None) -> torch.Tensor:
        """`logits` is [rows, vocabulary]. `replies` has the index of each row's seed, or None if it has ended."""
        waits = torch.ones_like(logits, dtype=torch.float32)
        for row, reply in enumerate(replies):
            if reply is not None:
                waits[row].exponential_(generator=self._generators[reply])
        noisy = logits.float() - self._temperature * waits.clamp_(min=torch.finfo(waits.dtype).tiny).log_()
        if image_id is not None and image_id < logits.shape[1]:
            noisy[:, image_id] = -torch.inf  # fed back in, it would stand for an image that is not there
        return noisy
