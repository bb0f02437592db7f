"""Attention for packs and for decoding. It plugs into the model's own `forward`, so no model code is forked.

The model is called with `attend=`, an object that knows which tokens belong together. Without it, the model
behaves as under plain `sdpa`.
"""

from dataclasses import dataclass, field
from typing import cast

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from vcog_train.model.kernels import matmul_attention

IMPLEMENTATIONS = {"text_config": "vcog", "vision_config": "vcog_vision"}


@dataclass(frozen=True)
class PackAttention:
    """Lays a pack's tokens out as one row per sample, attends causally, and puts the results back.

    Rows are padded on the right, where causal attention never looks, so no mask is needed. A token that several
    samples share appears in each of their rows, and autograd sums its gradients.
    """

    rows: torch.Tensor  # [samples, longest]: each place's token in the pack
    back: torch.Tensor  # [tokens]: a place of each token in the flattened rows
    lengths: tuple[int, ...]  # [samples]
    kv_cache: "KVCache | None" = None

    def __call__(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        # With fp32 weights under autocast, the rotation leaves queries and keys in fp32.
        query, key, value = (self._by_sample(states.to(value.dtype)) for states in (query, key, value))
        if self.kv_cache:
            self.kv_cache.store(layer, key, value)
        if matmul_attention.suits(query):
            output = matmul_attention.attend(query, key, value, scale, self.lengths)
        else:
            output = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=True)
            output = output.transpose(1, 2)
        return output.flatten(0, 1).index_select(0, self.back)[None]  # [1, tokens, heads, width]

    def _by_sample(self, states: torch.Tensor) -> torch.Tensor:
        """[1, heads, tokens, width] -> [samples, heads, longest, width]"""
        tokens = states.squeeze(0).transpose(0, 1)
        return tokens.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape).transpose(1, 2)


@dataclass
class KVCache:
    """Each row is filled from the left, so a new token's keys and values go at its row's own length."""

    lengths: torch.Tensor  # [rows]
    longest: int
    growth: int  # places to add whenever the rows are full
    first: int = 0  # the row at which `store` writes
    layers: dict[int, torch.Tensor] = field(default_factory=dict)  # [2, rows, heads, places, width]
    _mask: torch.Tensor = field(init=False)  # [rows, 1, 1, places], set by `advance`

    def store(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> None:
        count, heads, length, width = key.shape
        if layer not in self.layers:
            self.layers[layer] = key.new_zeros(2, len(self.lengths), heads, self.longest + self.growth, width)
        rows = slice(self.first, self.first + count)
        self.layers[layer][0, rows, :, :length] = key
        self.layers[layer][1, rows, :, :length] = value

    def advance(self) -> None:
        """Make space for one more token in each row."""
        self.lengths = self.lengths + 1
        self.longest += 1
        states = self.layers[0]
        if self.longest > states.shape[3]:
            for layer in self.layers:
                self.layers[layer] = torch.nn.functional.pad(self.layers[layer], (0, 0, 0, self.growth))
        # Unused places are masked and not sliced off, since a CPU would copy the slice for every matmul.
        unused = torch.arange(self.layers[0].shape[3], device=states.device) >= self.lengths[:, None]
        self._mask = states.new_zeros(unused.shape).masked_fill(unused, -torch.inf)[:, None, None]

    def select(self, rows: torch.Tensor) -> None:
        self.lengths = self.lengths[rows]
        for layer in self.layers:
            self.layers[layer] = self.layers[layer].index_select(1, rows)

    def __call__(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        keys, values = self.layers[layer]
        count, heads, _, width = key.shape
        rows, places = torch.arange(count, device=key.device), self.lengths - 1
        keys[rows, :, places] = key[:, :, 0]
        values[rows, :, places] = value[:, :, 0]
        # The query heads that share a key head go in as that head's several queries, so that it is read once.
        query, mask = query.reshape(count, heads, -1, width), self._mask
        if matmul_attention.suits(query):
            output = ((query * scale) @ keys.transpose(2, 3)).add_(mask).softmax(dim=-1) @ values
        else:
            output = scaled_dot_product_attention(query, keys, values, attn_mask=mask, scale=scale)
        return output.reshape(count, 1, -1, width)


def attention_arguments(attend: PackAttention | KVCache, device: torch.device) -> dict[str, object]:
    # A mask with four axes is passed through untouched, which stops the model from building a dense one.
    return {"attend": attend, "attention_mask": torch.empty(1, 1, 0, 0, device=device), "use_cache": False}


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    attend: PackAttention | KVCache | None = None,
    *,
    scaling: float,
    **kwargs: object,
) -> tuple[torch.Tensor, None]:
    if attend is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, scaling=scaling, **kwargs)
    return attend(cast(int, module.layer_idx), query, key, value, scaling), None


def _vision_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    scaling: float,
    **kwargs: object,
) -> tuple[torch.Tensor, None]:
    if attention_mask is None and matmul_attention.suits(query):
        return matmul_attention.attend(query, key, value, scaling, None), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, scaling=scaling, **kwargs)


for _name, _function in zip(IMPLEMENTATIONS.values(), (_attention, _vision_attention), strict=True):
    AttentionInterface.register(_name, _function)
    AttentionMaskInterface.register(_name, sdpa_mask)
