"""Several samples in one row of tokens, with no padding, and with a prefix that they share held once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from vcog_train.model.families import Family
from vcog_train.model.kernels.attention import KVCache, PackAttention, attention_arguments
from vcog_train.model.tokens import ImageSpan, Tokens
from vcog_train.puzzles.images import Picture


@dataclass(frozen=True)
class Pack:
    ids: torch.Tensor  # [tokens]
    positions: torch.Tensor  # [axes, tokens]
    rows: torch.Tensor  # [samples, longest]: each sample's tokens in the pack, padded with 0
    back: torch.Tensor  # [tokens]: a place of each token in the flattened rows
    pictures: tuple[Picture, ...]  # whose features fill the image tokens, in order
    predictors: torch.Tensor  # [targets]: the tokens whose next token is a target
    targets: torch.Tensor  # [targets]
    ends: torch.Tensor  # [samples]: each sample's last token
    lengths: tuple[int, ...]  # [samples]

    def inputs(self, family: Family, device: torch.device, kv_cache: KVCache | None = None) -> dict[str, object]:
        """The model's arguments, but for the images and the choice of logits."""
        ids, positions, rows, back = (
            tensor.to(device, non_blocking=True) for tensor in (self.ids, self.positions, self.rows, self.back)
        )
        return {
            "input_ids": ids[None],
            "position_ids": family.position_ids(positions[:, None]),
            **attention_arguments(PackAttention(rows, back, self.lengths, kv_cache), device),
        }


def pack(samples: Sequence[Tokens], family: Family) -> Pack:
    """Under causal attention, equal prefixes have equal states: the system prompt, and often the matrix too."""
    longest = max(len(sample.ids) for sample in samples)
    rows = np.zeros((len(samples), longest), np.int64)
    contents = np.full((len(samples), longest + 1), -1, np.int64)
    image_numbers: dict[str, int] = {}
    ids, positions, back, predictors, ends = [], [], [], [], []
    pictures: list[Picture] = []
    count = 0
    for number, sample in enumerate(samples):
        length = len(sample.ids)
        content = contents[number]
        content[:length] = sample.ids
        for image in sample.images:  # image tokens are equal only if their pixels are
            content[_span(image)] = -2 - image_numbers.setdefault(image.picture.digest, len(image_numbers))
        shared = 0
        if number:
            common = ((contents[:number] != content) | (content == -1)).argmax(axis=1)
            shared = int(common.max())
            rows[number, :shared] = rows[common.argmax(), :shared]
        rows[number, shared:length] = np.arange(count, count + length - shared)
        count += length - shared
        ids += sample.ids[shared:]
        positions.append(family.positions(length, [(image.start, image.grid) for image in sample.images])[:, shared:])
        back.append(np.arange(number * longest + shared, number * longest + length))
        pictures += [image.picture for image in sample.images if image.start >= shared]
        predictors.append(rows[number, sample.prompt_length - 1 : length - 1])
        ends.append(rows[number, length - 1])
    return Pack(
        torch.tensor(ids),
        torch.cat(positions, dim=1),
        torch.from_numpy(rows),
        torch.from_numpy(np.concatenate(back)),
        tuple(pictures),
        torch.from_numpy(np.concatenate(predictors)),
        torch.tensor([token for sample in samples for token in sample.target], dtype=torch.long),
        torch.tensor(ends),
        tuple(len(sample.ids) for sample in samples),
    )


def _span(image: ImageSpan) -> slice:
    return slice(image.start, image.start + image.length)
