"""Greedy decoding in batches. No generation config is read, so a model's shipped sampling settings have no effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Generic, Protocol, TypeVar

import torch
from transformers import PreTrainedModel

from vcog_train.chat import Reply, has_ended
from vcog_train.errors import UserError
from vcog_train.model.decoding.noise import Noise
from vcog_train.model.kernels.attention import KVCache, attention_arguments
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.packs import Pack, pack
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.puzzles.images import Picture

KV_GROWTH = 32  # tokens by which the KV cache grows at a time


class Features(Protocol):
    def read(self, pictures: Sequence[Picture]) -> torch.Tensor: ...


Source = TypeVar("Source", bound=Features)


@dataclass(frozen=True)
class Decoder(Generic[Source]):
    model: PreTrainedModel
    tokenizer: Tokenizer
    features: Source
    pack_tokens: int

    @torch.inference_mode()
    def generate(
        self, prompts: Sequence[Tokens], max_new_tokens: int, noise: Noise | None = None
    ) -> Iterator[tuple[int, Reply]]:
        """Yields each prompt's index and reply as it ends: at the end of the turn, or after its answer tag.

        A reply begins with any thought tag that the chat template wrote, so that it can be read without its prompt.
        With `noise`, the replies are sampled.
        """
        with for_inference(self.model.get_decoder(), self.model.lm_head):
            yield from self._generate(prompts, max_new_tokens, noise)

    def _generate(
        self, prompts: Sequence[Tokens], max_new_tokens: int, noise: Noise | None
    ) -> Iterator[tuple[int, Reply]]:
        prefill = self._prefill_shared if noise else self.prefill
        kv_cache, positions, logits = prefill(prompts, min(KV_GROWTH, max_new_tokens))
        stops = self.stops
        replies: list[list[int]] = [[] for _ in prompts]
        rows: list[int | None] = list(range(len(prompts)))  # None: it has ended, but its row is still computed
        for step in range(1, max_new_tokens + 1):
            tokens = greedy_tokens(noise.added_to(logits, rows, self.tokenizer.image_id) if noise else logits)
            for row, (index, token) in enumerate(zip(rows, tokens.tolist(), strict=True)):
                if index is None:
                    continue
                if token not in stops:
                    replies[index].append(token)
                opening = prompts[index].opening
                ended = token in stops or self._has_answered(opening, replies[index])
                if ended or step == max_new_tokens:
                    rows[row] = None
                    text = opening + self.tokenizer.decode(replies[index])
                    yield index, Reply(text.strip(), truncated=not ended)
            active = [row for row, index in enumerate(rows) if index is not None]
            if not active:
                return
            if len(active) <= 0.8 * len(rows):  # dropping rows copies the KV cache, so do it seldom
                chosen = torch.tensor(active, device=tokens.device)
                kv_cache.select(chosen)
                rows, tokens, positions = [rows[row] for row in active], tokens[chosen], positions[:, chosen]
            positions = positions + 1
            logits = self.step(kv_cache, tokens, positions)

    def prefill(self, prompts: Sequence[Tokens], growth: int) -> tuple[KVCache, torch.Tensor, torch.Tensor]:
        """The KV cache, the last positions [axes, rows] and the first logits [rows, vocabulary]."""
        lengths = [len(prompt.ids) for prompt in prompts]
        kv_cache = KVCache(torch.tensor(lengths, device=self.model.device), max(lengths), growth)
        logits, positions = [], []
        for packed in self._packs(prompts):
            logits.append(self._forward(packed, packed.ends, kv_cache))
            positions.append(packed.positions[:, packed.ends])
            kv_cache.first += len(packed.ends)
        return kv_cache, torch.cat(positions, dim=1).to(self.model.device), torch.cat(logits)

    def _prefill_shared(self, prompts: Sequence[Tokens], growth: int) -> tuple[KVCache, torch.Tensor, torch.Tensor]:
        """As `prefill`, but a prompt that has several replies is read once."""
        keys = [(*prompt.ids, *(image.picture.digest for image in prompt.images)) for prompt in prompts]
        distinct = dict(zip(keys, prompts, strict=True))
        kv_cache, positions, logits = self.prefill(list(distinct.values()), growth)
        places = {key: place for place, key in enumerate(distinct)}
        rows = torch.tensor([places[key] for key in keys], device=logits.device)
        kv_cache.select(rows)
        return kv_cache, positions[:, rows], logits[rows]

    def step(self, kv_cache: KVCache, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        kv_cache.advance()
        return self.model(
            input_ids=tokens[:, None],
            position_ids=self.tokenizer.family.position_ids(positions[:, :, None]),
            **attention_arguments(kv_cache, tokens.device),
        ).logits[:, 0]

    @torch.inference_mode()
    def likelihoods(self, rivals: Sequence[Tokens]) -> list[float]:
        """For rival replies to one prompt, the log-probability of the tokens in which they differ."""
        # The letter may merge with the `>` before it, so the tokens are compared rather than assumed.
        start = _shared_length([rival.ids for rival in rivals])
        tail = _shared_length([rival.ids[:start:-1] for rival in rivals])
        parts = [rival.ids[start : len(rival.ids) - tail] for rival in rivals]
        contexts = sorted({tuple(part[:-1]) for part in parts})  # nearly always one, and empty
        shared = rivals[0].ids[:start]
        packed = pack([Tokens([*shared, *more], rivals[0].images, start) for more in contexts], self.tokenizer.family)
        places = packed.rows[:, start - 1 :]
        logits = self._forward(packed, places.flatten())
        greedy_tokens(logits)  # for its check
        scores = logits.float().log_softmax(-1).unflatten(0, places.shape).cpu()
        return [
            sum(scores[contexts.index(tuple(part[:-1])), place, token].item() for place, token in enumerate(part))
            for part in parts
        ]

    def _packs(self, prompts: Sequence[Tokens]) -> Iterator[Pack]:
        count = max(1, self.pack_tokens // max(len(prompt.ids) for prompt in prompts))
        return (pack(prompts[i : i + count], self.tokenizer.family) for i in range(0, len(prompts), count))

    def _forward(self, packed: Pack, places: torch.Tensor, kv_cache: KVCache | None = None) -> torch.Tensor:
        family, device = self.tokenizer.family, self.model.device
        inputs = packed.inputs(family, device, kv_cache)
        if packed.pictures:
            features = self.features.read(packed.pictures).to(device)
            inputs["mm_encoder_outputs"] = {"image": family.encoder_output(features)}
        return self.model(**inputs, logits_to_keep=places.to(device)).logits[0]

    @property
    def stops(self) -> set[int]:
        return {self.tokenizer.end_of_turn_id, self.tokenizer.processor.tokenizer.eos_token_id}

    def _has_answered(self, opening: str, reply: list[int]) -> bool:
        return ">" in self.tokenizer.decode(reply[-1:]) and has_ended(opening + self.tokenizer.decode(reply))


def greedy_tokens(logits: torch.Tensor) -> torch.Tensor:
    best, tokens = logits.max(dim=-1)  # NaN wins a `max`
    if not best.isfinite().all():
        raise UserError("the model's logits are not finite: its weights are damaged, or try eval.precision=fp32")
    return tokens


def _shared_length(rows: Sequence[list[int]]) -> int:
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*rows, strict=False))))
