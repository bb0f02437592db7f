"""Anything that answers puzzles, opened by the name in `model=`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from vcog_train.chat import DIRECT, THINK, Chat, Prompt, Reply, Sample, chat_for
from vcog_train.config import Recipe
from vcog_train.eval.controls import CONTROLS
from vcog_train.eval.journal import Journal
from vcog_train.files import digest_of
from vcog_train.model.api import ApiModel, is_api_model
from vcog_train.model.runs import Located, locate
from vcog_train.parallel import parallel_map


@dataclass(frozen=True)
class Control:
    name: str
    seed: int

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": self.name}

    def answer(self, samples: Sequence[Sample], journal: Journal) -> list[Reply]:
        count = len(samples) * (self.name != "random")
        return list(parallel_map(partial(CONTROLS[self.name], seed=self.seed), samples, count))


@dataclass(frozen=True)
class ChatResponder:
    """A language model with the words and the token budget that it is given."""

    model: Any  # an ApiModel or a LocalModel
    prompt: Prompt
    max_new_tokens: int
    scores_letters: bool

    @property
    def identity(self) -> dict[str, Any]:
        return {**self.model.identity, "prompt": asdict(self.prompt), "max_new_tokens": self.max_new_tokens}

    def answer(self, samples: Sequence[Sample], journal: Journal) -> list[Reply]:
        return self.ask([chat_for(sample, self.prompt) for sample in samples], journal)

    def ask(self, chats: Sequence[Chat], journal: Journal) -> list[Reply]:
        def work(todo: list[int]) -> Any:
            replies = self.model.replies([chats[index] for index in todo], self.max_new_tokens)
            return ((place, asdict(reply)) for place, reply in replies)

        keys = [self._key(chat, self.max_new_tokens) for chat in chats]
        return [Reply(**reply) for reply in journal.complete(keys, work, "Answering", lambda reply: not reply["error"])]

    def likeliest(self, samples: Sequence[Sample], journal: Journal) -> list[str]:
        chats = [chat_for(sample, DIRECT if self.prompt.think else self.prompt) for sample in samples]

        def work(todo: list[int]) -> Any:
            return self.model.likeliest([chats[index] for index in todo], [samples[index].letters for index in todo])

        return journal.complete([self._key(chat, "likeliest") for chat in chats], work, "Scoring letters")

    def _key(self, chat: Chat, decoding: int | str) -> str:
        return digest_of([self.model.identity, chat.messages, [picture.digest for picture in chat.pictures], decoding])


Responder = Control | ChatResponder


def locate_model(recipe: Recipe) -> Located | None:
    """None for a responder that has no files."""
    return None if recipe.model in CONTROLS or is_api_model(recipe.model) else locate(recipe.model, recipe.base)


def open_responder(recipe: Recipe, located: Located | None) -> Responder:
    settings = recipe.eval
    if recipe.model in CONTROLS:
        return Control(recipe.model, recipe.seed)
    if located is None:
        return ChatResponder(ApiModel(recipe.model, recipe.api), THINK, settings.max_new_tokens, False)
    from vcog_train.eval.local import LocalModel

    model = LocalModel(located, recipe.image_size or located.image_size, settings)
    scores_letters = located.record is None if settings.likelihood == "auto" else settings.likelihood
    return ChatResponder(model, located.prompt or THINK, settings.max_new_tokens, scores_letters)


def public_name(model: str) -> str:
    """Results get published, so a local model goes by its folder's name."""
    path = Path(model).expanduser()
    if model in CONTROLS or not path.is_dir():
        return model
    path = path.resolve()
    return f"{path.parent.name}/{path.name}" if path.name.startswith(("checkpoint-", "adapter")) else path.name
