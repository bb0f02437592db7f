"""Samples a group of replies to each prompt. A prompt is prefilled once, and replies share a row until they differ."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from vcog_train.errors import UserError
from vcog_train.model.decoding.greedy import KV_GROWTH, Decoder
from vcog_train.model.kernels.attention import KVCache
from vcog_train.model.tokens import Tokens

Branch = tuple[int, int]  # a row, and the token that it goes on with


class BranchingKVCache(KVCache):
    """Rows that split and end. They are the first rows of a larger tensor, so only those that move are copied."""

    def __init__(self, prompts: KVCache, most_rows: int) -> None:
        super().__init__(prompts.lengths, prompts.longest, KV_GROWTH, layers=prompts.layers)
        self._most_rows = most_rows
        self._buffers: dict[int, torch.Tensor] = {}
        self._grow()

    def _grow(self) -> None:
        for layer, states in self.layers.items():
            _, rows, heads, places, width = states.shape
            buffer = self._buffers[layer] = states.new_empty(2, self._most_rows, heads, places + self.growth, width)
            buffer[:, :rows, :, :places], buffer[:, :rows, :, places:] = states, 0
            self.layers[layer] = buffer[:, :rows]

    def advance(self) -> None:
        if self.longest == self.layers[0].shape[3]:
            self._grow()
        super().advance()

    def select(self, rows: torch.Tensor) -> None:
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
        sources, self.lengths = rows[moved], self.lengths[rows]
        for layer, buffer in self._buffers.items():
            buffer.index_copy_(1, moved, buffer.index_select(1, sources))
            self.layers[layer] = buffer[:, : len(rows)]


@torch.inference_mode()
def sample(
    decoder: Decoder, prompts: Sequence[Tokens], draws: torch.Tensor, temperature: float
) -> list[list[list[int]]]:
    """For each prompt, its replies' tokens. A reply ends with a stop token, unless it was cut off.

    `draws` [prompts, replies, most tokens] holds all the randomness, as numbers from 0 to 1. So a reply does not
    depend on the others that are decoded with it. Temperature 0 is greedy.
    """
    count, size, most = draws.shape
    prefilled, positions, logits = decoder.prefill(prompts, 0)
    kv_cache, stops, device = BranchingKVCache(prefilled, count * size), decoder.stops, logits.device
    draws, groups = draws.to(device), torch.arange(count, device=device)
    replies: list[list[list[int]]] = [[[] for _ in range(size)] for _ in prompts]
    rows = [list(enumerate(group)) for group in replies]  # the replies in each row
    for step in range(most):
        # Fed back in, the image token would stand for an image that is not there.
        logits[:, decoder.tokenizer.image_id] = -torch.inf
        drawn = _draw(logits, draws[groups, :, step], temperature).tolist()
        branches = defaultdict(list)
        for row, members in enumerate(rows):
            for number, reply in members:
                reply.append(token := drawn[row][number])
                if token not in stops:
                    branches[row, token].append((number, reply))
        if not branches or step == most - 1:
            break
        placed = _placed(list(branches))
        parents, tokens = torch.tensor(placed, device=device).unbind(1)
        if [row for row, _ in placed] != list(range(len(rows))):
            kv_cache.select(parents)
            groups, positions = groups[parents], positions[:, parents]
        rows, positions = [branches[branch] for branch in placed], positions + 1
        logits = decoder.step(kv_cache, tokens, positions)
    return replies


def _draw(logits: torch.Tensor, draws: torch.Tensor, temperature: float) -> torch.Tensor:
    """[rows, vocabulary] and [rows, replies] -> [rows, replies], by inverting the cumulative distribution."""
    cumulative = (logits.float() / (temperature or 1)).softmax(dim=-1).cumsum_(dim=-1)
    total = cumulative[:, -1:]
    if not total.isfinite().all():
        raise UserError("the model's logits are not finite: lower train.learning_rate or try train.precision=fp32")
    if not temperature:
        return logits.argmax(dim=-1, keepdim=True).expand_as(draws)
    return torch.searchsorted(cumulative, (1 - draws) * total)  # never 0, which would pick an impossible first token


def _placed(branches: list[Branch]) -> list[Branch]:
    """In an order that leaves as many as possible in the row that they come from."""
    staying = {branch[0]: branch for branch in branches if branch[0] < len(branches)}
    others = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(others) for row in range(len(branches))]
