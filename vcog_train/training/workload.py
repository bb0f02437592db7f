"""What a recipe asks of the machine, worked out before any weights are loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from vcog_train.chat import Prompt, Sample
from vcog_train.config import Recipe
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model.loading import PretrainedVLM, choose_dtype
from vcog_train.model.memory import Memory
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.record import DataRecord, SeenRecord
from vcog_train.symbolic.naming import Naming
from vcog_train.training.lengths import SampleLengths, measure_lengths
from vcog_train.training.memory_plan import Lengths, MemoryPlan, plan_memory
from vcog_train.training.methods import method_of
from vcog_train.training.monitor import require_wandb
from vcog_train.training.stream import Stream

_SHORT_SAMPLE = Lengths(tokens=256, targets=8, image_tokens=20)


@dataclass(frozen=True)
class CellData:
    """For the perception stage."""

    samples: Callable[[range], list[Naming]]  # from the numbers of their cells
    rehearsal: Callable[[int], Naming]  # for the second stage, from its number
    source_count: int  # of the cells that are cut from puzzles
    validation: Mapping[str, Sequence[Naming]]  # by their origin
    seen: SeenRecord  # what the weights will have seen after this stage


@dataclass(frozen=True)
class TrainingData:
    train: Sequence[Puzzle]
    validation: Sequence[Puzzle]
    folder: Path  # the prepared folder, of which the run keeps a copy
    record: DataRecord
    held_out: Sequence[str]  # the templates of its test splits
    seen: Callable[[Sequence[Puzzle]], SeenRecord]  # what the weights will have seen, once trained on these
    curriculum: Callable[[int, float], Puzzle] | None = None
    variant: Callable[[Puzzle, int], Puzzle] | None = None
    cells: CellData | None = None


@dataclass(frozen=True)
class Workload:
    """A recipe's samples, as one model reads them."""

    recipe: Recipe
    ranks: Ranks
    base: PretrainedVLM
    dtype: torch.dtype
    prompt: Prompt
    tokenizer: Tokenizer
    stream: Stream
    validation: Sequence[Sample]
    lengths: SampleLengths

    @staticmethod
    def of(recipe: Recipe, ranks: Ranks, base: PretrainedVLM, prompt: Prompt, data: TrainingData) -> "Workload":
        dtype = choose_dtype(recipe.train.precision, ranks.device)
        tokenizer = Tokenizer(base.processor, base.family)
        stream = Stream.of(recipe, data.train, data.curriculum, data.variant)
        if data.cells and recipe.rehearsals:
            stream = replace(stream, rehearsal=data.cells.rehearsal, rehearsals=recipe.rehearsals)
        validation = [Sample.shuffled(puzzle, recipe.seed) for puzzle in data.validation]
        budget = method_of(recipe).reply_budget(recipe)
        lengths = measure_lengths(stream, validation, prompt, tokenizer, recipe.train.max_length, budget)
        return Workload(recipe, ranks, base, dtype, prompt, tokenizer, stream, validation, lengths)

    @property
    def keeps_recent_features(self) -> bool:
        """Whether streamed images are encoded apart from their packs. Cells often recur; whole matrices never do."""
        recipe = self.recipe
        is_frozen = recipe.train.feature_cache and not recipe.tunes_vision and self.ranks.zero_stage != 3
        may_recur = self.prompt.matrix == "cells" or recipe.train.rearranged_share > 0 or bool(recipe.lora.frozen)
        may_recur |= recipe.rehearsals > 0
        return is_frozen and recipe.streams and may_recur and recipe.train.method == "sft"

    def plan_memory(self, memory: Memory | None = None) -> MemoryPlan:
        """For this machine's memory, unless another is given. Raises `UserError` if not even one sample fits."""
        return shared_plan(self.recipe, self.base, self.ranks, self.lengths.largest, memory)


def check_backend(recipe: Recipe, ranks: Ranks) -> None:
    """The checks that need neither the model nor the data."""
    settings = recipe.train
    if settings.quantize == "4bit" and ranks.zero_stage == 3:
        raise UserError("train.quantize=4bit cannot be sharded by ZeRO-3: use ZeRO-2 or DDP")
    if settings.quantize == "4bit" and recipe.full_finetuning:
        raise UserError("train.quantize=4bit freezes the weights, so it cannot be used for full fine-tuning")
    if settings.optimizer == "muon" and ranks.zero_stage is not None:
        raise UserError("train.optimizer=muon needs full matrices, which ZeRO splits: use DDP or train.optimizer=adamw")
    if recipe.perception.enabled and ranks.zero_stage is not None:
        raise UserError("a perception stage cannot run under ZeRO: use DDP, or perception.enabled=false")
    if recipe.lora.frozen and ranks.zero_stage == 3:
        raise UserError("the adapter's frozen parts cannot be merged into ZeRO-3's shards: use ZeRO-2 or DDP")
    method_of(recipe).check_ranks(ranks)


def check_machine(recipe: Recipe, base: PretrainedVLM, ranks: Ranks) -> None:
    """The checks that need the model's configuration, but neither the data nor a download."""
    with ranks.together():
        if recipe.train.wandb and ranks.is_main:
            require_wandb()
    shared_plan(recipe, base, ranks, _SHORT_SAMPLE)
    if base.is_local:  # a download waits until the data is known to be good
        with ranks.together():
            _ = base.weight_files


def shared_plan(
    recipe: Recipe, base: PretrainedVLM, ranks: Ranks, lengths: Lengths, memory: Memory | None = None
) -> MemoryPlan:
    """All ranks follow the one that has least room."""
    dtype = choose_dtype(recipe.train.precision, ranks.device)
    with ranks.together():
        own = plan_memory(recipe, base, dtype, ranks, lengths, memory or Memory.of(ranks.device, ranks.on_this_machine))
    return max(ranks.gather(own), key=lambda each: (each.checkpointing, each.packs_per_update, -each.pack_tokens))
