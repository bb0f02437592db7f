"""LoRA and the loss with fewer passes over memory. The parameters stay PEFT's own, so adapters are ordinary ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear

_LOSS_CHUNK = {"cpu": 2**19, "cuda": 2**26}  # logits in fp32 at a time


def fuse_lora(model: Any) -> None:
    """Steps aside for quantised layers and dropout. Not for ZeRO-3, which gathers weights in module hooks."""
    for layer in model.modules():
        if type(layer) is LoraLinear and isinstance(layer.lora_dropout["default"], torch.nn.Identity):
            layer.forward = partial(_lora_forward, layer)


@contextmanager
def unfused(model: Any) -> Iterator[None]:
    """Makes way for `for_inference`, which prepares LoRA's weights once and not at every token."""
    fused = {layer: vars(layer).pop("forward") for layer in model.modules() if _is_fused(layer)}
    try:
        yield
    finally:
        for layer, forward in fused.items():
            layer.forward = forward


def _is_fused(layer: Any) -> bool:
    return type(layer) is LoraLinear and "forward" in vars(layer)


def _lora_forward(layer: Any, states: torch.Tensor) -> torch.Tensor:
    base, down, up = layer.base_layer, layer.lora_A["default"].weight, layer.lora_B["default"].weight
    flat = states.reshape(-1, states.shape[-1]).to(base.weight.dtype)
    output = _Lora.apply(flat, base.weight, base.bias, down, up, layer.scaling["default"])
    return output.view(*states.shape[:-1], -1)


class _Lora(torch.autograd.Function):
    """LoRA's product is accumulated straight into the frozen one's result, in both directions."""

    @staticmethod
    def forward(ctx: Any, states: Any, weight: Any, bias: Any, down: Any, up: Any, scale: float) -> torch.Tensor:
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


def _chunks(logits: torch.Tensor, *others: torch.Tensor) -> zip:
    rows = max(1, _LOSS_CHUNK[logits.device.type] // logits.shape[1])
    return zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True)
