"""Races our GRPO against TRL's, side by side in one run.

    python benchmarks/grpo.py output=FILE.json [run=SFT_RUN] [data=SOURCE] [updates=N] [threads=N]

Both get the same real puzzles in the same order, image size, LoRA, group size and limit on replies, in bf16.
In the race called `fixed`, an untuned model writes replies of one length and rewards are random, so that replies
part at once and no group can be skipped. With `run=`, a second race trains that run's adapter on the real rewards.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from case import Case, Common
from command_line import read_settings

from vcog_train.config import REPLY_TOKENS
from vcog_train.files import write_json
from vcog_train.model.families import lora_modules
from vcog_train.model.loading import PretrainedVLM
from vcog_train.runs.resolving import ResolvedModel, resolve_model
from vcog_train.training.stream import Stream

GROUP_SIZE, RANK, LEARNING_RATE = 8, 32, 2e-5
# image size, puzzles per update, updates, tokens in a fixed reply, and TRL's batch sizes to try
SIZES = {"cpu": (384, 2, 2, 96, [2, 8]), "gpu": (None, 8, 3, 256, [4, 8, 16]), "rehearsal": (112, 1, 1, 4, [8])}


class Settings(Common):
    run: str | None = None  # of `vcog train`, with an adapter that reasons
    updates: int | None = None
    threads: int | None = None  # with 1, the race is judged by processor time, which other jobs hardly disturb


def job_for(case: Case, settings: Settings, start: ResolvedModel) -> dict[str, Any]:
    image_size, batch_size, updates, new_tokens, _ = SIZES[case.name]
    if start.record:
        image_size, new_tokens = start.image_size, start.record.recipe.eval.max_new_tokens or REPLY_TOKENS
    prepared = case.puzzles(batch_size * (settings.updates or updates))
    puzzles, base = prepared.puzzles("train"), PretrainedVLM.open(start.base, image_size, start.revision)
    samples = Stream(puzzles, 0, batch_size, len(puzzles)).first_epoch()
    processor = tempfile.mkdtemp(dir=case.scratch)
    base.processor.save_pretrained(processor)
    train = {"max_steps": len(puzzles) // batch_size, "batch_size": batch_size, "learning_rate": LEARNING_RATE}
    train |= {"warmup": 0, "precision": "bf16", "feature_cache": False}
    ours = {"model": start.run or start.base, "image_size": image_size or "null", "data.source": prepared.folder}
    ours |= {"data.split": "none", "data.curriculum.enabled": False, "lora.rank": RANK, "lora.alpha": RANK}
    ours |= {"grpo.group_size": GROUP_SIZE, "grpo.max_new_tokens": new_tokens}
    return {
        "settings": [*(f"{k}={v}" for k, v in ours.items()), *(f"train.{k}={v}" for k, v in train.items())],
        "rows": [
            {"images": row["images"], "prompt": row["prompt"], "puzzle": sample.puzzle.id, "order": sample.order}
            for sample, row in zip(samples, case.rows(samples), strict=True)
        ],
        "data": str(prepared.folder),
        "base": str(base.folder),
        "processor": processor,
        "adapter": start.adapter and str(start.adapter),
        "vision": base.family.vision,
        "targets": lora_modules(base.family, base.meta_model, ["language"]),
        "rank": RANK,
        "learning_rate": LEARNING_RATE,
        "image_size": image_size,
        "batch_size": batch_size,
        "group_size": GROUP_SIZE,
        "new_tokens": new_tokens,
        "clock": "cpu" if settings.threads == 1 and not torch.cuda.is_available() else "wall",
    }


def race(case: Case, job: dict[str, Any], micro: int) -> dict[str, Any]:
    ours, trl = case.run("grpo_ours.py", job), case.run("grpo_trl.py", job | {"tuned": True, "micro": micro})
    clock = job["clock"]
    whole = [sum(each[clock]) for each in (trl, ours)]
    return {
        "speedup": whole[0] / whole[1],
        "speedup_without_vision": (whole[0] - trl["vision"][clock]) / (whole[1] - ours["vision"][clock]),
        **{key: job[key] for key in ("clock", "image_size", "batch_size", "group_size", "new_tokens")},
        "ours": ours,
        "trl": trl,
    }


def races(case: Case, settings: Settings) -> dict[str, Any]:
    jobs = {"fixed": job_for(case, settings, ResolvedModel(str(case.model)))}
    if settings.run:
        jobs["tuned"] = job_for(case, settings, resolve_model(settings.run))
    sizes = SIZES[case.name][-1]
    puzzles = -(-max(sizes) // GROUP_SIZE)
    warming = 1 + torch.cuda.is_available()  # only the last update counts
    brief = {"rows": jobs["fixed"]["rows"][: puzzles * warming], "batch_size": puzzles, "tuned": True, "sweep": sizes}
    swept = case.run("grpo_trl.py", jobs["fixed"] | brief)["sweep"]
    results = {name: race(case, job, int(min(swept, key=swept.get))) for name, job in jobs.items()}
    return {**case.describe(), "threads": settings.threads, "trl_seconds_by_batch_size": swept, "races": results}


if __name__ == "__main__":
    settings = read_settings(Settings)
    if settings.threads:
        os.environ["OMP_NUM_THREADS"] = str(settings.threads)
    with tempfile.TemporaryDirectory() as scratch:
        result = races(Case.build(settings, Path(scratch)), settings)
    write_json(settings.output, result)
    for name, each in result["races"].items():
        print(f"{name}: {each['speedup']:.2f}x tuned TRL, and {each['speedup_without_vision']:.2f}x without the tower")
