"""A model on this machine as a responder. The base is loaded once, when first needed, for any number of adapters."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vcog_train.chat import Chat, Reply, write_answer
from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.model.adapters import adapter_digest, load_adapter, read_adapter
from vcog_train.model.decoding import Decoder
from vcog_train.model.features import FeatureCache
from vcog_train.model.loading import Base, choose_dtype
from vcog_train.model.memory import Costs, Memory
from vcog_train.model.ranks import Ranks, start_ranks
from vcog_train.model.runs import Located
from vcog_train.model.tokens import Tokenizer, Tokens

_MOST_ROWS = {"cpu": 96, "cuda": 512}
_PREFILL_TOKENS = {"cpu": 2048, "cuda": 16_384}


class LocalModel:
    def __init__(self, located: Located, image_size: int | None, settings: Eval) -> None:
        self.ranks, self.settings, self.image_size = start_ranks(), settings, image_size
        self.base = Base.open(located.base, image_size, located.revision)
        self.dtype = choose_dtype(settings.precision, self.ranks.device)
        self.tokenizer = Tokenizer(self.base.processor, self.base.family)
        self.parameters = sum(parameter.numel() for parameter in self.base.outline.parameters())
        # An adapter that was trained on a quantised base is scored on one.
        self.quantized = bool(
            located.adapter and located.record and located.record["recipe"]["train"]["quantize"] != "none"
        )
        self._weight_bytes = self.parameters * (0.9 if self.quantized else self.dtype.itemsize)
        self._memory = Memory.of(self.ranks.device, self.ranks.on_this_machine)
        self._memory.require(self._weight_bytes, f"Running {self.base.name}", "Use a larger machine or a smaller model")
        trained_from = located.record["base"] if located.run and located.record else {}
        if trained_from.get("name") == located.base and trained_from["fingerprint"] != self.base.fingerprint:
            raise UserError(f"{self.base.name} has changed since {located.run} was trained from it")
        self._decoder: Decoder | None = None
        self._scratch = tempfile.TemporaryDirectory()
        self.use(located.adapter)

    def use(self, adapter: Path | None) -> None:
        if self._decoder and self._adapter:
            self._decoder.model.unload()
        self._adapter, self._decoder = adapter, None
        self.identity: dict[str, Any] = {
            "base": self.base.fingerprint,
            "adapter": adapter and adapter_digest(adapter),
            "processor": self.base.processor_digest,
            "dtype": str(self.dtype).removeprefix("torch."),
            "quantized": self.quantized,
        }
        self.largest_batch = 0

    def replies(self, chats: Sequence[Chat], max_new_tokens: int) -> Iterator[tuple[int, Reply]]:
        prompts = [self.tokenizer.prompt(chat) for chat in chats]
        decoder = self._ready(prompts)
        # Longest first, so that a batch that does not fit fails at once; equal matrices together, to be read once.
        waiting = sorted(range(len(chats)), key=lambda i: (-len(prompts[i].ids), [p.digest for p in chats[i].pictures]))
        while waiting:
            most = self._rows(len(prompts[waiting[0]].ids) + max_new_tokens)
            count = -(-len(waiting) // -(-len(waiting) // most))  # equal batches, with no small one left over
            batch, waiting = waiting[:count], waiting[count:]
            self.largest_batch = max(self.largest_batch, count)
            for row, reply in decoder.generate([prompts[index] for index in batch], max_new_tokens):
                yield batch[row], reply

    def likeliest(self, chats: Sequence[Chat], letters: Sequence[str]) -> Iterator[tuple[int, str]]:
        """For each chat, which of its letters the model would most likely put in an answer tag."""
        decoder = self._ready([self.tokenizer.prompt(chat) for chat in chats])
        for index, (chat, choices) in enumerate(zip(chats, letters, strict=True)):
            rivals = [self.tokenizer.with_reply(chat, write_answer(letter)) for letter in choices]
            scores = decoder.likelihoods(rivals)
            yield index, choices[scores.index(max(scores))]

    @cached_property
    def _model(self) -> Any:
        return self.base.load(self.dtype, self.ranks.device, self.quantized).eval()

    @cached_property
    def _shared_features(self) -> FeatureCache:
        return FeatureCache(self._model, self.base.processor, self.base.family)

    def _ready(self, prompts: Sequence[Tokens]) -> Decoder:
        family = self.base.family
        if self._decoder is None:
            sees_anew = self._adapter and any(family.language not in key for key in read_adapter(self._adapter))
            features = None if sees_anew else self._shared_features
            model = load_adapter(self._model, self._adapter) if self._adapter else self._model
            if features is None:  # a tuned tower's features are of no use to any other job
                scratch = Path(tempfile.mkdtemp(dir=self._scratch.name))
                features = FeatureCache(self._model, self.base.processor, family, scratch)
            self._decoder = Decoder(model, self.tokenizer, features, _PREFILL_TOKENS[self.ranks.device.type])
        # Each rank has its own samples, so it fills the cache as if it were alone.
        alone = replace(Ranks(), device=self.ranks.device)
        self._decoder.features.fill((image for prompt in prompts for image in prompt.images), alone)
        return self._decoder

    def _rows(self, tokens: int) -> int:
        costs = Costs(self.base.config.get_text_config(), self.dtype.itemsize)
        fitting = 0.6 * self._memory.spare(self._weight_bytes) // (tokens * costs.decoding)
        return self.settings.batch_size or int(max(1, min(fitting, _MOST_ROWS[self.ranks.device.type])))
