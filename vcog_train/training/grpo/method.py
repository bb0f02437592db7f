"""GRPO as a training method."""

import time
from typing import TYPE_CHECKING

from vcog_train.chat import DIRECT, THINK, Prompt
from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.training.grpo.rewards import WeightedRewards, logged_name
from vcog_train.training.methods import Method, ReplyBudget

if TYPE_CHECKING:
    from vcog_train.distributed import Ranks
    from vcog_train.training.job import Job
    from vcog_train.training.memory_plan import MemoryPlan
    from vcog_train.training.trainer import PackTrainer


class Grpo:
    def shown(self, recipe: Recipe) -> tuple[str, ...]:
        return (*map(logged_name, recipe.grpo.weights), "reply_tokens", "no_signal", "validation_accuracy")

    def check(self, recipe: Recipe) -> None:
        if recipe.full_finetuning:
            raise UserError(
                "GRPO trains a LoRA adapter on a model that knows the format, so not with model=nano or "
                "train.whole=true: train with `vcog train recipe=nano` or `recipe=vcog` first, and give that run as "
                "model="
            )
        if "model" not in recipe.given():
            raise UserError("GRPO starts from a model that knows the format: give a run of `vcog train` as model=")
        if recipe.perception.enabled:
            raise UserError("a perception stage would undo the format that GRPO starts from: put it in the first run")
        if recipe.lora.dropout:
            raise UserError("with lora.dropout, GRPO would train another model than the one that wrote the replies")
        WeightedRewards(recipe.grpo.weights)

    def check_ranks(self, ranks: "Ranks") -> None:
        if ranks.zero_stage == 3:
            raise UserError("GRPO needs the full model on each rank to write replies: use ZeRO-2 or DDP, not ZeRO-3")

    def prompt(self, recipe: Recipe, inherited: Prompt | None) -> Prompt:
        return (inherited or (THINK if recipe.data.thinks else DIRECT)).worded(recipe.prompt)

    def reply_budget(self, recipe: Recipe) -> ReplyBudget:
        return ReplyBudget("grpo.max_new_tokens", recipe.grpo.max_new_tokens)

    def describe(self, recipe: Recipe, memory_plan: "MemoryPlan") -> str:
        return f"GRPO with {recipe.grpo.group_size} replies to each, written {memory_plan.decoded_rows} at a time"

    def trainer(self, job: "Job") -> "PackTrainer":
        from peft import PeftModel

        from vcog_train.training.batches import in_updates
        from vcog_train.training.grpo.policy import Policy
        from vcog_train.training.grpo.rollouts import Rollouts
        from vcog_train.training.grpo.trainer import GroupTrainer

        recipe = job.recipe
        assert isinstance(job.tunable.model, PeftModel)
        policy = Policy(job.tunable.model, recipe, job.prompt, job.tokenizer, job.tunable.features, job.memory_plan)
        rollouts = Rollouts(job.stream.update, job.stream.steps, policy, job.ranks)
        per_update = recipe.train.batch_size * recipe.grpo.group_size
        validation = Rollouts(*in_updates(job.validation, per_update), policy, job.ranks)
        if not job.is_resumed:
            start = time.perf_counter()
            rollouts.require_signal()
            job.monitor.head_start = time.perf_counter() - start
        return GroupTrainer(job.tunable, job.base, job.dtype, rollouts, validation, job.monitor, job.record)


METHOD: Method = Grpo()
