"""A user's own function as a responder: chat messages with PIL images in, a reply out."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

from vcog_train.chat import Chat, Message, Reply
from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.chat_responder import ChatResponder
from vcog_train.evaluation.responders.interface import Details, Identity, Reuse
from vcog_train.user_code import import_function

# Where replies are sampled, it is also given `temperature` and `seed`, if it takes such keywords.
ReplyFunction = Callable[[list[Message]], str | Reply]

PREFIX = "py:"


@dataclass(frozen=True)
class FunctionModel:
    name: str
    function: ReplyFunction
    temperature: float = 0
    max_new_tokens = None  # the function's own affair
    reuse = Reuse.NOTHING  # even unchanged source may call other code, or read other weights

    @property
    def identity(self) -> Identity:
        return {"model": self.name}

    def complete(
        self, chats: Sequence[Chat], known_to_fit: bool, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        for index, chat in enumerate(chats):
            keywords: dict[str, float] = {"temperature": self.temperature} if self.temperature else {}
            if seeds and _takes(self.function, "seed"):
                keywords["seed"] = seeds[index]
            yield index, self._reply(chat, keywords)

    def details(self) -> Details:
        return Details()

    def _reply(self, chat: Chat, keywords: dict[str, float]) -> Reply:
        messages = Chat(deepcopy(chat.messages), chat.pictures).with_images()  # its own copy, which it may change
        try:
            reply: object = self.function(messages, **keywords)
        except Exception as error:
            raise UserError(f"{self.name} failed with {_with_frames(error)}") from error
        if isinstance(reply, str):
            return Reply(reply)
        if isinstance(reply, Reply) and isinstance(reply.text, str):
            return reply
        raise UserError(f"{self.name} returned {type(reply).__name__}: it must return the reply's text as a str")


def open_function(recipe: Recipe, function: ReplyFunction | None = None) -> ChatResponder:
    """Importing runs a module's code, so `recipe.model` must be the user's own word, and never a stored record's."""
    if function is None:
        function = import_function(recipe.model.removeprefix(PREFIX), "model")
    if recipe.eval.temperature and not _takes(function, "temperature"):
        raise UserError(
            f"eval.temperature would have no effect, since {recipe.model} has no parameter `temperature`: "
            "give it one, or leave the setting out if the function samples by itself"
        )
    return ChatResponder.of(FunctionModel(recipe.model, function, recipe.eval.temperature), recipe)


def _takes(function: ReplyFunction, keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial([], **{keyword: 0})
    except (TypeError, ValueError):  # the second is for a built-in that has no signature
        return False
    return True


def function_name(function: ReplyFunction) -> str:
    """What results call a function that was passed as an object."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"{PREFIX}{getattr(function, '__module__', type(function).__module__)}:{name}"


def _with_frames(error: BaseException) -> str:
    """The command line shows a `UserError` without its traceback, and here the user needs their part of it."""
    own = traceback.format_tb(error.__traceback__)[1:]
    return "".join([f"{type(error).__name__}: {error}\n", *own]).rstrip()
