"""Anything that answers puzzles, opened by the name in `model=`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from vcog_train.chat import Chat, Reply, Sample, read_description, text_message
from vcog_train.config import NANO, REPLY_TOKENS, Eval, Recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import FinalReply
from vcog_train.evaluation.protocols import Protocol, choose_prompt
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.controls import CONTROLS
from vcog_train.files import digest_of
from vcog_train.parallel import parallel_map
from vcog_train.remote.budget import Budget
from vcog_train.remote.client import ApiModel, is_api_model
from vcog_train.remote.public import served_name
from vcog_train.runs.resolving import ADAPTER, FULL_MODEL, ResolvedModel, resolve_model

_SETTING = "eval.max_new_tokens"
THINKING_TOKENS = 8192  # for a local model that thinks at length of its own accord


@dataclass(frozen=True)
class Control:
    name: str
    seed: int

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": self.name}

    def answer(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> list[Reply]:
        count = len(samples) * (self.name != "random")
        return list(parallel_map(partial(CONTROLS[self.name], self.seed), samples, count))


@dataclass(frozen=True)
class ChatResponder:
    """A language model with the words and the token budget that it is given."""

    model: Any  # an ApiModel or a LocalModel
    protocol: Protocol
    budget: Budget
    scores_letters: bool
    matcher: Any = None  # a Matcher, where the model sees no options

    @property
    def identity(self) -> dict[str, Any]:
        words = {"prompt": asdict(self.protocol.prompt), "max_new_tokens": self.budget.tokens}
        return {**self.model.identity, **words, "matcher": self.matcher and self.matcher.identity}

    @property
    def lowered_budget(self) -> int | None:
        """What a server allowed in place of the default. It is known only after asking, so `identity` lacks it."""
        return self.model.lowered_budget if isinstance(self.model, ApiModel) else None

    def with_examples(self, examples: tuple[Sample, ...]) -> "ChatResponder":
        return replace(self, protocol=replace(self.protocol, examples=examples))

    def answer(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> list[Reply]:
        chats = [self.protocol.chat(sample) for sample in samples]
        rounds = [[reply] for reply in self.ask(chats, reply_cache)]
        for number in range(2, self.protocol.rounds + 1):
            # Right or wrong, every puzzle goes on. Only a failed request leaves nothing to go on from.
            going = [index for index, replies in enumerate(rounds) if not replies[-1].error]
            for index in going:
                chats[index] = self.protocol.follow_up(chats[index], rounds[index][-1].text, number)
            for index, reply in zip(going, self.ask([chats[index] for index in going], reply_cache), strict=True):
                rounds[index].append(reply)
        finals = [replies.pop() for replies in rounds]
        matched = self._match(samples, finals, reply_cache) if self.matcher else [None] * len(samples)
        return [
            FinalReply(**asdict(final), earlier=tuple(earlier), matched=letter)
            for final, earlier, letter in zip(finals, rounds, matched, strict=True)
        ]

    def ask(self, chats: Sequence[Chat], reply_cache: ReplyCache) -> list[Reply]:
        """Equal chats are asked once, so that a resumed evaluation and an unbroken one give them the same reply."""
        keys = [self._key(chat, self.budget.tokens) for chat in chats]
        distinct = dict(zip(keys, chats, strict=True))
        asked = list(distinct.values())

        def work(todo: list[int]) -> Any:
            waiting = [asked[index] for index in todo]
            if isinstance(self.model, ApiModel):
                fits = any(not reply["truncated"] for reply in reply_cache.known(keys))
                replies = self.model.replies_within(waiting, self.budget, fits)
            else:
                replies = self.model.replies(waiting, self.budget.tokens)
            return ((place, asdict(reply)) for place, reply in replies)

        values = reply_cache.complete(list(distinct), work, "Answering", lambda reply: not reply["error"])
        replies = dict(zip(distinct, values, strict=True))
        return [Reply(**replies[key]) for key in keys]

    def likeliest(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> list[str]:
        chats = [self.protocol.without_reasoning().chat(sample) for sample in samples]

        def work(todo: list[int]) -> Any:
            return self.model.likeliest([chats[index] for index in todo], [samples[index].letters for index in todo])

        return reply_cache.complete([self._key(chat, "likeliest") for chat in chats], work, "Scoring letters")

    def _match(self, samples: Sequence[Sample], replies: Sequence[Reply], reply_cache: ReplyCache) -> list[Any]:
        texts = [None if reply.error or reply.truncated else read_description(reply.text) for reply in replies]

        def work(todo: list[int]) -> Iterator[tuple[int, str]]:
            for place, index in enumerate(todo):
                sample, text = samples[index], texts[index]
                yield place, sample.letters[self.matcher.choose(text, sample.pictures[1:])] if text else ""

        keys = [
            digest_of([self.matcher.identity, text, [option.digest for option in sample.pictures[1:]]])
            for sample, text in zip(samples, texts, strict=True)
        ]
        return reply_cache.complete(keys, work, "Matching")

    def _key(self, chat: Chat, decoding: int | str) -> str:
        return digest_of([self.model.identity, chat.messages, [picture.digest for picture in chat.pictures], decoding])


Responder = Control | ChatResponder


def resolve_responder(recipe: Recipe) -> ResolvedModel | None:
    """None for a responder that has no files."""
    if recipe.model == NANO:
        raise UserError("nano has only random weights: train it with `vcog train recipe=nano`, and score that run")
    return None if recipe.model in CONTROLS or is_api_model(recipe.model) else resolve_model(recipe.model, recipe.base)


def _check_protocol(recipe: Recipe) -> None:
    """Refuses settings that would have no effect, so that no result goes by the name of a protocol it did not have."""
    settings = recipe.eval
    if recipe.model in CONTROLS:
        for name in ("prompt", "examples", "rounds", "inputs"):
            if getattr(settings, name) != getattr(Eval(), name):
                raise UserError(f"eval.{name} is for language models, and {recipe.model} is not one")
        return
    if settings.likelihood is True and is_api_model(recipe.model):
        name = public_name(recipe.model)
        raise UserError(f"eval.likelihood=true needs a local model's logits, which {name} does not give")
    if settings.inputs == "matrix_only" and (settings.rounds > 1 or settings.likelihood is True):
        name = "rounds" if settings.rounds > 1 else "likelihood"
        raise UserError(f"eval.{name} needs a model that sees the options, and eval.inputs=matrix_only shows none")
    if settings.inputs != "matrix_only" and settings.matcher != Eval().matcher:
        raise UserError("eval.matcher is used only with eval.inputs=matrix_only")


def open_responder(recipe: Recipe, resolved: ResolvedModel | None) -> Responder:
    _check_protocol(recipe)
    settings = recipe.eval
    if recipe.model in CONTROLS:
        return Control(recipe.model, recipe.seed)
    model: Any
    if resolved is None:
        model, scores_letters = ApiModel(recipe.model, recipe.api), False
        budget = model.budget(settings, _SETTING)
    else:
        from vcog_train.evaluation.responders.local import LocalModel

        model = LocalModel(resolved, recipe.image_size or resolved.image_size, settings)
        budget = _local_budget(model, resolved, settings)
        is_plain_base = resolved.record is None and settings.inputs != "matrix_only" and settings.rounds == 1
        scores_letters = is_plain_base if settings.likelihood == "auto" else settings.likelihood
    matcher = None
    if settings.inputs == "matrix_only":
        from vcog_train.evaluation.responders.matcher import Matcher

        matcher = Matcher(settings.matcher, model.ranks.device if resolved else None)
    protocol = Protocol(
        choose_prompt(settings, resolved.prompt if resolved else None), settings.inputs, settings.rounds
    )
    return ChatResponder(model, protocol, budget, scores_letters, matcher)


def _local_budget(model: Any, resolved: ResolvedModel, settings: Eval) -> Budget:
    is_default = settings.max_new_tokens is None
    # A model that was tuned here has learned short replies, whatever its base did.
    is_raised = is_default and resolved.record is None and is_thinking_model(model.base.name, model.base.processor)
    return Budget(THINKING_TOKENS if is_raised else settings.max_new_tokens or REPLY_TOKENS, _SETTING, is_default)


def is_thinking_model(name: str, processor: Any) -> bool:
    """Its chat template opens a thought, or it is named for one that it opens itself, as GLM-4.1V-9B-Thinking is."""
    prompt = processor.apply_chat_template([text_message("user", "?")], tokenize=False, add_generation_prompt=True)
    return prompt.rfind("<think>") > prompt.rfind("</think>") or "thinking" in public_name(name).lower().split("-")


def public_name(model: str) -> str:
    """Results get published, so a local model goes by its folder's name, also where a server holds it."""
    if is_api_model(model):
        return served_name(model)
    path = Path(model).expanduser()
    if model in CONTROLS or not path.is_dir():
        return model
    path = path.resolve()
    return (
        f"{path.parent.name}/{path.name}"
        if path.name.startswith(("checkpoint-", ADAPTER)) or path.name == FULL_MODEL
        else path.name
    )
