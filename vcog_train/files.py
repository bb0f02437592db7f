"""Reading users' text files, and writing outputs so that they are either whole or absent."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vcog_train.errors import UserError

MAX_TEXT_BYTES = 2**30


def cache_folder(name: str) -> Path:
    root = os.environ.get("VCOG_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "vcog-train"
    folder = Path(root).expanduser() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a file" if path.is_dir() else f"{path} does not exist")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is larger than 1 GiB, the limit for a text file")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """One of our own JSON files, unless a later release wrote it."""
    data = read_json(path)
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int):
        raise UserError(f"{path} has no format number, so vcog-train did not write it")
    if found > version:
        raise UserError(f"{path} has format {found}, and this release reads up to {version}: upgrade vcog-train")
    return data


def read_records(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The objects of a JSON list or of a JSON Lines file, each with its place for messages."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        records = [(f"{path}, entry {number}", record) for number, record in enumerate(read_json(path), 1)]
    else:
        records = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                records += [(f"{path}, line {number}", json.loads(line))] if line.strip() else []
            except json.JSONDecodeError as error:
                raise UserError(
                    f"{path}, line {number}: not valid JSON ({error.msg}); expected one object per line, or one list"
                ) from None
    if not records:
        raise UserError(f"{path} is empty")
    for place, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected an object in braces")
    return records


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def write_bytes(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    # A model's reply can hold half of a surrogate pair. Written as \udXXX it is still valid inside JSON.
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def require_unused(output: Path) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} already exists and is not empty: choose another output=, or delete it")


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """Keep other jobs away from an output. The system drops the lock if this process dies."""
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"another job is writing to {output}: wait for it, or choose another output=") from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        lock.release()


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A folder that becomes `output` only if the block ends well. The caller holds a lock on `output`."""
    output = output.resolve()
    stage = output.with_name(f".{output.name}.partial")
    shutil.rmtree(stage, ignore_errors=True)  # what a killed job left
    stage.mkdir(parents=True)
    try:
        yield stage
        stage.replace(output)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def new_folder(output: Path) -> Iterator[Path]:
    require_unused(output)
    with exclusive(output), staged(output) as stage:
        yield stage
