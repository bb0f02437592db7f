"""The training methods. To add one, write a module with a `METHOD`, and name it here and in `train.method`."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from vcog_train.chat import Prompt
from vcog_train.config import Recipe

if TYPE_CHECKING:
    from vcog_train.distributed import Ranks
    from vcog_train.training.job import Job
    from vcog_train.training.memory_plan import MemoryPlan
    from vcog_train.training.trainer import PackTrainer

# None of these imports torch before it is asked for a trainer.
METHODS = {"sft": "vcog_train.training.sft", "grpo": "vcog_train.training.grpo.method"}


@dataclass(frozen=True)
class ReplyBudget:
    setting: str  # the key that lowers it
    tokens: int


class Method(Protocol):
    def shown(self, recipe: Recipe) -> tuple[str, ...]:
        """The measures on the progress bar."""

    def check(self, recipe: Recipe) -> None:
        """Refuses a recipe, as it was typed, that this method cannot train."""

    def check_ranks(self, ranks: "Ranks") -> None:
        """Refuses a way of distributing the job."""

    def prompt(self, recipe: Recipe, inherited: Prompt | None) -> Prompt:
        """What the model is asked, given the prompt of the run that it starts from."""

    def reply_budget(self, recipe: Recipe) -> ReplyBudget | None:
        """The room for a reply that the model writes. None if replies are supervised."""

    def describe(self, recipe: Recipe, memory_plan: "MemoryPlan") -> str:
        """The work of one update, in a few words."""

    def trainer(self, job: "Job") -> "PackTrainer":
        """With its training and validation data. Nothing is in the run's folder yet, so this may still refuse."""


def method_of(recipe: Recipe) -> Method:
    method: Method = importlib.import_module(METHODS[recipe.train.method]).METHOD
    return method
