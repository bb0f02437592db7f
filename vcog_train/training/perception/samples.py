"""The stage's settings and samples, worked out before any weights are loaded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from vcog_train.chat import Chat
from vcog_train.config import Recipe
from vcog_train.model.memory import Memory
from vcog_train.model.tokens import Tokenizer, Tokens
from vcog_train.symbolic.explain import name_cell
from vcog_train.symbolic.scenes import Cell
from vcog_train.training.memory_plan import Lengths, MemoryPlan
from vcog_train.training.workload import CellData, Workload, shared_plan

_MEASURED = 64  # cells, which stand for the rest
_OWN_SETTINGS = {"batch_size", "learning_rate", "vision_learning_rate", "schedule", "warmup", "optimizer"}


def tokenise_cell(cell: Cell, tokenizer: Tokenizer) -> Tokens:
    """The image is the whole prompt: any words would be the same in every sample, and cost more than the reply."""
    chat = Chat([{"role": "user", "content": [{"type": "image"}]}], (cell.picture,))
    return tokenizer.with_reply(chat, name_cell(cell.scene)[0])


def stage_recipe(recipe: Recipe) -> Recipe:
    """With the stage's own settings in `train` and `lora`, where the trainer and the memory plan look for them."""
    perception = recipe.perception
    train = recipe.train.model_copy(update=perception.model_dump(include=_OWN_SETTINGS) | {"feature_cache": False})
    frozen = tuple(part for part in recipe.lora.parts if part not in perception.targets)
    lora = recipe.lora.model_copy(update={"targets": perception.targets, "frozen": frozen})
    return recipe.model_copy(update={"train": train, "lora": lora})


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

    def update(self, step: int) -> list[Cell]:
        return [*map(self.data.cell, range(step * self.batch_size, min((step + 1) * self.batch_size, self.total)))]


@dataclass(frozen=True)
class Stage:
    work: Workload  # the run's, but with the stage's recipe
    stream: CellStream
    validation: Mapping[str, Sequence[Cell]]
    largest: Lengths
    supervised_text: str  # of the first cell

    @classmethod
    def of(cls, work: Workload, data: CellData) -> "Stage":
        settings, tokenizer = work.recipe.perception, work.tokenizer
        samples = [tokenise_cell(data.cell(number), tokenizer) for number in range(min(settings.count, _MEASURED))]
        largest = Lengths(
            max(len(sample.ids) for sample in samples),
            max(len(sample.target) for sample in samples),
            max(sample.images[0].length for sample in samples),
        )
        own = replace(work, recipe=stage_recipe(work.recipe))
        stream = CellStream(data, settings.batch_size, settings.count)
        return cls(own, stream, data.validation, largest, tokenizer.decode(samples[0].target))

    def plan_memory(self, memory: Memory | None = None) -> MemoryPlan:
        return shared_plan(self.work.recipe, self.work.base, self.work.ranks, self.largest, memory)

    def describe(self, memory_plan: MemoryPlan) -> str:
        recipe, stream, cut = self.work.recipe, self.stream, self.stream.data.source_count
        tuned = "every weight" if recipe.full_finetuning else f"LoRA on {' and '.join(recipe.lora.targets)}"
        scored = ", ".join(f"{len(cells)} {origin}" for origin, cells in self.validation.items()) or "none"
        return (
            f"Cells: {stream.total - cut:,} generated, and {cut:,} cut from training puzzles; to validate, {scored}\n"
            f"Updates: {stream.steps} of {stream.batch_size} cells; {tuned}, with {recipe.train.optimizer}; "
            f"packs per rank: {memory_plan.packs_per_update}; "
            f"activation checkpointing {'on' if memory_plan.checkpointing else 'off'}\n"
            f"Supervised text of the first cell, whose image is the whole prompt:\n{self.supervised_text}"
        )
