"""The pictures in a folder, each once, without the files that systems and editors leave beside them."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from vcog_train.data_prep.sources.places import is_hidden, name_pattern, natural_order
from vcog_train.errors import UserError
from vcog_train.puzzles.images import FORMATS, SUFFIXES, UNREAD_SUFFIXES, Picture, check_size, load_image, stated_size

SAME_PICTURE = 12.0  # the largest `distance` put down to saving again, as a poor JPEG or at another size
_LOSSLESS = (".png", ".tif", ".tiff", ".bmp")
_COPY = r"(?:copy|kopie|kopia|copie|copia|cópia|копия|副本|コピー|복사본)"
_COPY_MARK = re.compile(
    rf"^{_COPY} (?:\(\d+\) )?(?:of|von|de|di|van) |(?:[ _-]+{_COPY}(?: ?\d+)?| ?\((?:\d+|[^()]*{_COPY}[^()]*)\))+$"
)


@lru_cache(maxsize=256)
def is_picture_name(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return not is_hidden(name) and (suffix in SUFFIXES or suffix in UNREAD_SUFFIXES)


def files_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if not entry.is_dir() and not is_hidden(entry.name)]
    return [folder / name for name in sorted(names, key=natural_order)]


def label(path: Path) -> str:
    """What a picture is called, in whichever format: `C.png` and `c.png.jpg` are both `c`."""
    return _label(path.name)


@lru_cache(maxsize=256)
def _label(file: str) -> str:
    name = Path(file if Path(file).suffix[1:].isdecimal() else Path(file).stem)
    return (name.stem if is_picture_name(name.name) else name.name).strip().lower()


def images_among(files: list[Path]) -> list[Path]:
    """Those that can be loaded. A picture that is there only in another format is an error, and never a stray."""
    images = [path for path in files if path.suffix.lower() in SUFFIXES or _is_image_by_content(path)]
    labels = {label(path) for path in images}
    series = {name_pattern(name) for name in labels}
    for path in files:
        name = label(path)
        if name not in labels and (is_picture_name(path.name) or name_pattern(name) in series):
            raise UserError(
                f"{path} is not in a format that can be read ({', '.join(FORMATS)}): "
                "save it as a PNG, or move it away if it is no part of the puzzle"
            )
    return images


def _is_image_by_content(path: Path) -> bool:
    return path.name.lower() != "thumbs.db" and stated_size(path) is not None


def each_once(images: Iterable[Path]) -> list[Path]:
    """Without a file manager's copies, and with one file for a picture that was saved in several formats."""
    labels = {path: label(path) for path in images}
    originals = {name: _COPY_MARK.sub("", name) for name in labels.values()}
    # A browser calls different downloads `image`, `image (1)` and `image (2)`.
    is_series = len(set(originals.values())) == 1 and len(originals) > 2
    versions = defaultdict(list)
    for path, name in labels.items():
        versions[originals[name] if originals[name] in originals and not is_series else name].append(path)
    chosen = [_best_version(name, paths) for name, paths in versions.items()]
    return [path for path in chosen if not any(_is_renamed_copy(path, other, labels) for other in chosen)]


def _best_version(name: str, paths: list[Path]) -> Path:
    best, *others = sorted(paths, key=lambda path: (label(path) != name, path.suffix.lower() not in _LOSSLESS))
    for other in others:
        if not _show_the_same(best, other):
            raise UserError(f"{other} is named like a copy of {best.name} but shows another picture: remove one")
    return best


def _show_the_same(first: Path, second: Path) -> bool:
    if filecmp.cmp(first, second, shallow=False):
        return True
    # Options can differ by very little, so there is no allowance where nothing explains a difference.
    is_exact = {first.suffix.lower(), second.suffix.lower()} <= {*_LOSSLESS} and stated_size(first) == stated_size(
        second
    )
    return distance(sketch(first), sketch(second)) <= (0 if is_exact else SAME_PICTURE)


def _is_renamed_copy(path: Path, other: Path, labels: dict[Path, str]) -> bool:
    """Such as `c 2.png` or `c_old.png` with the bytes of `c.png`."""
    rest = labels[path].removeprefix(labels[other])
    return rest != labels[path] and rest[:1] in tuple(" _-.(") and filecmp.cmp(path, other, shallow=False)


def sketch(path: Path) -> np.ndarray:
    """Small enough to hide most of what compression and resizing do."""
    return np.asarray(load_image(path).resize((48, 48), Image.Resampling.BILINEAR), np.float32)


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between sketches: the root mean square, in levels of 255."""
    return float(np.sqrt(np.mean((first - second) ** 2)))


def picture(path: Path) -> Picture:
    """Only the header is read here. A corrupt file is reported when its pixels are needed."""
    if size := stated_size(path):
        check_size(size, str(path))
    return Picture.from_file(path)
