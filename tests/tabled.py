"""Writes puzzles as tables, in each form that users keep them in."""

import base64
import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from vcog_train.puzzles.images import png_bytes
from vcog_train.puzzles.puzzle import LETTERS

FORMS = ("csv", "tsv", "jsonl", "json", "parquet", "saved", "imagefolder", "cells")


def noise(seed, side=24):
    """No two are near-copies."""
    small = Image.frombytes("RGB", (6, 6), random.Random(seed).randbytes(108))
    return small.resize((side, side), Image.Resampling.NEAREST)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps({"version": 1, "data": rows}, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            names = list(dict.fromkeys(name for row in rows for name in row))
            writer = csv.DictWriter(file, names, delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writeheader()
            writer.writerows(rows)
    return path


def as_base64(image):
    return base64.b64encode(png_bytes(image)).decode()


def own_rows(count, first=0, **columns):
    """With images in base64 and two options. A column's value may be a function of the row's number."""
    return [
        {"id": f"p{n}", "image": as_base64(noise(n)), "A": as_base64(noise(f"a{n}")), "B": as_base64(noise(f"b{n}"))}
        | {"answer": "AB"[n % 2]}
        | {name: value(n) if callable(value) else value for name, value in columns.items()}
        for n in range(first, first + count)
    ]


def write_puzzles(puzzles, form, folder):
    """Returns the source."""
    (folder / "img").mkdir(parents=True)

    def cell(image, name):
        if form == "tsv":
            return as_base64(image)
        if form in ("parquet", "saved"):
            return {"bytes": png_bytes(image), "path": None}
        (folder / f"img/{name}.png").write_bytes(png_bytes(image))
        return f"img/{name}.png"

    rows = []
    for n, puzzle in enumerate(puzzles):
        matrix, options = puzzle.matrix.load(), [cell(o.load(), f"{n}_{i}") for i, o in enumerate(puzzle.options)]
        row = {"index" if form == "tsv" else "id": puzzle.id, "answer": LETTERS[puzzle.key]}
        if form == "cells":
            xs, ys = ([round(side * step / 3) for step in range(4)] for side in matrix.size)
            boxes = [(xs[i % 3], ys[i // 3], xs[i % 3 + 1], ys[i // 3 + 1]) for i in range(8)]
            row["cells"] = [cell(matrix.crop(box), f"{n}_c{i}") for i, box in enumerate(boxes)]
        else:
            row["file_name" if form == "imagefolder" else "image"] = cell(matrix, n)
        lists = "options_file_names" if form == "imagefolder" else "options"
        rows.append(row | (dict(zip(LETTERS, options, strict=False)) if form in ("csv", "tsv") else {lists: options}))
    if form == "saved":
        import datasets

        table = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image()).class_encode_column("answer")
        table.save_to_disk(str(folder / "saved"), num_shards=2)
        return folder / "saved"
    if form == "imagefolder":
        return write_rows(folder / "metadata.jsonl", rows).parent
    return write_rows(folder / f"table.{'jsonl' if form == 'cells' else form}", rows)
