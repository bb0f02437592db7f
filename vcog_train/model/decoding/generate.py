"""Replies through the model's own processor and `generate`, for the model families that are not trained here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import torch
from jinja2 import TemplateError
from transformers import (
    BatchFeature,
    GenerationConfig,
    LogitsProcessorList,
    PreTrainedConfig,
    PreTrainedModel,
    ProcessorMixin,
    StoppingCriteriaList,
)

from vcog_train.chat import Chat, Message, Reply, has_ended, opened_thought, skip_thought, text_message, text_part
from vcog_train.errors import UserError, first_line
from vcog_train.model.decoding.greedy import greedy_tokens
from vcog_train.model.decoding.noise import Noise
from vcog_train.model.quiet import quiet_transformers

_PROBE = "A line for the system."


def require_within_context(config: PreTrainedConfig, tokens: int) -> None:
    """Past its context a model raises nothing, and answers badly."""
    most = getattr(config.get_text_config(), "max_position_embeddings", None)
    if most and tokens >= most:
        raise UserError(
            f"a prompt has {tokens:,} tokens, and this model reads at most {most:,}: "
            "lower eval.examples, eval.rounds or the size of the images"
        )


def _refusal(error: Exception) -> UserError:
    return UserError(f"the model's processor cannot take a puzzle's images: {first_line(error)}")


@dataclass(frozen=True)
class GenerateDecoder:
    model: PreTrainedModel
    processor: ProcessorMixin

    @torch.inference_mode()
    def generate(
        self, chats: Sequence[Chat], max_new_tokens: int, noise: Noise | None = None
    ) -> Iterator[tuple[int, Reply]]:
        """A reply begins with any thought tag that the chat template wrote, so that it can be read on its own."""
        tokenizer = self.processor.tokenizer
        openings = [self._opening(chat) for chat in chats]

        def has_answered(replies: torch.Tensor) -> torch.Tensor:
            ended = [
                ">" in tokenizer.decode(ids[-1:]) and has_ended(opening + tokenizer.decode(ids))
                for opening, ids in zip(openings, replies.tolist(), strict=True)
            ]
            return torch.tensor(ended, device=replies.device)

        def steer(step: int, logits: torch.Tensor) -> torch.Tensor:
            image_id = getattr(self.model.config, "image_token_id", None)
            return noise.added_to(logits, range(len(chats)), image_id) if noise else logits

        for row, ids in enumerate(self._run(chats, max_new_tokens, steer, has_answered)):
            # A row that has ended is padded with a stop token.
            kept = list(takewhile(lambda token: token not in self._stops, ids))
            text = (openings[row] + tokenizer.decode(kept, clean_up_tokenization_spaces=False)).strip()
            yield row, Reply(text, truncated=len(kept) == max_new_tokens and not has_ended(text))

    @torch.inference_mode()
    def likelihoods(self, chat: Chat, replies: Sequence[str]) -> list[float]:
        """The log-probability of each rival reply, up to the last token in which they differ."""
        # The letter may merge with the `>` before it, so the tokens are compared rather than assumed.
        rivals = [self._reply_ids(chat, reply) for reply in replies]
        while all(len(ids) > 1 for ids in rivals) and len({ids[-1] for ids in rivals}) == 1:
            rivals = [ids[:-1] for ids in rivals]
        contexts = {tuple(ids[:-1]) for ids in rivals}  # nearly always one
        scores = {context: self._forced(chat, context) for context in contexts}
        return [sum(scores[tuple(ids[:-1])][step][token].item() for step, token in enumerate(ids)) for ids in rivals]

    def inputs(self, chats: Sequence[Chat]) -> BatchFeature:
        """All that the processor gives, padded on the left, since a reply follows the last position."""
        tokenizer = self.processor.tokenizer
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        try:
            inputs = self.processor.apply_chat_template(
                [self._messages(chat) for chat in chats],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"padding": True, "padding_side": "left"},
            )
        except (TemplateError, ValueError) as error:
            raise _refusal(error) from None
        require_within_context(self.model.config, inputs["input_ids"].shape[1])
        return inputs.to(self.model.device, dtype=self.model.dtype)

    def _forced(self, chat: Chat, context: tuple[int, ...]) -> list[torch.Tensor]:
        """Log-probabilities along these tokens and after them. Only `generate` knows each family's positions."""
        scores = []

        def force(step: int, logits: torch.Tensor) -> torch.Tensor:
            scores.append(logits[0].float().log_softmax(-1).cpu())
            if step == len(context):
                return logits
            return torch.nn.functional.one_hot(torch.tensor([context[step]]), logits.shape[1]).to(logits)

        self._run([chat], len(context) + 1, force, lambda replies: replies.new_zeros(1, dtype=torch.bool))
        return scores

    @quiet_transformers()
    def _run(
        self,
        chats: Sequence[Chat],
        max_new_tokens: int,
        steer: Callable[[int, torch.Tensor], torch.Tensor],
        stop: Callable[[torch.Tensor], torch.Tensor],
    ) -> list[list[int]]:
        inputs = self.inputs(chats)
        start = 1 if self.model.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def checked(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            greedy_tokens(logits)  # for its check
            return steer(ids.shape[1] - start, logits)

        # `generate` fills whatever a config leaves unset from the model's own, so that one is replaced.
        model = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model
        model.generation_config = GenerationConfig(
            do_sample=False,
            num_beams=1,
            use_cache=True,
            max_new_tokens=max_new_tokens,
            eos_token_id=self._stops,
            pad_token_id=self._stops[0],
            bos_token_id=model.generation_config.bos_token_id,
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
        )
        return model.generate(
            **inputs,
            logits_processor=LogitsProcessorList([checked]),
            stopping_criteria=StoppingCriteriaList([lambda ids, scores, **_: stop(ids[:, start:])]),
        )[:, start:].tolist()

    @cached_property
    def _stops(self) -> list[int]:
        shipped = self.model.generation_config.eos_token_id
        stops = {self.processor.tokenizer.eos_token_id, *(shipped if isinstance(shipped, list) else [shipped])}
        return sorted(stops - {None})

    def _opening(self, chat: Chat) -> str:
        try:
            return opened_thought(self._render(self._messages(chat), True))
        except (TemplateError, ValueError) as error:
            raise _refusal(error) from None

    @cached_property
    def _has_system_role(self) -> bool:
        """Templates with none raise, or drop the turn, or print its parts as a Python list."""
        try:
            text = self._render([text_message("system", _PROBE), text_message("user", "Hello.")], True)
        except (TemplateError, TypeError):
            return False
        return _PROBE in text and "'type'" not in text

    def _messages(self, chat: Chat) -> list[Message]:
        system, first, *rest = chat.with_images()
        if self._has_system_role:
            return [system, first, *rest]
        return [first | {"content": [*system["content"], text_part("\n\n"), *first["content"]]}, *rest]

    def _render(self, messages: list[Message], add_generation_prompt: bool) -> str:
        return self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=add_generation_prompt)

    def _reply_ids(self, chat: Chat, reply: str) -> list[int]:
        """A reply's tokens where it would stand, with any space that the template puts before it."""
        messages = self._messages(chat)
        prompt, conversation = (
            self._render(messages, True),
            self._render([*messages, text_message("assistant", reply)], False),
        )
        before = (
            conversation[len(prompt) : conversation.rfind(reply)]
            if conversation.startswith(prompt) and reply in conversation
            else ""
        )
        before = skip_thought(opened_thought(prompt), before)
        head, both, alone = (
            self.processor.tokenizer.encode(text, add_special_tokens=False)
            for text in (prompt, prompt + before + reply, before + reply)
        )
        return both[len(head) :] if both[: len(head)] == head else alone
