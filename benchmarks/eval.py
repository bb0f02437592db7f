"""Races our evaluation against stock `generate` at its best batch size, on real puzzles at a fixed reply length.

python benchmarks/eval.py output=FILE.json [data=SOURCE] [puzzles=N]
"""

import tempfile
from pathlib import Path
from typing import Any

from case import Case, Common
from command_line import read_settings

from vcog_train.chat import Sample
from vcog_train.files import write_json

# puzzles, new tokens, and the batch sizes that stock `generate` is tried at
SIZES = {"cpu": (32, 300, [16, 32]), "gpu": (480, 300, [120, 240, 480]), "rehearsal": (4, 8, [2, 4])}


class Settings(Common):
    puzzles: int | None = None


def race(case: Case, count: int | None = None) -> dict[str, Any]:
    usual, new_tokens, sizes = SIZES[case.name]
    count = count or usual
    rows = case.rows([Sample.shuffled(puzzle, 0) for puzzle in case.puzzles(count).puzzles("train")])
    job = {"rows": rows, "new_tokens": new_tokens}
    stock = case.run("eval_stock.py", job | {"tuned": True, "sizes": sorted({min(size, count) for size in sizes})})
    ours = case.run("eval_ours.py", job, cache="eval")
    # In bf16 a near tie can go either way, after which two long replies part for good.
    agreeing = [a[:20] == b[:20] for a, b in zip(ours.pop("replies"), stock.pop("replies"), strict=False)]
    best = min(stock["seconds"].values())
    return {
        **case.describe(),
        "puzzles": count,
        "new_tokens": new_tokens,
        "speedup_cold": best / ours["cold"],
        "speedup_warm": best / ours["warm"],
        "replies_that_begin_alike": sum(agreeing) / len(agreeing),
        "ours": ours,
        "stock": stock,
    }


if __name__ == "__main__":
    settings = read_settings(Settings)
    with tempfile.TemporaryDirectory() as scratch:
        result = race(Case.build(settings, Path(scratch)), settings.puzzles)
    write_json(settings.output, result)
    print(f"{result['speedup_cold']:.2f}x cold and {result['speedup_warm']:.2f}x warm")
