"""Cheaper forms of a model's linear layers, for as long as no weight changes and no gradient is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from vcog_train.model.kernels import matmul_attention

_MOST_PACKED = 2**31  # weights; packing keeps a second copy of each

Forward = Callable[[torch.Tensor], torch.Tensor]


@contextmanager
def for_inference(*roots: torch.nn.Module) -> Iterator[None]:
    modules = [module for root in roots for module in root.modules() if "forward" not in vars(module)]
    forwards = _lora(modules) | patch_embeddings(modules) | _packed(modules)
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in forwards:
            del module.forward


def _lora(modules: list[Any]) -> dict[Any, Forward]:
    """LoRA's products in the model's own precision, as in training. PEFT would copy every input to fp32."""

    def forward(base: Any, down: torch.Tensor, up: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        output = base(states)
        output.view(-1, output.shape[-1]).addmm_(states.flatten(0, -2) @ down, up)
        return output

    forwards: dict[Any, Forward] = {}
    for layer in modules:
        plain = hasattr(layer, "lora_A") and type(layer.base_layer) is torch.nn.Linear and not layer.lora_variant
        if plain and layer.lora_B["default"].bias is None and not (layer.disable_adapters or layer.merged):
            dtype = layer.base_layer.weight.dtype
            down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight * layer.scaling["default"]
            forwards[layer] = partial(forward, layer.base_layer, down.T.to(dtype), up.T.to(dtype))
    return forwards


def patch_embeddings(modules: list[Any]) -> dict[Any, Forward]:
    """Qwen's patch embedding is a 3-D convolution that sees one patch at a time, and GPUs have slow kernels for it."""

    def forward(layer: Any, patches: torch.Tensor) -> torch.Tensor:
        assert patches.shape[2:] == layer.kernel_size
        return torch.nn.functional.linear(patches.flatten(1), layer.weight.flatten(1), layer.bias)[
            ..., None, None, None
        ]

    return {layer: partial(forward, layer) for layer in modules if isinstance(layer, torch.nn.Conv3d)}


def _packed(modules: list[Any]) -> dict[Any, Forward]:
    """On a CPU in bf16, oneDNN otherwise lays each weight out anew for every product."""
    layers = [layer for layer in modules if type(layer) is torch.nn.Linear and matmul_attention.suits(layer.weight)]
    if sum(layer.weight.numel() for layer in layers) > _MOST_PACKED:
        return {}
    forwards: dict[Any, Forward] = {}
    with_gelu = set()
    for mlp in modules:  # PyTorch's own tanh GELU takes a sixth of a SigLIP tower's time
        if type(getattr(mlp, "activation_fn", None)).__name__ == "GELUTanh" and getattr(mlp, "fc1", None) in layers:
            with_gelu.add(mlp.fc1)
            forwards[mlp.activation_fn] = lambda states: states
    for layer in layers:
        weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach())
        after: tuple[Any, ...] = ("gelu", [], "tanh") if layer in with_gelu else ("none", [], "")
        forwards[layer] = partial(_packed_linear, weight, layer.bias, after)
    return forwards


def _packed_linear(weight: torch.Tensor, bias: Any, after: tuple[Any, ...], states: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, *after)
