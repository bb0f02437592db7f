"""The prepared folder: Parquet files that `datasets.load_dataset` opens, and a manifest."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from vcog_train.chat import DIRECT, THINK, Prompt, Sample, prompt_messages, text_message, write_reply
from vcog_train.data_prep.splits import SPLITS
from vcog_train.errors import UserError
from vcog_train.files import file_digest, read_versioned, write_json, write_text
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import LETTERS, Puzzle, Reasoning
from vcog_train.suites import benchmark_named

FORMAT = 2  # since 2, a row's record has its matrix's sketch
MANIFEST = "manifest.json"

_ROWS_PER_GROUP = 256
_FACTS = ("id", "benchmark", "template", "level", "layout", "distractors")
_PARTS = pa.list_(pa.struct([("type", pa.string()), ("text", pa.string())]))
_MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", _PARTS)]))
_SCHEMA = pa.schema(
    [
        *((name, pa.int64() if name == "level" else pa.string()) for name in _FACTS),
        ("images", pa.list_(pa.struct([("bytes", pa.binary()), ("path", pa.string())]))),
        ("messages", _MESSAGES),
        ("messages_no_reasoning", _MESSAGES),
        ("answer", pa.string()),
        ("record", pa.string()),  # JSON: what it takes to render the puzzle again in another order
    ],
    metadata={
        "huggingface": json.dumps({"info": {"features": {"images": {"feature": {"_type": "Image"}, "_type": "List"}}}})
    },
)


@dataclass(frozen=True, repr=False)
class Prepared:
    folder: Path
    manifest: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Prepared(folder={str(self.folder)!r}, counts={self.manifest['counts']})"

    @classmethod
    def open(cls, folder: Path) -> "Prepared":
        return cls(folder, read_versioned(folder / MANIFEST, FORMAT))

    @classmethod
    def is_whole(cls, folder: Path) -> bool:
        try:
            prepared = cls.open(folder)
            return all(map(prepared._is_intact, prepared.manifest["files"]))
        except UserError:
            return False

    def _is_intact(self, split: str) -> bool:
        path = self.folder / f"{split}.parquet"
        return path.is_file() and file_digest(path) == self.manifest["files"][split]

    def noting(self, **facts: Any) -> "Prepared":
        """Adds to the manifest what could only be worked out by reading the puzzles back."""
        write_json(self.folder / MANIFEST, self.manifest | facts)
        return self.open(self.folder)

    def puzzles(self, split: str) -> list[Puzzle]:
        return list(self.stream(split))

    def stream(self, split: str) -> Iterator[Puzzle]:
        if split not in self.manifest["files"]:
            return
        path = self.folder / f"{split}.parquet"
        if not self._is_intact(split):
            raise UserError(f"{path} is missing, corrupt or has changed since it was prepared: prepare it again")
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(_ROWS_PER_GROUP, columns=[*_FACTS, "images", "answer", "record"]):
                yield from (_puzzle(row, split) for row in batch.to_pylist())


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and any((folder / f"{split}.parquet").exists() for split in SPLITS)


def write_split(folder: Path, split: str, samples: Iterable[Sample], think: bool) -> None:
    rows = (_row(sample, think) for sample in samples)
    group = list(islice(rows, _ROWS_PER_GROUP))
    if not group:  # `datasets` cannot open an empty split
        return
    with pq.ParquetWriter(folder / f"{split}.parquet", _SCHEMA) as writer:
        while group:
            writer.write_table(pa.Table.from_pylist(group, _SCHEMA))
            group = list(islice(rows, _ROWS_PER_GROUP))


def write_manifest(folder: Path, manifest: dict[str, Any]) -> Prepared:
    files = {split: file_digest(path) for split in SPLITS if (path := folder / f"{split}.parquet").exists()}
    configs: dict[str, list[dict[str, str]]] = {}
    for split in files:  # the out-of-domain tests are configurations of their own, apart from `test`
        config, name = (split, "test") if split in ("ood", "raven") else ("default", split)
        configs.setdefault(config, []).append({"split": name, "path": f"{split}.parquet"})
    header = yaml.safe_dump({"configs": [{"config_name": name, "data_files": data} for name, data in configs.items()]})
    licences = "\n\n".join(benchmark_named(name).licence_note for name in manifest["benchmarks"])
    write_text(folder / "README.md", f"---\n{header}---\n# Matrix puzzles prepared by vcog-train\n\n{licences}\n")
    write_json(folder / MANIFEST, {"format": FORMAT, **manifest, "files": files})
    return Prepared.open(folder)


def _row(sample: Sample, think: bool) -> dict[str, Any]:
    puzzle = sample.puzzle

    def messages(prompt: Prompt) -> list[dict[str, Any]]:
        reply = write_reply(sample, prompt.think and puzzle.reasoning is not None)
        return [*prompt_messages(prompt, sample.letters), text_message("assistant", reply)]

    record = {
        "order": sample.order,
        "names": [picture.name for picture in sample.pictures],
        "digests": [picture.digest for picture in sample.pictures],
        "descriptions": puzzle.descriptions,
        "reasoning": puzzle.reasoning and asdict(puzzle.reasoning),
        "scenes": puzzle.scenes,
        "sketch": puzzle.sketch and base64.b64encode(puzzle.sketch).decode(),
    }
    return {
        **{name: getattr(puzzle, name) for name in _FACTS},
        "images": [{"bytes": picture.png, "path": None} for picture in sample.pictures],
        "messages": messages(THINK if think else DIRECT),
        "messages_no_reasoning": messages(DIRECT),
        "answer": sample.answer,
        "record": json.dumps(record),
    }


def _puzzle(row: dict[str, Any], split: str) -> Puzzle:
    record = json.loads(row["record"])
    pngs = (image["bytes"] for image in row["images"])
    matrix, *shown = map(Picture.from_stored, record["names"], pngs, record["digests"])
    order, reasoning = record["order"], record["reasoning"]
    return Puzzle(
        **{name: row[name] for name in _FACTS},
        matrix=matrix,
        options=tuple(shown[order.index(option)] for option in range(len(order))),
        key=order[LETTERS.index(row["answer"])],
        descriptions=record["descriptions"] and tuple(record["descriptions"]),
        reasoning=reasoning and Reasoning(reasoning["opening"], tuple(reasoning["verdicts"]), reasoning["closing"]),
        scenes=record["scenes"],
        split=split,
        sketch=base64.b64decode(record.get("sketch") or "") or None,
    )
