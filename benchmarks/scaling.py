"""Measures the time and peak memory of prepare, train and eval at 1x and 10x the data.

    python benchmarks/scaling.py output=FILE.json [count=200] [test_count=50]

The model is the tests' tiny Qwen2-VL, so that what is measured is the handling of data and not the model's
arithmetic. Each command is a fresh process with one thread for torch, and each size starts with an empty cache.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from command_line import read_settings

from vcog_train.config import Section

TESTS = Path(__file__).parents[1] / "tests"
SAVE_MODEL = "import sys, tiny; tiny.save_tiny_model('qwen2_vl', sys.argv[1])"


class Settings(Section):
    output: Path
    count: int = 200  # training puzzles at 1x
    test_count: int = 50


def measure(words: list[str], cache: Path) -> dict[str, float]:
    """Memory is the sum over the command's processes, sampled ten times a second."""
    env = os.environ | {"VCOG_CACHE": str(cache), "OMP_NUM_THREADS": "1"}
    before, peak, load = os.times(), 0, os.getloadavg()[0]
    process = psutil.Popen([sys.executable, "-m", "vcog_train", *words], env=env, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    after = os.times()
    if process.returncode:
        sys.exit(f"vcog {' '.join(words)} failed")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return {
        "wall_seconds": round(after.elapsed - before.elapsed, 1),
        "cpu_seconds": round(cpu, 1),
        "peak_mb": round(peak / 1e6),
        "load_before": round(load, 1),
    }


def at_size(factor: int, settings: Settings, model: Path, folder: Path) -> dict[str, object]:
    count, test_count = settings.count * factor, settings.test_count * factor
    source, prepared, run, cache = (folder / name for name in ("source", "prepared", "run", "cache"))
    measure(["generate", f"count={count}", f"test_count={test_count}", "levels=1,2", f"output={source}"], cache)
    commands = {
        "prepare": [f"data.source={source}", f"output={prepared}"],
        "train": [
            f"model={model}",
            f"data.source={prepared}",
            "train.epochs=1",
            "train.precision=fp32",
            f"output={run}",
        ],
        "eval": [f"model={run}", "eval.max_new_tokens=32", "eval.precision=fp32", f"output={folder / 'scores'}"],
    }
    figures = {name: measure([name, *words], cache) for name, words in commands.items()}
    return {"train_puzzles": count, "test_puzzles": test_count, **figures}


def main() -> None:
    settings = read_settings(Settings)
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "model"
        subprocess.run([sys.executable, "-c", SAVE_MODEL, model], cwd=TESTS, check=True)
        sizes = {f"{factor}x": at_size(factor, settings, model, Path(name) / str(factor)) for factor in (1, 10)}
    text = json.dumps({"format": 1, "cores": len(os.sched_getaffinity(0)), **sizes}, indent=2)
    print(text)
    settings.output.write_text(text + "\n")


if __name__ == "__main__":
    main()
