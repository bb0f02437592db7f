"""Attention as plain matmuls, for CPUs.

PyTorch's fused CPU attention does not use a CPU's bf16 instructions and its matmuls do, so in bf16 these are
between two and three times as fast.
"""

from collections.abc import Sequence
from functools import cache

import torch
from torch.nn.functional import pad

from vcog_train import compat

_BLOCK = 128  # queries at a time: the scores stay in the CPU's cache, and keys after the block are never multiplied
_LONGEST = 2048  # backward keeps the scores, which grow with the square of the length


def suits(tensor: torch.Tensor) -> bool:
    too_long = tensor.requires_grad and tensor.ndim == 4 and tensor.shape[2] > _LONGEST
    is_cpu_bf16 = tensor.device.type == "cpu" and tensor.dtype == torch.bfloat16
    return is_cpu_bf16 and not too_long and compat.onednn_has_bf16()


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, lengths: Sequence[int] | None
) -> torch.Tensor:
    """[rows, heads, length, width] -> [rows, length, heads, width]

    With each row's length it is causal, and results beyond a row's end are arbitrary. Longest first is fastest.
    """
    rows, heads, length, width = query.shape
    key_heads = key.shape[1]
    group = heads // key_heads
    # The query heads that share a key head become further queries of that head: [rows * key heads, length * group]
    query = (query * scale).unflatten(1, (key_heads, group)).transpose(2, 3).reshape(-1, length * group, width)
    key, value = key.contiguous().flatten(0, 1), value.contiguous().flatten(0, 1)
    outputs = []
    for start, block in zip(range(0, length, _BLOCK), query.split(_BLOCK * group, dim=1), strict=True):
        end = min(start + _BLOCK, length) if lengths else length
        active = key_heads * (max(row for row, own in enumerate(lengths, 1) if own > start) if lengths else rows)
        scores = block[:active] @ key[:active, :end].contiguous().transpose(1, 2)
        if lengths:  # adding a constant leaves the gradient as it is, so autograd need not see it
            scores.detach()[:, :, start:] += _future(group, scores.dtype)[: block.shape[1], : end - start]
        output = scores.softmax(dim=-1) @ value[:active, :end]
        outputs.append(output if active == len(block) else pad(output, (0, 0, 0, 0, 0, len(block) - active)))
    output = torch.cat(outputs, dim=1).view(rows, key_heads, length, group, width)
    return output.transpose(1, 2).reshape(rows, length, heads, width)


@cache
def _future(group: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.full((_BLOCK, _BLOCK), -torch.inf, dtype=dtype).triu(1).repeat_interleave(group, dim=0)
