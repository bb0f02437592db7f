"""A model behind an API as a responder."""

from collections.abc import Iterator, Sequence

from vcog_train.chat import Chat, Reply
from vcog_train.config import Recipe
from vcog_train.evaluation.responders.chat_responder import ChatResponder
from vcog_train.evaluation.responders.interface import Details, Reuse
from vcog_train.remote.client import ApiModel


class ServedModel:
    reuse = Reuse.REPLIES

    def __init__(self, recipe: Recipe) -> None:
        self._api = ApiModel(recipe.model, recipe.api)
        self._budget = self._api.budget(recipe.eval, "eval.max_new_tokens")
        self.identity, self.max_new_tokens = self._api.identity, self._budget.tokens
        self._temperature = recipe.eval.temperature
        self._api.thinking.check_temperature(self._temperature)

    def complete(
        self, chats: Sequence[Chat], known_to_fit: bool, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        return self._api.replies_within(chats, self._budget, known_to_fit, self._temperature, seeds)

    def details(self) -> Details:
        return Details(lowered_max_new_tokens=self._api.lowered_budget)


def open_served(recipe: Recipe) -> ChatResponder:
    return ChatResponder.of(ServedModel(recipe), recipe)
