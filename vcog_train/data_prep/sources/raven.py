"""RAVEN and its variants as their generators write them: 8 context panels and then 8 options in one array."""

import zipfile
import zlib
from functools import lru_cache, partial
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from vcog_train.data_prep.sources.places import Format, Listing
from vcog_train.errors import UserError
from vcog_train.puzzles.images import MAX_PIXELS, Picture, check_size
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites.raven import RAVEN, RAVEN_CONFIGURATIONS, RAVEN_OPTIONS


def _is_raven_file(path: PurePath) -> bool:
    return path.name.lower().startswith("raven_") and path.suffix.lower() == ".npz"


def _read(listing: Listing) -> list[Puzzle]:
    return [_puzzle(listing.folder / name) for name in listing.files if _is_raven_file(PurePath(name))]


def _puzzle(path: Path) -> Puzzle:
    """Nothing in the file says which variant it is, so its benchmark and template are left for `variants`."""
    key = _raven_array(path, "target")
    if key.size != 1 or key.item() not in range(RAVEN_OPTIONS):
        raise UserError(f"{path}: the answer {key} is not among the options 0 to 7")
    matrix = Picture("question", partial(_raven_matrix, path), path)
    options = tuple(Picture(str(i), partial(_raven_option, path, i), path) for i in range(RAVEN_OPTIONS))
    configuration = f"{path.parent.name}_" if path.parent.name in RAVEN_CONFIGURATIONS else ""
    return Puzzle(configuration + path.stem, RAVEN.name, "", matrix, options, int(key.item()))


def annotation_of(puzzle: Puzzle) -> Path | None:
    """The XML file beside its own, if it was read from one of RAVEN's and there is one."""
    path = puzzle.matrix.path
    if path is None or not _is_raven_file(path):
        return None
    return next(filter(Path.is_file, map(path.with_suffix, (".xml", ".XML"))), None)


def _raven_array(path: Path, name: str) -> np.ndarray:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(f"{name}.npy").file_size > 2 * MAX_PIXELS:
                raise UserError(f"its matrix would have more than {MAX_PIXELS:,} pixels, the limit for an image")
            with archive.open(f"{name}.npy") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise UserError(f"{path} is corrupt or is not a RAVEN puzzle: {error}") from None


@lru_cache(maxsize=2)
def _raven_panels(path: Path, modified: int) -> np.ndarray:
    panels = _raven_array(path, "image")
    if panels.ndim != 3 or len(panels) != 16 or panels.dtype != np.uint8:
        raise UserError(f"{path}: `image` should be 16 panels of uint8, and is {panels.shape} of {panels.dtype}")
    check_size(panels.shape[1:], str(path))
    return panels


def _raven_option(path: Path, index: int) -> Image.Image:
    return Image.fromarray(_raven_panels(path, path.stat().st_mtime_ns)[8 + index]).convert("RGB")


def _raven_matrix(path: Path) -> Image.Image:
    from vcog_train.symbolic.raven.drawing import as_matrix

    return as_matrix([*map(Image.fromarray, _raven_panels(path, path.stat().st_mtime_ns)[:8])])


FORMAT = Format("RAVEN_*.npz files", _read, _is_raven_file, suffixes=(".npz", ".xml"))
