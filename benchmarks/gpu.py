"""Every GPU figure by one command, on a full-size Qwen2-VL-7B with random weights. It needs 20 GB of disk.

    python benchmarks/gpu.py output=FILE.json [data=SOURCE] [qwen=FOLDER] [swift=PYTHON] [case=rehearsal]

The output is rewritten after each part, and a part that fails records its error and lets the others go on.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from case import Case, Common
from command_line import read_settings
from contestants.timing import now

import eval as evaluation
import train
from vcog_train.files import write_json
from vcog_train.model.families import lora_modules
from vcog_train.model.loading import PretrainedVLM


class Settings(Common):
    swift: str | None = None
    parts: tuple[str, ...] = ("train", "eval", "bf16_in_24_gb", "four_bit_in_12_gb")


def product_rate(side: int) -> float:
    """FLOP a second in a large bf16 product."""
    matrix = torch.randn(side, side, dtype=torch.bfloat16, device="cuda" if torch.cuda.is_available() else "cpu")
    for repeats in (5, 50):  # the first warms up
        start = now()
        for _ in range(repeats):
            matrix @ matrix
        rate = repeats * 2 * side**3 / (now() - start)
    return rate


def training(case: Case, swift: str | None) -> dict[str, Any]:
    result, base = train.race(case, swift), PretrainedVLM.open(str(case.model), None)
    layers = map(base.meta_model.get_submodule, lora_modules(base.family, base.meta_model, ["language"]))
    # A frozen weight costs 2 FLOP forward and 2 backward for each token; the output layer only for targets.
    work = 4 * sum(layer.weight.numel() for layer in layers) * result["tokens_per_sample"]
    work += 4 * base.meta_model.lm_head.weight.numel() * result["targets_per_sample"]
    rate = product_rate(8192 if case.name == "gpu" else 256)
    return result | {"tflops": rate / 1e12, "share_of_ceiling": result["warm"]["puzzles_per_second"] * work / rate}


def small_card(case: Case, gigabytes: int, *more: str) -> dict[str, Any]:
    count, batch_size, *_ = train.SIZES[case.name]
    settings = [*train.our_settings(case.puzzles(count).folder, batch_size), "train.max_steps=2", *more]
    result = case.run("train_ours.py", {"settings": settings, "card_gib": gigabytes}, cache="train-0")
    return {"peak_gib": result["peak_gib"], "puzzles_per_second": batch_size / result["updates"][-1]}


def main(settings: Settings, scratch: Path) -> None:
    start = time.perf_counter()
    if settings.case != "rehearsal" and not torch.cuda.is_available():
        raise SystemExit("There is no GPU here. case=rehearsal runs the same steps on a tiny model.")
    case = Case.build(settings, scratch)
    parts: dict[str, Callable[[], dict[str, Any]]] = {
        "train": lambda: training(case, settings.swift),
        "eval": lambda: evaluation.race(case),
        "bf16_in_24_gb": lambda: small_card(case, 24),
        "four_bit_in_12_gb": lambda: small_card(case, 12, "train.quantize=4bit"),
    }
    results: dict[str, Any] = dict(case.describe())
    for name in settings.parts:
        try:
            results[name] = parts[name]()
        except RuntimeError as error:
            results[name] = {"error": str(error)}
        write_json(settings.output, results | {"seconds": time.perf_counter() - start})
        print(name, {key: value for key, value in results[name].items() if isinstance(value, float | str)})
    if failed := [name for name in settings.parts if "error" in results[name]]:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(read_settings(Settings), Path(folder))
