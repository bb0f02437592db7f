"""TRL's `GRPOTrainer` on our samples in our order, with our rewards, from the same adapter."""

import gc
import random
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, Image, List
from grpo_clock import Clock
from peft import LoraConfig, PeftModel, get_peft_model
from timing import read_job, report
from transformers import AutoModelForImageTextToText, AutoProcessor, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from vcog_train.chat import THINK, Reply, Sample
from vcog_train.config import Grpo
from vcog_train.data_prep.prepared import Prepared
from vcog_train.training.grpo.rewards import Completion, WeightedRewards

_LOGGED = {"reward": "reward", "reply_tokens": "completions/mean_length", "no_signal": "frac_reward_zero_std"}


def train(job: dict[str, Any], micro: int) -> dict[str, Any]:
    clock, on_gpu = Clock(), torch.cuda.is_available()
    processor = AutoProcessor.from_pretrained(job["processor"])
    model = clock.watch(AutoModelForImageTextToText.from_pretrained(job["base"], dtype=torch.bfloat16), job["vision"])
    if job["adapter"]:
        model = PeftModel.from_pretrained(model, job["adapter"], is_trainable=True)
    else:
        model = get_peft_model(model, LoraConfig(r=job["rank"], lora_alpha=job["rank"], target_modules=job["targets"]))
    puzzles = {puzzle.id: puzzle for puzzle in Prepared.open(Path(job["data"])).puzzles("train")}
    samples = cache(lambda name, order: Sample(puzzles[name], order))  # one for a group, as in our trainer

    def reward(completion_ids: list[list[int]], puzzle: list[str], order: list[list[int]], **_: Any) -> list[float]:
        if not job["adapter"]:
            return [random.random() for _ in puzzle]
        tokenizer, completions = processor.tokenizer, []
        for ids, name, shown in zip(completion_ids, puzzle, order, strict=True):
            reply = Reply(tokenizer.decode(ids[:-1]), ids[-1] != tokenizer.eos_token_id)
            completions.append(Completion(samples(name, tuple(shown)), tuple(ids), reply))
        return [earned.total for earned in WeightedRewards(Grpo().weights)(completions, THINK, None)]

    generation = {"suppress_tokens": [processor.tokenizer.convert_tokens_to_ids(processor.image_token)]}
    settings = GRPOConfig(
        output_dir=job["scratch"],
        num_generations=job["group_size"],
        max_completion_length=job["new_tokens"],
        generation_kwargs=generation | ({} if job["adapter"] else {"min_new_tokens": job["new_tokens"]}),
        per_device_train_batch_size=micro,
        gradient_accumulation_steps=job["batch_size"] * job["group_size"] // micro,  # all are written in one batch
        num_train_epochs=1,
        shuffle_dataset=False,
        learning_rate=job["learning_rate"],
        lr_scheduler_type="constant",
        bf16=True,
        use_cpu=not on_gpu,
        gradient_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        model,
        reward,
        settings,
        train_dataset=Dataset.from_list(job["rows"]).cast_column("images", List(Image())),
        processing_class=processor,
        callbacks=[type("Marks", (TrainerCallback,), {"on_train_begin": clock.mark, "on_step_end": clock.mark})()],
    )
    trainer.train()
    log = [entry for entry in trainer.state.log_history if "reward" in entry]
    return clock.read() | {name: [entry[theirs] for entry in log] for name, theirs in _LOGGED.items()}


if __name__ == "__main__":
    job, swept = read_job(), {}
    for size in job.get("sweep", ()):
        with suppress(torch.OutOfMemoryError):
            swept[size] = train(job, size)[job["clock"]][-1]
        gc.collect()
        torch.cuda.empty_cache()
    report(**({"sweep": swept} if "sweep" in job else train(job, job["micro"])))
