"""A model on this machine as a responder. The base is loaded once, when first needed, for any number of adapters."""

import logging
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from transformers import PreTrainedModel, ProcessorMixin

from vcog_train.chat import Chat, Message, Reply, text_message, write_answer
from vcog_train.config import REPLY_TOKENS, Eval, Recipe
from vcog_train.distributed import Ranks, start_ranks
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.chat_responder import ChatResponder
from vcog_train.evaluation.responders.interface import Details, Identity, Reuse
from vcog_train.model.adapters import adapter_digest, changes_base, load_adapter, read_adapter
from vcog_train.model.decoding.generate import GenerateDecoder, require_within_context
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.decoding.noise import Noise
from vcog_train.model.extra_weights import extra_places
from vcog_train.model.families import FAMILIES
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.loading import PretrainedVLM, choose_dtype
from vcog_train.model.memory import FOUR_BIT_BYTES, Costs, Memory
from vcog_train.model.provenance import require_same_base
from vcog_train.model.tokens import Tokenizer, Tokens, control_tokens
from vcog_train.runs.layout import is_full_model
from vcog_train.runs.resolving import ResolvedModel, lost_record_message

log = logging.getLogger(__name__)

THINKING_TOKENS = 8192  # for a model that thinks at length of its own accord
_MOST_ROWS = {"cpu": 96, "cuda": 512}
_GENERATE_ROWS = {"cpu": 4, "cuda": 8}  # transformers' `generate` reads a whole batch's prompts at once
_PREFILL_TOKENS = {"cpu": 2048, "cuda": 16_384}


