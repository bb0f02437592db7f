"""The prepared folder: Parquet files that `datasets.load_dataset` opens, and a manifest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from vcog_train.chat import Sample
from vcog_train.data_prep.manifest import MANIFEST, Manifest
from vcog_train.data_prep.rows import SCHEMA, StoredRow, puzzle_of, row_of
from vcog_train.data_prep.splits import SPLITS
from vcog_train.errors import UserError
from vcog_train.files import StrPath, file_digest, write_text
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import RAVEN_SPLIT, benchmark_named

_ROWS_PER_GROUP = 256


@dataclass(frozen=True, repr=False)
class Prepared:
    """A prepared folder. It also serves as that folder's path."""

    folder: Path
    manifest: Manifest

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Prepared(folder={str(self.folder)!r}, counts={self.manifest.counts})"

    @classmethod
    def open(cls, folder: StrPath) -> "Prepared":
        return cls(Path(folder), Manifest.read(Path(folder) / MANIFEST))

    @classmethod
    def is_intact(cls, folder: Path) -> bool:
        try:
            prepared = cls.open(folder)
            return all(map(prepared._has_intact, prepared.manifest.files))
        except UserError:
            return False

    def _has_intact(self, split: str) -> bool:
        path = self.folder / f"{split}.parquet"
        return path.is_file() and file_digest(path) == self.manifest.files[split]

    def puzzles(self, split: str) -> list[Puzzle]:
        return list(self.stream(split))

    def stream(self, split: str) -> Iterator[Puzzle]:
        if split not in self.manifest.files:
            return
        path = self.folder / f"{split}.parquet"
        if not self._has_intact(split):
            raise UserError(f"{path} is missing, corrupt or has changed since it was prepared: prepare it again")
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(_ROWS_PER_GROUP, columns=list(StoredRow.__annotations__)):
                yield from (puzzle_of(row, split) for row in batch.to_pylist())


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and any((folder / f"{split}.parquet").exists() for split in SPLITS)


def write_split(folder: Path, split: str, samples: Iterable[Sample], think: bool) -> None:
    rows = (row_of(sample, think) for sample in samples)
    group = list(islice(rows, _ROWS_PER_GROUP))
    if not group:  # `datasets` cannot open an empty split
        return
    with pq.ParquetWriter(folder / f"{split}.parquet", SCHEMA) as writer:
        while group:
            writer.write_table(pa.Table.from_pylist(group, SCHEMA))
            group = list(islice(rows, _ROWS_PER_GROUP))


def write_manifest(folder: Path, manifest: Manifest) -> Prepared:
    """Finishes a folder whose splits are written. The digests of their files are added here."""
    files = {split: file_digest(path) for split in SPLITS if (path := folder / f"{split}.parquet").exists()}
    configs: dict[str, list[dict[str, str]]] = {}
    for split in files:  # the out-of-domain tests are configurations of their own, apart from `test`
        config, name = (split, "test") if split in ("ood", RAVEN_SPLIT) else ("default", split)
        configs.setdefault(config, []).append({"split": name, "path": f"{split}.parquet"})
    header = yaml.safe_dump({"configs": [{"config_name": name, "data_files": data} for name, data in configs.items()]})
    licences = "\n\n".join(benchmark_named(name).licence_note for name in manifest.benchmarks)
    write_text(folder / "README.md", f"---\n{header}---\n# Matrix puzzles prepared by vcog-train\n\n{licences}\n")
    manifest.model_copy(update={"files": files}).write(folder)
    return Prepared.open(folder)
