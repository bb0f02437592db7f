"""The stage's settings and samples, worked out before any weights are loaded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from vcog_train.config import Recipe
from vcog_train.model.memory import Memory
from vcog_train.symbolic.naming import SHOWN, Naming
from vcog_train.training.memory_plan import Lengths, MemoryPlan
from vcog_train.training.stream import tokenise_naming
from vcog_train.training.workload import CellData, Workload, shared_plan

_MEASURED = 128  # cells, which stand for the rest
_OWN_SETTINGS = {"batch_size", "learning_rate", "vision_learning_rate", "schedule", "warmup", "optimizer"}


def stage_recipe(recipe: Recipe) -> Recipe:
    """With the stage's own settings in `train` and `lora`, where the trainer and the memory plan look for them."""
    perception = recipe.perception
    train = recipe.train.model_copy(update=perception.model_dump(include=_OWN_SETTINGS) | {"feature_cache": False})
    frozen = tuple(part for part in recipe.lora.parts if part not in perception.targets)
    lora = recipe.lora.model_copy(update={"targets": perception.targets, "frozen": frozen})
    alone = perception.model_copy(update={"rehearsals": 0})
    return recipe.model_copy(update={"train": train, "lora": lora, "perception": alone})


@dataclass(frozen=True)
class CellStream:
    """No cell comes twice, so the stage is one epoch."""

    unit: ClassVar[str] = "cells"

    data: CellData
    batch_size: int
    total: int

    @property
    def epoch(self) -> int:
        return self.total

    @property
    def steps(self) -> int:
        return math.ceil(self.total / self.batch_size)

    def update(self, step: int) -> list[Naming]:
        return self.data.samples(range(step * self.batch_size, min((step + 1) * self.batch_size, self.total)))


@dataclass(frozen=True)
class Stage:
    work: Workload  # the run's, but with the stage's recipe
    stream: CellStream
    validation: Mapping[str, Sequence[Naming]]
    largest: Lengths  # for one cell: of a sample of eight, an eighth
    supervised_text: str  # of the first sample
    keeps_recent_features: bool  # if this stage too leaves the tower as it is

    @classmethod
    def of(cls, work: Workload, data: CellData) -> "Stage":
        settings, tokenizer = work.recipe.perception, work.tokenizer
        samples = [tokenise_naming(each, tokenizer) for each in data.samples(range(min(settings.count, _MEASURED)))]
        largest = Lengths(
            max(math.ceil(len(sample.ids) / len(sample.images)) for sample in samples),
            max(math.ceil(len(sample.target) / len(sample.images)) for sample in samples),
            max(sample.images[0].length for sample in samples),
        )
        own = replace(work, recipe=stage_recipe(work.recipe))
        stream = CellStream(data, settings.batch_size, settings.count)
        is_frozen = work.recipe.train.feature_cache and not own.recipe.tunes_vision
        return cls(own, stream, data.validation, largest, tokenizer.decode(samples[0].target), is_frozen)

    def plan_memory(self, memory: Memory | None = None) -> MemoryPlan:
        """Eight cells of one sample cannot be split among packs, so with any such the plan is made for eights."""
        recipe, largest, size = self.work.recipe, self.largest, SHOWN if self.work.recipe.perception.rows_share else 1
        train = recipe.train.model_copy(update={"batch_size": recipe.train.batch_size // size})
        lengths = Lengths(largest.tokens * size, largest.targets * size, largest.image_tokens * size)
        return shared_plan(recipe.model_copy(update={"train": train}), self.work.base, self.work.ranks, lengths, memory)

    def describe(self, memory_plan: MemoryPlan) -> str:
        recipe, stream, cut = self.work.recipe, self.stream, self.stream.data.source_count
        tuned = "every weight" if recipe.full_finetuning else f"LoRA on {' and '.join(recipe.lora.targets)}"
        scored = ", ".join(f"{len(samples)} {origin}" for origin, samples in self.validation.items()) or "none"
        return (
            f"Cells: {stream.total - cut:,} generated, and {cut:,} cut from training puzzles; to validate, {scored}\n"
            f"Updates: {stream.steps} of {stream.batch_size} cells; {tuned}, with {recipe.train.optimizer}; "
            f"packs per rank: {memory_plan.packs_per_update}; "
            f"activation checkpointing {'on' if memory_plan.checkpointing else 'off'}\n"
            f"Supervised text of the first sample:\n{self.supervised_text}"
        )
