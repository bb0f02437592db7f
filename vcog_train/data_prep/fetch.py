"""Turns a folder, a zip or `hf:OWNER/NAME` into a local folder. A table is read where it lies."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from filelock import FileLock

from vcog_train import tables
from vcog_train.config.data import listed
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, file_digest, staged

MAX_ARCHIVE_BYTES = 50 * 2**30
MAX_ARCHIVE_ENTRIES = 2_000_000
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def fetch(source: str) -> Path:
    if source.startswith("hf:"):
        # Which files to download is for the formats to say, and their readers import this module.
        from vcog_train.data_prep.hub.contents import download

        return download(source.removeprefix("hf:"))
    path = Path(source).expanduser()
    if not path.exists():
        if len(listed(source)) > 1:
            raise UserError(f"data.source={source} names several sources, which only `vcog eval` takes: give one")
        raise UserError(
            f"data.source={source} does not exist. Give a table, a folder, a zip, hf:OWNER/NAME or 'generated'"
        )
    if path.is_dir() or path.suffix.lower() in tables.SUFFIXES:
        return path.resolve() if path.is_dir() else path.absolute()  # a link's images lie beside the link
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".txt"):
        raise UserError(f"{path} is not read as a table: save it as one of {', '.join(tables.SUFFIXES)}")
    return unpack(path)


def unpack(archive: Path) -> Path:
    """Unpack into the cache, once for each distinct archive."""
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = _checked_entries(archive, opened.infolist())
            # The archive's name is kept as a folder, since it may be all that says which item set this is.
            folder = cache_folder("zips") / file_digest(archive) / archive.stem
            with FileLock(f"{folder.parent}.lock"):
                if not folder.exists():
                    with staged(folder) as stage:
                        opened.extractall(stage, entries)
    except _UNREADABLE as error:
        raise UserError(f"{archive} is not a readable zip file: {error}") from None
    return folder


def entries_of(archive: Path) -> list[zipfile.ZipInfo]:
    """Its files, with nothing unpacked."""
    try:
        with zipfile.ZipFile(archive) as opened:
            return _files(opened.infolist())
    except _UNREADABLE as error:
        raise UserError(f"{archive} is not a readable zip file: {error}") from None


def _files(entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    for entry in entries:
        entry.filename = entry.filename.replace("\\", "/")  # as some Windows tools write them
    return [entry for entry in entries if not entry.is_dir()]


def _checked_entries(archive: Path, entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    if len(entries) > MAX_ARCHIVE_ENTRIES:
        raise UserError(f"{archive} has more than {MAX_ARCHIVE_ENTRIES:,} entries, the limit: unpack it yourself")
    if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise UserError(f"{archive} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB, the limit: unpack it yourself")
    files = _files(entries)
    for entry in files:
        path = PurePosixPath(entry.filename)
        if path.is_absolute() or ".." in path.parts:
            raise UserError(f"{archive} holds a path that leads out of its folder: {entry.filename}")
    return files
