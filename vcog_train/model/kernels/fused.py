"""LoRA and the loss with fewer passes over memory. The parameters stay PEFT's own, so adapters are ordinary ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import LoraLayer

from vcog_train import compat

_LOSS_CHUNK = {"cpu": 2**19, "cuda": 2**26}  # logits in fp32 at a time


def fuse_lora(model: torch.nn.Module) -> None:
    """Steps aside for quantised layers and dropout. Not for ZeRO-3, which gathers weights in module hooks."""
    for layer in model.modules():
        if compat.is_plain_lora(layer) and not compat.has_lora_dropout(layer):
            compat.replace_forward(layer, partial(_lora_forward, layer))


@contextmanager
def unfused(model: torch.nn.Module) -> Iterator[None]:
    """Makes way for `for_inference`, which prepares LoRA's weights once and not at every token."""
    fused = {layer: compat.restore_forward(layer) for layer in model.modules() if _is_fused(layer)}
    try:
        yield
    finally:
        for layer, forward in fused.items():
            compat.replace_forward(layer, forward)


def _is_fused(layer: torch.nn.Module) -> bool:
    return isinstance(layer, LoraLayer) and compat.is_forward_replaced(layer)


def _lora_forward(layer: LoraLayer, states: torch.Tensor) -> torch.Tensor:
    base, down, up, scale = compat.lora_weights(layer)
    flat = states.reshape(-1, states.shape[-1]).to(base.weight.dtype)
    output = _Lora.apply(flat, base.weight, base.bias, down, up, scale)
    return output.view(*states.shape[:-1], -1)


class _Lora(torch.autograd.Function):
    """LoRA's matmul is accumulated straight into the frozen layer's result, in both directions."""

    @staticmethod
    def forward(
        ctx: Any,
        states: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        down: torch.Tensor,
        up: torch.Tensor,
        scale: float,
    ) -> torch.Tensor:
        ctx.master = down.dtype
        down, up = down.to(weight.dtype), (up * scale).to(weight.dtype)
        low = states @ down.T
        ctx.save_for_backward(states, weight, down, up, low)
        ctx.scale = scale
        return torch.nn.functional.linear(states, weight, bias).addmm_(low, up.T)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        states, weight, down, up, low = ctx.saved_tensors
        low_gradient = gradient @ up
        to_states = (gradient @ weight).addmm_(low_gradient, down) if ctx.needs_input_grad[0] else None
        to_down = (low_gradient.T @ states).to(ctx.master)
        to_up = (low.T @ gradient).T.to(ctx.master, memory_format=torch.contiguous_format) * ctx.scale
        return to_states, None, None, to_down, to_up, None


def token_losses(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy per token, in fp32. Backward writes the gradient over `logits`."""
    return _CrossEntropy.apply(logits, targets)


class _CrossEntropy(torch.autograd.Function):
    """PyTorch's own keeps three fp32 copies of the logits, which for Qwen is 1.8 MB for each target token."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(logits, targets)
        losses = (
            torch.nn.functional.cross_entropy(part.float(), wanted, reduction="none")
            for part, wanted in _chunks(logits, targets)
        )
        return torch.cat(list(losses))

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        logits, targets = ctx.saved_tensors
        for part, wanted, weight in _chunks(logits.detach(), targets[:, None], gradient[:, None]):
            slopes = part.softmax(dim=-1, dtype=torch.float32)
            part.copy_(slopes.scatter_add_(1, wanted, -torch.ones_like(weight)).mul_(weight))
        return logits.detach(), None


def _chunks(logits: torch.Tensor, *others: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    rows = max(1, _LOSS_CHUNK[logits.device.type] // logits.shape[1])
    return zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True)
