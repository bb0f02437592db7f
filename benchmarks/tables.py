"""What a table costs: the memory of reading a large one, and `prepare` from a table against the same from folders.

    python benchmarks/tables.py [rows=100000] [prepared=5000] [output=FILE.json]

Times are CPU seconds of the command and its workers. Pictures are small, so that the table's own cost shows.
"""

import json
import os
import random
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from vcog_train.puzzles.images import png_bytes

SCORED = 20


def cost(cache: Path, *words: str) -> dict[str, float]:
    command = [sys.executable, "-m", "vcog_train", *words]
    process = subprocess.Popen(command, env=os.environ | {"VCOG_CACHE": str(cache)}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed")
    return {"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1), "peak_mib": round(usage.ru_maxrss / 1024)}


def write_large(path: Path, rows: int, side: int) -> None:
    """Five pictures of noise in each row, which no compression shrinks."""
    pool = [
        png_bytes(Image.frombytes("RGB", (side, side), random.Random(n).randbytes(3 * side**2))) for n in range(997)
    ]
    records = (
        {
            "id": n,
            "image": pool[n % 997],
            "options": [pool[(n + i) % 997] for i in range(1, 5)],
            "answer": "ABCD"[n % 4],
        }
        for n in range(rows)
    )
    schema = pa.schema(
        {"id": pa.int64(), "image": pa.binary(), "options": pa.list_(pa.binary()), "answer": pa.string()}
    )
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        while group := list(islice(records, 1000)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def reading(folder: Path, rows: int, side: int) -> dict[str, float]:
    table = folder / f"noise-{side}.parquet"
    write_large(table, rows, side)
    words = ["eval", "model=random", f"data.source={table}", f"data.limit={SCORED}", f"output={folder / str(side)}"]
    return {"rows": rows, "table_mib": round(table.stat().st_size / 2**20), **cost(folder / "cache", *words)}


def preparing(folder: Path, count: int, name: str) -> dict[str, dict[str, float]]:
    source, cache = folder / name, folder / "cache"
    return {
        "generate": cost(cache, "generate", f"count={count}", "cell_size=32", f"output={source}"),
        "prepare": cost(cache, "prepare", f"data.source={source}", f"output={folder / f'from-{name}'}"),
    }


def main() -> None:
    settings = {"rows": "100000", "prepared": "5000"} | dict(word.split("=", 1) for word in sys.argv[1:])
    with TemporaryDirectory() as scratch:
        results = {
            "read": [reading(Path(scratch), int(settings["rows"]), side) for side in (8, 24)],
            "prepared": int(settings["prepared"]),
            "folders": preparing(Path(scratch), int(settings["prepared"]), "folders"),
            "table": preparing(Path(scratch), int(settings["prepared"]), "table.parquet"),
        }
    text = json.dumps(results, indent=2)
    print(text)
    if "output" in settings:
        Path(settings["output"]).write_text(text + "\n")


if __name__ == "__main__":
    main()
