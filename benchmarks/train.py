"""Races our training against TRL, and ms-swift if its environment is given, in one interleaved run.

    python benchmarks/train.py output=FILE.json [data=SOURCE] [swift=PYTHON] [puzzles=N] [rounds=N]

All get the same real puzzles in the same order, the same targets, image sizes, LoRA and puzzles per update, in bf16.
"""

import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import Any

from case import Case, Common
from command_line import read_settings

from vcog_train.chat import THINK
from vcog_train.files import write_json
from vcog_train.model.families import lora_modules
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.training.stream import Stream, tokenise

EPOCHS, RANK, LEARNING_RATE = 3, 32, 3e-4
# puzzles, puzzles per update, rounds, and the peers' batch sizes to try
SIZES = {"cpu": (12, 4, 2, [1, 2, 4]), "gpu": (96, 16, 1, [2, 4, 8, 16]), "rehearsal": (4, 4, 1, [2, 4])}
# TRL also supervises the line break after the end of the turn, and bf16 rounds differently in each.
MOST_LOSS_GAP = 0.05


class Settings(Common):
    swift: str | None = None  # the python of an environment with ms-swift
    puzzles: int | None = None
    rounds: int | None = None


def our_settings(data: Path, batch_size: int) -> list[str]:
    train = {"epochs": EPOCHS, "batch_size": batch_size, "learning_rate": LEARNING_RATE, "schedule": "constant"}
    train |= {"warmup": 0, "precision": "bf16", "save_every": 10**6}
    return [
        f"data.source={data}",
        f"lora.rank={RANK}",
        f"lora.alpha={RANK}",
        *(f"train.{k}={v}" for k, v in train.items()),
    ]


def race(case: Case, swift: str | None = None, count: int | None = None, rounds: int | None = None) -> dict[str, Any]:
    usual_count, batch_size, usual_rounds, micros = SIZES[case.name]
    prepared, base = case.puzzles(count or usual_count), PretrainedVLM.open(str(case.model), None)
    puzzles = prepared.puzzles("train")
    stream = Stream(puzzles, 0, batch_size, EPOCHS * len(puzzles))
    samples = [sample for step in range(stream.steps) for sample in stream.update(step)]
    rows = case.rows(samples)
    targets = lora_modules(base.family, base.meta_model, ["language"])
    job = {"rows": rows, "batch_size": batch_size, "rank": RANK, "learning_rate": LEARNING_RATE, "targets": targets}
    brief = {"rows": rows[: 2 * batch_size]}

    swept = case.run("train_trl.py", job | brief | {"tuned": True, "sweep": micros})["sweep"]
    tuned = job | {"tuned": True, "micro": int(min(swept, key=swept.get))}
    ours = {"settings": our_settings(prepared.folder, batch_size)}
    runs: dict[str, list[dict[str, Any]]] = {"cold": [], "trl": [], "warm": []}
    for turn in range(rounds or usual_rounds):
        runs["cold"].append(case.run("train_ours.py", ours, cache=f"train-{turn}"))
        runs["trl"].append(case.run("train_trl.py", tuned))
        runs["warm"].append(case.run("train_ours.py", ours, cache=f"train-{turn}"))
    if swift:
        runs["swift"] = [case.run("train_swift.py", tuned, python=swift)]
    defaults = case.run("train_trl.py", job | brief | {"tuned": False, "micro": min(8, batch_size)})

    summary = {name: _summary(results, stream.total) for name, results in runs.items()}
    pace = {name: result["puzzles_per_second"] for name, result in summary.items()}
    fastest = max(pace[name] for name in ("trl", "swift") if name in pace)
    pairs = zip(runs["warm"][0]["losses"], runs["trl"][0]["losses"], strict=True)
    gap = max(abs(ours - theirs) / theirs for ours, theirs in pairs)
    tokenizer = Tokenizer(base.processor, base.family)
    tokens = [tokenise(sample, THINK, tokenizer) for sample in samples]
    return {
        **case.describe(),
        "speedup_cold": pace["cold"] / pace["trl"],
        "speedup_warm": pace["warm"] / pace["trl"],
        "speedup_cold_over_fastest_peer": pace["cold"] / fastest,
        "speedup_warm_over_fastest_peer": pace["warm"] / fastest,
        "speedup_warm_over_trl_defaults": pace["warm"] * defaults["updates"][-1] / batch_size,
        "speedup_whole_job_cold": summary["trl"]["job_seconds"] / summary["cold"]["job_seconds"],
        "speedup_whole_job_warm": summary["trl"]["job_seconds"] / summary["warm"]["job_seconds"],
        "largest_loss_gap": gap,
        "losses_agree": gap < MOST_LOSS_GAP,
        "puzzles": len(puzzles),
        "epochs": EPOCHS,
        "puzzles_per_update": batch_size,
        "distinct_images": len({path for row in rows for path in row["images"]}),
        "tokens_per_sample": fmean(len(each.ids) for each in tokens),
        "targets_per_sample": fmean(len(each.target) for each in tokens),
        "trl_seconds_per_update_by_batch_size": swept,
        "trl_defaults_puzzles_per_second": batch_size / defaults["updates"][-1],
        **summary,
    }


def _summary(results: list[dict[str, Any]], puzzles: int) -> dict[str, Any]:
    seconds = [sum(result["updates"]) + result.get("cache", 0) for result in results]
    return {
        "puzzles_per_second": puzzles / median(seconds),
        "seconds": seconds,
        "job_seconds": median(result["job_seconds"] for result in results),
        "peak_gib": max(result["peak_gib"] for result in results),
        "losses": [round(loss, 4) for loss in results[0]["losses"]],
    }


if __name__ == "__main__":
    settings = read_settings(Settings)
    with tempfile.TemporaryDirectory() as scratch:
        result = race(Case.build(settings, Path(scratch)), settings.swift, settings.puzzles, settings.rounds)
    write_json(settings.output, result)
    print(f"{result['speedup_cold']:.2f}x cold and {result['speedup_warm']:.2f}x warm against tuned TRL")
    if not result["losses_agree"]:
        raise SystemExit(f"The losses differ by {result['largest_loss_gap']:.1%}, so this was not the same job.")
