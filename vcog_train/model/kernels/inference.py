"""Cheaper forms of a model's linear layers, for as long as no weight changes and no gradient is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from vcog_train import compat
from vcog_train.compat import Forward
from vcog_train.model.kernels import matmul_attention

_MOST_PACKED = 2**31  # weights; packing keeps a second copy of each


def freeze_for_inference(*roots: torch.nn.Module) -> list[torch.nn.Module]:
    """For modules whose weights never change again. Returns those that were given a cheaper form."""
    modules = [module for root in roots for module in root.modules() if not compat.is_forward_replaced(module)]
    forwards = _lora(modules) | patch_embeddings(modules) | _packed(modules)
    for module, forward in forwards.items():
        compat.replace_forward(module, forward)
    return list(forwards)


@contextmanager
def for_inference(*roots: torch.nn.Module) -> Iterator[None]:
    replaced = freeze_for_inference(*roots)
    try:
        yield
    finally:
        for module in replaced:
            compat.restore_forward(module)


def _lora(modules: list[torch.nn.Module]) -> dict[torch.nn.Module, Forward]:
    """LoRA's matmuls in the model's own precision, as in training. PEFT would copy every input to fp32."""

    def forward(base: torch.nn.Linear, down: torch.Tensor, up: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        output = base(states)
        output.view(-1, output.shape[-1]).addmm_(states.flatten(0, -2) @ down, up)
        return output

    forwards: dict[torch.nn.Module, Forward] = {}
    for layer in filter(compat.is_plain_lora, modules):
        base, down, up, scale = compat.lora_weights(layer)
        forwards[layer] = partial(forward, base, down.T.to(base.weight.dtype), (up * scale).T.to(base.weight.dtype))
    return forwards


def patch_embeddings(modules: list[torch.nn.Module]) -> dict[torch.nn.Module, Forward]:
    """Qwen's patch embedding is a 3-D convolution that sees one patch at a time, and GPUs have slow kernels for it."""

    def forward(layer: torch.nn.Conv3d, patches: torch.Tensor) -> torch.Tensor:
        assert patches.shape[2:] == layer.kernel_size
        embedded = torch.nn.functional.linear(patches.flatten(1), layer.weight.flatten(1), layer.bias)
        return embedded[..., None, None, None]

    return {layer: partial(forward, layer) for layer in modules if isinstance(layer, torch.nn.Conv3d)}


def _packed(modules: list[torch.nn.Module]) -> dict[torch.nn.Module, Forward]:
    """On a CPU in bf16, oneDNN otherwise lays each weight out anew for every matmul."""
    layers = [layer for layer in modules if type(layer) is torch.nn.Linear and matmul_attention.suits(layer.weight)]
    if not compat.onednn_can_pack() or sum(layer.weight.numel() for layer in layers) > _MOST_PACKED:
        return {}
    forwards: dict[torch.nn.Module, Forward] = {}
    with_gelu = set()
    # PyTorch's own tanh GELU takes a sixth of a SigLIP tower's time.
    for linear, activation in filter(None, map(compat.linear_and_tanh_gelu, modules)):
        if linear in layers:
            with_gelu.add(linear)
            forwards[activation] = lambda states: states
    for layer in layers:
        forwards[layer] = compat.packed_linear(layer, layer in with_gelu)
    return forwards
