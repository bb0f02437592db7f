"""Kills training at random moments, runs the same command again, and compares the end with an unbroken run's.

    python benchmarks/kill.py output=FILE.json [seed=0]

Each run starts with an empty cache and takes several SIGKILLs before it may finish. The model is the tests' tiny
Qwen2-VL, with dropout. Exits 1 unless every run ends with the same bits as the unbroken one on its back end.
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from command_line import read_settings

from vcog_train.cli.main import main as vcog
from vcog_train.config import Section
from vcog_train.runs.layout import checkpoints

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from jobs import Job, distance, logged, wait_for

STEPS = 10  # three epochs
RECIPE = ["train.precision=fp32", "train.batch_size=3", "train.pack_tokens=1", "train.save_every=2"]
RECIPE += [f"train.max_steps={STEPS}", "lora.rank=4", "lora.dropout=0.1"]


class Kills(Section):
    single: int = 12
    ddp: int = 6
    zero2: int = 6
    zero3: int = 6


class Settings(Section):
    output: Path
    seed: int = 0
    kills: Kills = Kills()  # 0 leaves a back end out
    kills_per_run: int = 3


def steps_logged(run: Path) -> int:
    return (run / "log.jsonl").read_text().count('"loss"') if (run / "log.jsonl").exists() else 0


def saves_under_way(run: Path) -> set[tuple[str, int]]:
    """With their times, which tell them from what an earlier kill left."""
    try:
        stages = [*run.glob(".checkpoint-*.partial"), *run.glob(".adapter.partial")]
        return {(stage.name, stage.stat().st_mtime_ns) for stage in stages}
    except FileNotFoundError:
        return set()


def kill_once(job: Job, run: Path, chance: random.Random, step: int, seconds: dict[str, float]) -> dict | None:
    """A uniform draw over time would seldom hit a save, so a part of the run is drawn first. None if it finished."""
    aim, stale = chance.choice(["start", "step", "save", "save"]), saves_under_way(run)
    if aim != "start":
        wait_for(lambda: not job.running or steps_logged(run) >= step, pause=0.005)
    if aim == "save":
        wait_for(lambda: not job.running or saves_under_way(run) - stale, pause=0.0005)
    time.sleep(chance.uniform(0, seconds[aim]))
    victims = chance.choice([job.ranks, [chance.choice(job.ranks)]])
    for rank in victims:
        rank.kill()
    codes = job.wait()  # a rank that was spared must end by itself
    if min(codes) >= 0:
        return None
    saving = sorted(name[1:].removesuffix(".partial") for name, _ in saves_under_way(run) - stale)
    return {
        "moment": "saving" if saving else "training" if "Training" in job.output else "starting",
        "unfinished_save": saving[0] if saving else None,
        "newest_checkpoint": checkpoints(run)[-1].name if checkpoints(run) else None,
        "exit_codes": codes,
    }


def run_unbroken(job: Job, run: Path) -> dict[str, float]:
    """How long the parts of a run take here."""
    began = time.monotonic()
    wait_for(lambda: not job.running or (run / "log.jsonl").exists())
    start = time.monotonic() - began
    wait_for(lambda: not job.running or saves_under_way(run), pause=0.0005)
    began = time.monotonic()
    wait_for(lambda: not saves_under_way(run), pause=0.0005)
    save = time.monotonic() - began
    job.ends_with(0)
    return {"start": start, "save": save, "step": sum(logged(run, "seconds")) / STEPS}


def try_backend(backend: str, settings: Settings, folder: Path) -> list[dict[str, Any]]:
    def start(run: Path) -> Job:
        words = ["train", f"model={folder / 'model'}", f"data.source={folder / 'puzzles'}", f"output={run}", *RECIPE]
        return Job(words, backend, env={"VCOG_CACHE": f"{run}-cache"})

    chance, unbroken = random.Random(f"{settings.seed}/{backend}"), folder / backend
    seconds, results = run_unbroken(start(unbroken), unbroken), []  # type: ignore[var-annotated]
    while left := getattr(settings.kills, backend) - sum(len(result["kills"]) for result in results):
        run = folder / f"{backend}-{len(results)}"
        steps = sorted(chance.sample(range(1, STEPS + 1), min(left, settings.kills_per_run)))
        kills = [kill for step in steps if (kill := kill_once(start(run), run, chance, step, seconds))]
        start(run).ends_with(0)
        same = {
            "weights_differ_by": distance(run, unbroken),
            "same_losses": logged(run, "loss") == logged(unbroken, "loss"),
        }
        results.append({"backend": backend, **same, "kills": kills})
        print(json.dumps(results[-1]), flush=True)
    return results


def main() -> int:
    from tiny import save_tiny_model

    settings = read_settings(Settings)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_tiny_model("qwen2_vl", folder / "model")
        vcog(
            ["generate", "count=10", "validation_count=3", "levels=1,2", "cell_size=64", f"output={folder / 'puzzles'}"]
        )
        Job(["--version"]).ends_with(0)  # starts the server, so that its imports are not timed as a run's start
        runs = [run for backend, count in settings.kills if count for run in try_backend(backend, settings, folder)]
    exact = [run for run in runs if run["weights_differ_by"] == 0 and run["same_losses"]]
    summary = {
        "kills": sum(len(run["kills"]) for run in runs),
        "kills_ending_bit_for_bit": sum(len(run["kills"]) for run in exact),
        "moments": Counter(kill["moment"] for run in runs for kill in run["kills"]),
    }
    print(json.dumps(summary))
    settings.output.write_text(
        json.dumps({"format": 1, "seed": settings.seed, **summary, "runs": runs}, indent=2) + "\n"
    )
    return len(exact) < len(runs)


if __name__ == "__main__":
    sys.exit(main())
