"""What a run says about itself, in `run.json` and in its first lines of output."""

import importlib.metadata
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import torch

from vcog_train.chat import Prompt
from vcog_train.config import NANO, Recipe
from vcog_train.distributed import Ranks
from vcog_train.model.loading import Base
from vcog_train.puzzles.names import RAVEN_NOTE
from vcog_train.remote.public import stored_recipe
from vcog_train.runs.resolving import RUN_FORMAT
from vcog_train.training.lengths import SampleLengths
from vcog_train.training.stream import Stream
from vcog_train.training.trainer import PackTrainer


def new_record(
    recipe: Recipe, base: Base, facts: dict[str, Any], prompt: Prompt, dtype: torch.dtype, ranks: Ranks
) -> dict[str, Any]:
    libraries = ["vcog-train", "torch", "transformers", "peft", "accelerate"]
    libraries += ["deepspeed"] * (ranks.zero_stage is not None) + ["bitsandbytes"] * (recipe.train.quantize != "none")
    return {
        "format": RUN_FORMAT,
        "started": datetime.now(UTC).isoformat(),
        "recipe": stored_recipe(recipe),
        "base": {
            "name": NANO if recipe.model == NANO else base.name,
            "revision": base.revision,
            "fingerprint": base.fingerprint,
        },
        "prompt": asdict(prompt),
        "data": facts,
        "versions": {name: importlib.metadata.version(name) for name in libraries},
        "dtype": str(dtype).removeprefix("torch."),
        "device": torch.cuda.get_device_name(ranks.device) if ranks.device.type == "cuda" else "cpu",
        "backend": ranks.backend,
        "world_size": ranks.size,
    }


def changes(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    # Without ZeRO the optimiser's state is the same on every rank, so their number is free to change.
    sharded = "zero" in earlier["backend"] + now["backend"]
    keys = ["dtype", "backend", "world_size"] if sharded else ["dtype"]
    found = [f"{key} was {earlier[key]} and is now {now[key]}" for key in keys if earlier[key] != now[key]]
    if earlier["base"]["fingerprint"] != now["base"]["fingerprint"]:
        found.append(f"the weights of model={now['base']['name']} are not those that it started from")
    return found


def outcome(trainer: PackTrainer, stream: Stream) -> dict[str, Any]:
    totals = trainer.state.log_history[-1]
    held = sum(getattr(p, "ds_tensor", p).numel() for p in trainer.model.parameters())
    moments = sum(p.numel() for p in trainer.optimizer.state)
    return {
        "steps": stream.steps,
        "puzzles_seen": stream.total,
        "puzzles_per_second": stream.total / totals["seconds"],
        "validation_loss": totals.get("validation_loss"),
        **{name: totals[name] for name in ("validation_reward", "validation_accuracy") if name in totals},
        "wrapper": type(trainer.model_wrapped).__name__,
        "parameters_per_rank": trainer.ranks.gather(held),
        "optimised_per_rank": trainer.ranks.gather(moments),
    }


def summary(recipe: Recipe, record: dict[str, Any], model: Any, stream: Stream, measured: SampleLengths) -> str:
    trained = {name: p.numel() for name, p in model.named_parameters() if p.requires_grad}
    kinds = ", ".join(dict.fromkeys(name.partition(".lora_")[0].rpartition(".")[2] for name in trained))
    lora = (
        f"LoRA: rank {recipe.lora.rank} on {len(trained) // 2} layers of {' and '.join(recipe.lora.targets)} ({kinds})"
    )
    work = f"packs per rank: {record['packs_per_update']}"
    if recipe.train.method == "grpo":
        work = f"GRPO with {recipe.grpo.group_size} replies to each, written {record['decoded_rows']} at a time"
    return "\n".join(
        [
            f"Model: {record['base']['name']} ({model.config.model_type}, {record['dtype']}) on "
            f"{record['world_size']} x {record['device']} ({record['backend']})",
            *([f"Starts from: {record['parent']['name']}"] if record["parent"] else []),
            f"{'Trained whole' if recipe.full_finetuning else lora}: {sum(trained.values()):,} trainable parameters",
            f"Updates: {stream.steps} of {stream.batch_size} puzzles; {work}; "
            f"feature cache {'on' if recipe.caches_features else 'off'}; "
            f"activation checkpointing {'on' if record['checkpointing'] else 'off'}",
            *[_curriculum(stream)] * bool(stream.curriculum),
            *[RAVEN_NOTE] * record["data"]["resembles_raven"],
            measured.report,
        ]
    )


def _curriculum(stream: Stream) -> str:
    stored = int(stream.total * stream.share)
    return f"Curriculum: {stream.total - stored:,} generated puzzles, and {stored:,} samples of the training split"
