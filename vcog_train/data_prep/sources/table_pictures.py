"""The pictures that a table's cells name or hold: paths, bytes and base64."""

import base64
import binascii
import hashlib
import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from PIL import Image

from vcog_train.config import Data
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, file_digest
from vcog_train.puzzles.images import FORMATS, SUFFIXES, UNREAD_SUFFIXES, Picture, check_size, load_image

_URL = re.compile(r"[a-z][a-z0-9+.-]{1,20}://", re.IGNORECASE)
# How PNG, JPEG, GIF, WebP, BMP, TIFF and AVIF files begin.
_BASE64 = re.compile(r"(data:[\w/+.-]*;base64,)|(?=iVBORw0KGgo|[/_]9j[/_]|R0lGOD|UklGR|Qk|SUkq|TU0A|AAAA)[\w+/\s-]{64}")
_LONGEST_PATH = 1000


@dataclass(frozen=True, slots=True)
class Embedded:
    """Loads an image that a table held. It waits in a file of the cache, so that memory holds no pictures."""

    file: Path
    start: int
    size: int
    place: str
    name: str

    def __call__(self) -> Image.Image:
        return load_image(self._bytes(), f"{self.place}: {self.name}")

    @property
    def digest(self) -> str:
        """What `file_digest` gives for the same bytes."""
        return hashlib.sha256(self._bytes()).hexdigest()[:32]

    def _bytes(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)


def is_picture(cell: object) -> bool:
    """As against an option's text."""
    if not isinstance(cell, str):
        return isinstance(cell, bytes | dict)
    suffix = "." + cell[-8:].rpartition(".")[2].lower()
    return _is_base64(cell) or ("." in cell and (suffix in SUFFIXES or suffix in UNREAD_SUFFIXES))


def _is_base64(cell: str) -> bool:
    return _BASE64.match(cell) is not None and "." not in cell[-6:]


class TablePictures:
    """Those of one table. `within` is the download or the unpacked zip that holds it, which it may not lead out of."""

    def __init__(self, table: Path, within: Path | None, data: Data) -> None:
        self._table, self._data = table, data
        self._root = _image_root(table, within, data.image_root)
        self._allowed = [folder.resolve() for folder in (within, self._root)] if within else None
        self._spool: BinaryIO | None = None
        self._partial = cache_folder("tables") / f".{uuid.uuid4().hex}.partial"

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Embedded pictures can be loaded once this block has ended well."""
        try:
            yield
            if self._spool:
                self._spool.close()
                self._partial.replace(self._stored)  # a job that is reading it finds the same bytes there afterwards
        finally:
            self.discard()

    def discard(self) -> None:
        if self._spool:
            self._spool.close()
        self._spool = None
        self._partial.unlink(missing_ok=True)

    def has_file(self, cell: object) -> bool:
        """For a path with no suffix, which could otherwise pass for a text."""
        return (
            isinstance(cell, str)
            and "/" in cell
            and self._is_allowed(self._root / cell)
            and _is_file(self._root / cell)
        )

    def read(self, cell: object, name: str, place: str) -> Picture:
        """`name` is for a picture that comes with none."""
        if isinstance(cell, dict):  # as `datasets` stores an image
            path = cell.get("path")
            name = PureWindowsPath(path).name if isinstance(path, str) and path else name
            cell = cell.get("bytes") or path or cell.get("src") or cell.get("url")
        if isinstance(cell, str) and _is_base64(cell):
            cell = _decoded(cell, name)
        if isinstance(cell, bytes):
            self._check(io.BytesIO(cell), name)
            return Picture(name, self._embedded(cell, name, place))
        if not isinstance(cell, str) or len(cell) > _LONGEST_PATH or "\0" in cell:
            raise UserError(f"{name} is not an image's path, bytes or base64")
        return Picture.from_file(self._file(cell))

    def _file(self, cell: str) -> Path:
        if _URL.match(cell):
            raise UserError(f"{cell} is a URL, and none is fetched: download the images, and give their paths")
        path = self._root / cell.replace("\\", "/")
        if cell.startswith("~/"):
            path = Path(cell).expanduser()
        if not self._is_allowed(path):
            raise UserError(f"{cell} leads out of the data set, and a download or a zip may use only its own files")
        if not _is_file(path):
            raise UserError(f"the image {cell} is not in {self._root} (data.image_root says where paths start)")
        self._check(path, cell)
        return path

    def _is_allowed(self, path: Path) -> bool:
        return self._allowed is None or any(map(path.resolve().is_relative_to, self._allowed))

    def _check(self, image: Path | BinaryIO, name: str) -> None:
        """The header alone, and not even that where `data.limit` will leave most rows unused."""
        if self._data.limit:
            return
        try:
            with Image.open(image, formats=FORMATS) as opened:
                check_size(opened.size, name)
        except (OSError, SyntaxError):
            raise UserError(f"{name} is corrupt or is not an image ({', '.join(FORMATS)})") from None
        except Image.DecompressionBombError:
            raise UserError(f"{name} has far more pixels than the limit for an image: scale it down") from None

    @cached_property
    def _stored(self) -> Path:
        return self._partial.with_name(digest_of([file_digest(self._table), self._data.columns.model_dump()]))

    def _embedded(self, image: bytes, name: str, place: str) -> Embedded:
        self._spool = self._spool or self._partial.open("wb")
        start = self._spool.tell()
        return Embedded(self._stored, start, self._spool.write(image), place, name)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)


def _decoded(cell: str, name: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(cell.rpartition(",")[2] + "==")  # which takes the standard alphabet too
    except (binascii.Error, ValueError):
        raise UserError(f"{name} is not valid base64, or was cut short (a spreadsheet cuts long cells)") from None


def _image_root(table: Path, within: Path | None, given: str | None) -> Path:
    if given is None:
        return table.parent
    starts = [within, table.parent, Path.cwd()] if within else [Path.cwd(), table.parent]
    root = next((start / given for start in starts if (start / given).is_dir()), None)
    if root is None:
        raise UserError(f"data.image_root={given} is not a folder")
    return root
