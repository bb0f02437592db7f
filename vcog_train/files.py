"""Reading users' text files, and writing outputs so that they are either whole or absent."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vcog_train.errors import UserError

StrPath = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**30
PROBE = ".probe-"  # starts the names of the files by which ranks find out whether they share a disk

_LOCK, _STAGE = ".vcog.lock", ".vcog.stage"  # inside an output folder
_STAGED_FILES, _MOVING = "files", "moving.json"  # inside its stage
_LITTER = (
    *(".*.lock", ".*.partial", _STAGE, f"{PROBE}*"),
    *("lost+found", ".Trash-*", ".nfs*", ".snapshot", ".zfs"),
    *(".DS_Store", "._*", ".Trashes", ".Spotlight-V100", ".fseventsd", ".TemporaryItems"),
    *("Thumbs.db", "desktop.ini", "System Volume Information", "$RECYCLE.BIN"),
    *(".gitkeep", ".keep", ".ipynb_checkpoints"),
)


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


def overwrite(path: Path, text: str) -> None:
    """For a file that the user named, which may be a link, or mounted into a folder that takes no other file."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_text(path, text)
    except OSError as error:
        if not path.is_file() or error.errno not in (errno.EBUSY, errno.EROFS, errno.EACCES):
            raise
        path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def is_litter(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _LITTER)


def contents(folder: Path) -> set[str]:
    """The names of what a folder really holds: not our locks, what a killed job left, or the system's litter."""
    if not folder.is_dir():
        return set()
    return {path.name for path in folder.iterdir() if not is_litter(path.name)} - _half_moved(folder)


def require_unused(output: Path) -> None:
    if output.exists() and (not output.is_dir() or contents(output)):
        raise UserError(f"{output} already exists and is not empty: choose another output=, or delete it")


def require_whole(folder: Path) -> None:
    """For readers of an output that no single file marks as finished."""
    if _half_moved(folder):
        raise UserError(f"{folder} is only partly written, since its job was killed: repeat the command that made it")


@contextmanager
def removed_if_unused(folder: Path) -> Iterator[None]:
    """A folder that the block creates and leaves empty is taken away again."""
    is_new = not folder.exists()
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def exclusive(output: Path, patience: float = 0) -> Iterator[None]:
    """Keep other jobs away from an output folder. The lock is inside it, since a volume's parent may be read-only."""
    output = output.resolve()
    with removed_if_unused(output), _locked(output / _LOCK, output, patience):
        _clear_stage(output)  # what a killed job left
        yield


@contextmanager
def _locked(path: Path, output: Path, patience: float = 0) -> Iterator[None]:
    """Waits for `patience` seconds. The system drops the lock if this process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, timeout=patience)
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
    """A folder that becomes `output` only if the block ends well. For a place of our own, whose lock is held."""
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
def new_folder(output: Path, last: Collection[str] = ()) -> Iterator[Path]:
    """A folder whose files reach the user's `output` only if the block ends well.

    An `output` that exists may be a mount point or a shell's working directory, so it is filled and never replaced.
    That takes several steps. `last` names the files by which readers know such an output, and those go in last.
    """
    require_unused(output)
    place = output.resolve()
    if not place.exists():
        with _locked(place.with_name(f".{place.name}.lock"), place), staged(place) as stage:
            require_unused(output)
            yield stage
        return
    with exclusive(place):
        require_unused(output)
        stage = place / _STAGE / _STAGED_FILES
        try:
            stage.mkdir(parents=True)
            yield stage
            _move_in(stage, place, last)
        finally:
            _clear_stage(place)


def _move_in(stage: Path, output: Path, last: Collection[str]) -> None:
    names = sorted((path.name for path in stage.iterdir()), key=lambda name: (name in last, name))
    if taken := [name for name in names if os.path.lexists(output / name)]:
        raise UserError(f"{output / taken[0]} appeared while this job ran, and is not replaced: choose another output=")
    write_json(output / _STAGE / _MOVING, names)
    for name in names:
        (stage / name).rename(output / name)
    (output / _STAGE / _MOVING).unlink()


def _half_moved(output: Path) -> set[str]:
    """What an unfinished `_move_in` has put into `output`."""
    stage = output / _STAGE
    names = read_json(stage / _MOVING) if (stage / _MOVING).is_file() else ()
    moved = {name for name in names if not (stage / _STAGED_FILES / name).exists()}
    return moved & {path.name for path in output.iterdir()} if moved else moved


def _clear_stage(output: Path) -> None:
    """Moves back before it deletes, so that a kill at any point leaves a state that `_half_moved` reads rightly."""
    stage = output / _STAGE
    for name in _half_moved(output):
        (output / name).rename(stage / _STAGED_FILES / name)
    if stage.exists():
        (stage / _MOVING).unlink(missing_ok=True)
        shutil.rmtree(stage, ignore_errors=True)
