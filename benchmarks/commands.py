"""Times the other commands as users call them, start-up included, on small and large inputs.

    python benchmarks/commands.py output=FILE.json data=FOLDER run=RUN

FOLDER holds vcog-bench, mars-ib, raven-paper560 and tables. RUN is any finished run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from command_line import read_settings

from vcog_train.config import Section
from vcog_train.files import write_json


class Settings(Section):
    output: Path
    data: Path
    run: Path


def commands(data: Path, run: Path) -> dict[str, list[object]]:
    few, mars, raven = (f"data.source={data / name}" for name in ("mars-ib", "vcog-bench/marsvqa", "raven-paper560"))
    images = sorted((data / "mars-ib/set3").glob("mars_1_*"))
    solver = ["eval", "model=solver", "data.split=none", "output=out"]
    return {
        "--help": ["--help"],
        "prepare 30": ["prepare", few, "output=out"],
        "prepare 480": ["prepare", mars, "output=out"],
        "prepare 560 RAVEN": ["prepare", raven, "output=out"],
        "generate 10": ["generate", "count=10", "output=out"],
        "generate 5000": ["generate", "count=5000", "output=out"],
        "solver 30": [*solver, few],
        "solver 480": [*solver, mars],
        "score 480": ["score", data / "tables/gpt4o-0shot-marsvqa.json"],
        "ask solver": ["ask", "model=solver", *images],
        "ask run": ["ask", f"model={run}", *images],
        "export adapter": ["export", run, "output=out"],
        "export merged": ["export", run, "output=out", "merge=true"],
    }


if __name__ == "__main__":
    settings = read_settings(Settings)
    seconds = {}
    for name, words in commands(settings.data.resolve(), settings.run.resolve()).items():
        with tempfile.TemporaryDirectory() as folder:
            command, environment = [sys.executable, "-m", "vcog_train", *map(str, words)], {"VCOG_CACHE": folder}
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, capture_output=True)
            seconds[name] = round(time.perf_counter() - start, 2)
        print(f"{name:20}{seconds[name]:8.2f} s", flush=True)
    write_json(settings.output, {"seconds": seconds})
