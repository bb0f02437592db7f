"""A language model as a responder: it is asked under a protocol, and no chat is asked twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self

from pydantic import TypeAdapter

from vcog_train.chat import Chat, Prompt, Reply, Sample, read_description
from vcog_train.config import Recipe
from vcog_train.evaluation.predictions import FinalReply, voted
from vcog_train.evaluation.protocols import Protocol, choose_prompt
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.interface import ChatModel, Details, Identity, Responder, Reuse
from vcog_train.evaluation.voting import Sampling
from vcog_train.files import digest_of

if TYPE_CHECKING:
    import torch

    from vcog_train.evaluation.responders.matcher import Matcher

# From chats and the letters of each, each chat's index and likeliest letter.
LetterScorer = Callable[[Sequence[Chat], Sequence[str]], Iterator[tuple[int, str]]]

_REPLY, _LETTER = TypeAdapter(Reply), TypeAdapter(str)


@dataclass(frozen=True)
class ChatResponder(Responder):
    model: ChatModel
    protocol: Protocol
    letter_scorer: LetterScorer | None = None
    matcher: "Matcher | None" = None  # where the model sees no options
    sampling: Sampling | None = None  # None for one greedy reply

    @classmethod
    def of(
        cls,
        model: ChatModel,
        recipe: Recipe,
        own_prompt: Prompt | None = None,
        letter_scorer: LetterScorer | None = None,
        device: "torch.device | None" = None,
    ) -> Self:
        """`own_prompt` is what a tuned model was trained with, and `device` is for the matcher."""
        settings = recipe.eval
        is_sampled = settings.temperature > 0 or settings.samples > 1
        sampling = Sampling(settings.temperature, settings.samples, recipe.seed) if is_sampled else None
        protocol = Protocol(choose_prompt(settings, own_prompt).worded(recipe.prompt), settings.inputs, settings.rounds)
        if settings.inputs != "matrix_only":
            return cls(model, protocol, letter_scorer, None, sampling)
        from vcog_train.evaluation.responders.matcher import Matcher

        return cls(model, protocol, letter_scorer, Matcher(settings.matcher, device), sampling)

    def with_examples(self, examples: tuple[Sample, ...]) -> Self:
        return replace(self, protocol=replace(self.protocol, examples=examples))

    def identity(self, samples: Sequence[Sample]) -> Identity:
        # The prompt and the samples name a plain chat. Examples, descriptions and later rounds add words of their own.
        is_plain = self.protocol.is_plain(samples)
        return {
            "thinking": None,  # a model's own identity has it only where it is set
            **self.model.identity,
            "sampling": asdict(self.sampling) if self.sampling else None,
            "prompt": self.protocol.prompt.identity,
            "max_new_tokens": self.model.max_new_tokens,
            "matcher": self.matcher.identity if self.matcher else None,
            "likelihood": self.letter_scorer is not None,
            "wording": None if is_plain else self.protocol.digest(samples),
        }

    def details(self) -> Details:
        return self.model.details()

    @property
    def reuse(self) -> Reuse:
        return self.model.reuse

    def answer(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> list[FinalReply]:
        if self.sampling is None or self.sampling.samples == 1:
            return self._converse(samples, [0] * len(samples), reply_cache)
        count, seed = self.sampling.samples, self.sampling.seed
        repeated = [sample for sample in samples for _ in range(count)]
        replies = self._converse(repeated, [*range(count)] * len(samples), reply_cache)
        return [voted(sample, replies[n * count : (n + 1) * count], seed) for n, sample in enumerate(samples)]

    def _converse(self, samples: Sequence[Sample], draws: Sequence[int], reply_cache: ReplyCache) -> list[FinalReply]:
        """`draws` numbers the replies to one sample, each of which has its own rounds."""
        chats = [self.protocol.chat(sample) for sample in samples]
        rounds = [[reply] for reply in self._ask(chats, draws, reply_cache)]
        for number in range(2, self.protocol.rounds + 1):
            # Right or wrong, every puzzle goes on. Only a failed request leaves nothing to go on from.
            going = [index for index, replies in enumerate(rounds) if not replies[-1].error]
            for index in going:
                chats[index] = self.protocol.follow_up(chats[index], rounds[index][-1].text, number)
            later = self._ask([chats[index] for index in going], [draws[index] for index in going], reply_cache)
            for index, reply in zip(going, later, strict=True):
                rounds[index].append(reply)
        finals = [replies.pop() for replies in rounds]
        return [
            FinalReply(**asdict(final), earlier=tuple(earlier), matched=letter)
            for final, earlier, letter in zip(finals, rounds, self._match(samples, finals, reply_cache), strict=True)
        ]

    def likeliest(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> Sequence[str | None]:
        scorer = self.letter_scorer
        if scorer is None:
            return [None] * len(samples)
        chats = [self.protocol.without_reasoning().chat(sample) for sample in samples]

        def work(todo: list[int]) -> Iterator[tuple[int, str]]:
            return scorer([chats[index] for index in todo], [samples[index].letters for index in todo])

        return reply_cache.complete([self._key(chat, "likeliest") for chat in chats], _LETTER, work, "Scoring letters")

    def _ask(self, chats: Sequence[Chat], draws: Sequence[int], reply_cache: ReplyCache) -> list[Reply]:
        """Equal chats are asked once, so that a resumed evaluation and an unbroken one give them the same reply."""
        keys = [self._key(chat, self.model.max_new_tokens) for chat in chats]
        seeds = None
        if sampling := self.sampling:
            seeds = [sampling.seed_for(chat, draw) for chat, draw in zip(chats, draws, strict=True)]
            keys = [digest_of([*each, sampling.temperature]) for each in zip(keys, draws, seeds, strict=True)]
        distinct = {key: index for index, key in enumerate(keys)}
        asked = list(distinct.values())

        def work(todo: list[int]) -> Iterator[tuple[int, Reply]]:
            fits = any(not reply.truncated for reply in reply_cache.known(keys, _REPLY))
            chosen = [asked[index] for index in todo]
            return self.model.complete([chats[n] for n in chosen], fits, [seeds[n] for n in chosen] if seeds else None)

        values = reply_cache.complete(list(distinct), _REPLY, work, "Answering", lambda reply: not reply.error)
        replies = dict(zip(distinct, values, strict=True))
        return [replies[key] for key in keys]

    def _match(
        self, samples: Sequence[Sample], replies: Sequence[Reply], reply_cache: ReplyCache
    ) -> Sequence[str | None]:
        matcher = self.matcher
        if matcher is None:
            return [None] * len(samples)
        texts = [None if reply.error or reply.truncated else read_description(reply.text) for reply in replies]

        def work(todo: list[int]) -> Iterator[tuple[int, str]]:
            for place, index in enumerate(todo):
                sample, text = samples[index], texts[index]
                yield place, sample.letters[matcher.choose(text, sample.pictures[1:])] if text else ""

        keys = [
            digest_of([matcher.identity, text, [option.digest for option in sample.pictures[1:]]])
            for sample, text in zip(samples, texts, strict=True)
        ]
        return reply_cache.complete(keys, _LETTER, work, "Matching")

    def _key(self, chat: Chat, decoding: int | str | None) -> str:
        return digest_of([self.model.identity, chat.messages, [picture.digest for picture in chat.pictures], decoding])
