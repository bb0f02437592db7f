"""Supervised fine-tuning."""

from typing import TYPE_CHECKING

from vcog_train.chat import THINK, Prompt, Sample
from vcog_train.config import Recipe
from vcog_train.training.methods import Method

if TYPE_CHECKING:
    from vcog_train.distributed import Ranks
    from vcog_train.model.tokens import Tokenizer, Tokens
    from vcog_train.symbolic.naming import Naming
    from vcog_train.training.job import Job
    from vcog_train.training.memory_plan import MemoryPlan
    from vcog_train.training.trainer import PackTrainer


class Supervised:
    def shown(self, recipe: Recipe) -> tuple[str, ...]:
        return ("loss", "validation_loss")

    def check(self, recipe: Recipe) -> None:
        """It takes any recipe."""

    def check_ranks(self, ranks: "Ranks") -> None:
        """It runs under every backend."""

    def prompt(self, recipe: Recipe, inherited: Prompt | None) -> Prompt:
        """The parent's, unless the model is to learn the other kind of reply."""
        return (inherited or THINK).thinking(recipe.data.thinks).worded(recipe.prompt)

    def reply_budget(self, recipe: Recipe) -> None:
        return None

    def describe(self, recipe: Recipe, memory_plan: "MemoryPlan") -> str:
        return f"packs per rank: {memory_plan.packs_per_update}"

    def trainer(self, job: "Job") -> "PackTrainer":
        from vcog_train.training.batches import Batches, in_updates, workers_for
        from vcog_train.training.stream import tokenise
        from vcog_train.training.trainer import PackTrainer

        recipe, prompt = job.recipe, job.prompt

        def tokens(sample: "Sample | Naming", tokenizer: "Tokenizer") -> "Tokens":
            return tokenise(sample, prompt, tokenizer)

        shared = (job.memory_plan.packs_per_update, tokens, job.tokenizer, job.tunable.features, job.ranks)
        workers = workers_for(job.stream.total if recipe.streams else 0, job.record.from_scratch, job.ranks)
        batches = Batches(job.stream.with_rehearsals, job.stream.steps, *shared, workers)
        updates, steps = in_updates(job.validation, recipe.train.batch_size)
        validation = Batches(updates, steps, *shared)
        return PackTrainer(job.tunable, job.base, job.dtype, batches, validation, job.monitor, job.record)


METHOD: Method = Supervised()