class LocalModel:
    reuse = Reuse.UNTIL_CODE_CHANGES

    def __init__(self, resolved: ResolvedModel, image_size: int | None, settings: Eval) -> None:
        if resolved.lost_record:
            _require_stated(resolved, image_size, settings)
        self.ranks, self.settings = start_ranks(), settings
        self.base = PretrainedVLM.open(resolved.base, image_size, resolved.revision)
        self.dtype = choose_dtype(settings.precision, self.ranks.device)
        self._uses_generate = self.base.config.model_type not in FAMILIES
        self.parameters = sum(parameter.numel() for parameter in self.base.meta_model.parameters())
        # An adapter that was trained on a quantised base is scored on one.
        self.quantized = bool(resolved.adapter and resolved.record and resolved.record.recipe.train.quantize != "none")
        self._weight_bytes = self.parameters * (FOUR_BIT_BYTES if self.quantized else self.dtype.itemsize)
        self._memory = Memory.of(self.ranks.device, self.ranks.on_this_machine)
        self._memory.require(self._weight_bytes, f"Running {self.base.name}", "Use a larger machine or a smaller model")
        if resolved.adapter and resolved.record:
            require_same_base(resolved.record.base, self.base)
        self._is_fully_finetuned = bool(resolved.run and not resolved.adapter)
        self._resolved = resolved
        self._decoder: Decoder | GenerateDecoder | None = None
        self._adapter: Path | None = None
        self._changes_base = False
        self._scratch = tempfile.TemporaryDirectory()
        self.use(resolved.adapter)

    def use(self, adapter: Path | None) -> None:
        """Also takes a checkpoint of a model that is fully fine-tuned."""
        is_stale = self._changes_base
        if adapter and is_full_model(adapter):
            self.base, adapter, is_stale = replace(self.base, name=str(adapter), folder=adapter), None, True
        if is_stale:
            for name in ("_model", "_shared_features"):
                vars(self).pop(name, None)
        elif self._decoder and self._adapter:
            self._decoder.model.unload()
        self._adapter, self._decoder = adapter, None
        self.identity: Identity = {
            "base": self.base.fingerprint,
            "adapter": adapter_digest(adapter) if adapter else None,
            "processor": self.base.processor_digest,
            "dtype": str(self.dtype).removeprefix("torch."),
            "quantized": self.quantized,
        }
        self._changes_base = bool(adapter and changes_base(adapter))
        if adapter:
            extra_places(self.base.meta_model, adapter)  # refuses a misfit before the base is loaded
        self.largest_batch = 0

    @cached_property
    def max_new_tokens(self) -> int:
        if self.settings.max_new_tokens:
            return self.settings.max_new_tokens
        # A model that was tuned here has learned short replies, whatever its base did.
        thinks = not self._resolved.record and _is_thinking_model(self.base.name, self.base.processor)
        return THINKING_TOKENS if thinks else REPLY_TOKENS

    def details(self) -> Details:
        return Details(parameters=self.parameters, batch_size=self.largest_batch, resolved=self._resolved)

    def complete(
        self, chats: Sequence[Chat], known_to_fit: bool, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        return self.replies(chats, self.max_new_tokens, seeds)

    def replies(
        self, chats: Sequence[Chat], max_new_tokens: int, seeds: Sequence[int] | None = None
    ) -> Iterator[tuple[int, Reply]]:
        """Greedy, or with `seeds` sampled at `eval.temperature`."""
        chats = [self._defused(chat) for chat in chats]
        return (self._generate_replies if self._uses_generate else self._packed_replies)(chats, max_new_tokens, seeds)

    def _noise(self, seeds: Sequence[int]) -> Noise:
        return Noise(self.settings.temperature, seeds, self.ranks.device)

    def _generate_replies(
        self, chats: Sequence[Chat], max_new_tokens: int, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        rows = self.settings.batch_size or _GENERATE_ROWS[self.ranks.device.type]
        self.largest_batch = max(self.largest_batch, min(rows, len(chats)))
        for start in range(0, len(chats), rows):
            noise = self._noise(seeds[start : start + rows]) if seeds else None
            for row, reply in self._generate_decoder().generate(chats[start : start + rows], max_new_tokens, noise):
                yield start + row, reply

    def _packed_replies(
        self, chats: Sequence[Chat], max_new_tokens: int, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        prompts = [self.tokenizer.prompt(chat) for chat in chats]
        decoder = self._packed_decoder(prompts)
        # Longest first, so that a batch that does not fit fails at once; equal matrices together, to be read once.
        waiting = sorted(range(len(chats)), key=lambda i: (-len(prompts[i].ids), [p.digest for p in chats[i].pictures]))
        while waiting:
            most = self._rows(len(prompts[waiting[0]].ids) + max_new_tokens)
            count = math.ceil(
                len(waiting) / math.ceil(len(waiting) / most)
            )  # equal batches, with no small one left over
            batch, waiting = waiting[:count], waiting[count:]
            self.largest_batch = max(self.largest_batch, count)
            noise = self._noise([seeds[index] for index in batch]) if seeds else None
            for row, reply in decoder.generate([prompts[index] for index in batch], max_new_tokens, noise):
                yield batch[row], reply

    def likeliest(self, chats: Sequence[Chat], letters: Sequence[str]) -> Iterator[tuple[int, str]]:
        """For each chat, which of its letters the model would most likely put in an answer tag."""
        chats = [self._defused(chat) for chat in chats]
        decoder = (
            self._generate_decoder()
            if self._uses_generate
            else self._packed_decoder([self.tokenizer.prompt(chat) for chat in chats])
        )
        for index, (chat, choices) in enumerate(zip(chats, letters, strict=True)):
            rivals = [write_answer(letter) for letter in choices]
            if isinstance(decoder, GenerateDecoder):
                scores = decoder.likelihoods(chat, rivals)
            else:
                scores = decoder.likelihoods([self.tokenizer.with_reply(chat, rival) for rival in rivals])
            yield index, choices[scores.index(max(scores))]

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.base.processor, self.base.family)

    @cached_property
    def _control_token(self) -> re.Pattern[str]:
        return control_tokens(self.base.processor)

    def _defused(self, chat: Chat) -> Chat:
        """A description or an earlier round's reply can spell a control token, which must not act as one."""

        def plain(part: Message) -> Message:
            return part | {"text": self._control_token.sub(" ", part["text"])} if part["type"] == "text" else part

        return Chat([turn | {"content": [*map(plain, turn["content"])]} for turn in chat.messages], chat.pictures)

    def _generate_decoder(self) -> GenerateDecoder:
        if not isinstance(self._decoder, GenerateDecoder):
            model = load_adapter(self._model, self._adapter) if self._adapter else self._model
            self._decoder = GenerateDecoder(model, self.base.processor)
        return self._decoder

    @cached_property
    def _model(self) -> PreTrainedModel:
        return self.base.load(self.dtype, self.ranks.device, self.quantized).eval()

    @cached_property
    def _shared_features(self) -> FeatureCache:
        root = Path(self._scratch.name) if self._is_fully_finetuned else None
        return FeatureCache(self._model, self.base.processor, self.base.family, root)

    def _packed_decoder(self, prompts: Sequence[Tokens]) -> Decoder:
        family = self.base.family
        require_within_context(self.base.config, max(len(prompt.ids) for prompt in prompts))
        if not isinstance(self._decoder, Decoder):
            keys = read_adapter(self._adapter) if self._adapter else ()
            sees_anew = self._changes_base or any(family.language not in key for key in keys)
            features = None if sees_anew else self._shared_features
            model = load_adapter(self._model, self._adapter) if self._adapter else self._model
            if features is None:  # a tuned tower's features are of no use to any other job
                scratch = Path(tempfile.mkdtemp(dir=self._scratch.name))
                features = FeatureCache(self._model, self.base.processor, family, scratch)
            self._decoder = Decoder(model, self.tokenizer, features, _PREFILL_TOKENS[self.ranks.device.type])
        # Each rank has its own samples, so it fills the cache as if it were alone.
        self._decoder.features.fill((image for prompt in prompts for image in prompt.images), Ranks())
        return self._decoder

    def _rows(self, tokens: int) -> int:
        costs = Costs(self.base.config.get_text_config(), self.dtype.itemsize)
        fitting = 0.6 * self._memory.spare(self._weight_bytes) // (tokens * costs.kv_cache)
        return self.settings.batch_size or int(max(1, min(fitting, _MOST_ROWS[self.ranks.device.type])))


def open_local(recipe: Recipe, resolved: ResolvedModel) -> ChatResponder:
    settings = recipe.eval
    model = LocalModel(resolved, recipe.image_size or resolved.image_size, settings)
    is_plain_base = resolved.record is None and settings.inputs != "matrix_only" and settings.rounds == 1
    scores_letters = is_plain_base if settings.likelihood == "auto" else settings.likelihood
    scorer = model.likeliest if scores_letters else None
    return ChatResponder.of(model, recipe, resolved.prompt, scorer, model.ranks.device)


def _is_thinking_model(name: str, processor: ProcessorMixin) -> bool:
    """Its chat template opens a thought, or it is named for one that it opens itself, as GLM-4.1V-9B-Thinking is."""
    prompt = processor.apply_chat_template([text_message("user", "?")], tokenize=False, add_generation_prompt=True)
    return prompt.rfind("<think>") > prompt.rfind("</think>") or "thinking" in Path(name).name.lower().split("-")


def _require_stated(resolved: ResolvedModel, image_size: int | None, settings: Eval) -> None:
    """Without the record, only the user can say how the model was trained. A full model's processor has its size."""
    if settings.prompt == "auto" or (resolved.adapter and not image_size):
        size = " and image_size=N" if resolved.adapter else ""
        raise UserError(
            f"{lost_record_message(resolved.weights)}. If the run is gone, say how it was trained, with "
            f"eval.prompt=cot (or direct, if without reasoning){size}"
        )
    log.warning("With no record of %s, its base, quantisation and training puzzles are not checked.", resolved.weights)
