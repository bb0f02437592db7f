"""A chat as tokens, exactly as the processor's chat template gives them, without touching any pixels."""

import re
from dataclasses import dataclass

from transformers import ProcessorMixin

from vcog_train.chat import Chat, Message, opened_thought, skip_thought, split_thought, text_message
from vcog_train.errors import UserError
from vcog_train.model.families import Family, Grid
from vcog_train.puzzles.images import Picture


@dataclass(frozen=True)
class ImageSpan:
    picture: Picture
    start: int
    grid: Grid

    @property
    def length(self) -> int:
        return self.grid[0] * self.grid[1]


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    images: tuple[ImageSpan, ...]
    prompt_length: int  # the tokens after these are the target
    opening: str = ""  # the tag with which the chat template has opened a thought

    @property
    def target(self) -> list[int]:
        return self.ids[self.prompt_length :]


def control_tokens(processor: ProcessorMixin) -> re.Pattern[str]:
    special = [token.content for token in processor.tokenizer.added_tokens_decoder.values() if token.special]
    return re.compile("|".join(map(re.escape, [*special, str(getattr(processor, "image_token", "<image>"))])))


class Tokenizer:
    def __init__(self, processor: ProcessorMixin, family: Family) -> None:
        self.processor = processor
        self.family = family
        self._tokenizer = processor.tokenizer
        self.image_id: int = self._tokenizer.convert_tokens_to_ids(processor.image_token)
        self.end_of_turn_id: int = self._tokenizer.convert_tokens_to_ids(family.end_of_turn)
        self._special = control_tokens(processor)
        self._placeholders: dict[tuple[int, int], tuple[list[int], Grid]] = {}

    def prompt(self, chat: Chat) -> Tokens:
        return self._tokens(chat, self._render(chat.messages, add_generation_prompt=True), "")

    def with_reply(self, chat: Chat, reply: str) -> Tokens:
        """The target is the reply and the end-of-turn token, and nothing that the template puts after that."""
        prompt = self._render(chat.messages, add_generation_prompt=True)
        conversation = self._render([*chat.messages, text_message("assistant", reply)], add_generation_prompt=False)
        start = conversation.rfind(reply)
        is_verbatim = start >= len(prompt) and conversation.startswith(prompt)
        lead = conversation[len(prompt) : start] if is_verbatim else ""
        thought, _ = split_thought(reply)
        if (opening := opened_thought(prompt)) and not thought:
            lead = skip_thought(opening, lead)
        elif not is_verbatim:
            raise UserError("the model's chat template rewrites replies: use an Instruct model, not a Thinking one")
        return self._tokens(chat, prompt, lead + reply + self.family.end_of_turn)

    def grid(self, picture: Picture) -> Grid:
        return self._placeholder(picture)[1]

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    def _render(self, messages: list[Message], add_generation_prompt: bool) -> str:
        texts = (part.get("text") or "" for message in messages for part in message["content"])
        if found := self._special.search("\n".join(texts)):
            raise UserError(f"its text contains {found[0]}, which this model reads as a control token")
        return self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=add_generation_prompt)

    def _tokens(self, chat: Chat, prompt: str, target: str) -> Tokens:
        ids: list[int] = []
        images = []
        pictures = iter(chat.pictures)
        for token in self._tokenizer.encode(prompt, add_special_tokens=False):
            if token != self.image_id:
                ids.append(token)
                continue
            picture = next(pictures)
            placeholder, grid = self._placeholder(picture)
            images.append(ImageSpan(picture, len(ids) + placeholder.index(token), grid))
            ids += placeholder
        assert len(images) == len(chat.pictures), "the chat template dropped an image"
        target_ids = self._tokenizer.encode(target, add_special_tokens=False)
        return Tokens(ids + target_ids, tuple(images), len(ids), opened_thought(prompt))

    def _placeholder(self, picture: Picture) -> tuple[list[int], Grid]:
        try:
            if picture.size not in self._placeholders:
                self._placeholders[picture.size] = self.family.placeholder(self.processor, picture.size)
            return self._placeholders[picture.size]
        except ValueError as error:
            raise UserError(f"the model cannot take the image {picture.name}: {error}") from None
