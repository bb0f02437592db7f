"""One reader for each way in which puzzles lie on disk."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vcog_train.errors import UserError
from vcog_train.files import read_json, read_versioned
from vcog_train.puzzles.images import MAX_PIXELS, SUFFIXES, Picture
from vcog_train.puzzles.names import RAVEN_CONFIGURATIONS, Facts, MarsName, facts_from_id, mars_name, table
from vcog_train.puzzles.puzzle import Puzzle

_MARS_OPTIONS = ("T1", "T2", "T3", "T4")
_RAVEN_OPTIONS = 8


def images_in(folder: Path) -> list[Path]:
    paths = folder.iterdir() if folder.is_dir() else ()
    found = [path for path in paths if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    return sorted(found, key=lambda path: natural_order(path.name))


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]


def read_bench_folder(folder: Path) -> Puzzle:
    """VCog-Bench: `question/image`, `choice/image`, `answer/image`, and perhaps `choice/text/annotation.json`."""
    options = _options(folder / "choice" / "image")
    stems = [path.stem.lower() for path in options]
    matrix = _only_image(folder / "question" / "image", "matrix", lambda stem: stem == "question" or mars_name(stem))
    answer = _only_image(folder / "answer" / "image", "answer", lambda stem: stem in stems)
    if answer.stem.lower() not in stems:
        raise UserError(f"{folder}: the answer {answer.name} is not among the options in choice/image")
    key = stems.index(answer.stem.lower())
    puzzle = Puzzle(
        folder.name,
        "custom",
        "",
        Picture.from_file(matrix),
        tuple(map(Picture.from_file, options)),
        key,
        descriptions=_descriptions(folder / "choice" / "text" / "annotation.json", stems),
    )
    if (folder / "puzzle.json").is_file():
        truth = read_versioned(folder / "puzzle.json", 1)
        fields = {name: truth.get(name) for name in ("id", "template", "level", "layout", "distractors", "scenes")}
        return replace(puzzle, benchmark="generated", **fields)  # type: ignore[arg-type]
    if name := mars_name(options[0].stem):
        return _named(puzzle, name.puzzle_id)
    if "RAVEN_" in folder.name:
        return _named(puzzle, folder.name)
    if len(options) == _RAVEN_OPTIONS and stems == [str(index) for index in range(_RAVEN_OPTIONS)]:
        # The Hub's folders are only numbered. The key guards against a copy that is numbered otherwise.
        return _named(puzzle, _raven_folders().get((folder.name, key), f"RAVEN_{folder.name}"))
    return replace(puzzle, template=f"custom-{puzzle.matrix.digest}")  # puzzles with one matrix stay in one split


def read_mars_form(folder: Path) -> list[Puzzle]:
    """MaRs-IB: a flat folder in which one matrix serves an `md` and a `pd` set of options."""
    groups: dict[MarsName, dict[str, Path]] = defaultdict(dict)
    matrices: dict[MarsName, Path] = {}
    for path in images_in(folder):
        if (name := mars_name(path.stem)) and name.part == "M":
            matrices.setdefault(replace(name, distractors=None), path)
        elif name:
            groups[replace(name, part="M")].setdefault(name.part, path)
    for name in matrices.keys() - {replace(name, distractors=None) for name in groups}:
        raise UserError(f"{matrices[name]} has no options beside it: {name.stem('T1')} to T4 are missing")
    puzzles = []
    for name, parts in groups.items():
        matrix = matrices.get(replace(name, distractors=None))
        if matrix is None:
            raise UserError(f"{folder}: the matrix {name.stem('M')} is missing")
        options = tuple(map(Picture.from_file, _four_options(folder, name, parts)))
        puzzles.append(_named(Puzzle("", "", "", Picture.from_file(matrix), options, 0), name.puzzle_id))
    return puzzles


def read_raven_file(path: Path) -> Puzzle:
    """RAVEN, I-RAVEN and RAVEN-FAIR: 8 context panels and then 8 options in one array."""
    key = _raven_array(path, "target")
    if key.size != 1 or key.item() not in range(_RAVEN_OPTIONS):
        raise UserError(f"{path}: the answer {key} is not among the options 0 to 7")
    matrix = Picture("question", partial(_raven_matrix, path), path)
    options = tuple(Picture(str(i), partial(_raven_option, path, i), path) for i in range(_RAVEN_OPTIONS))
    configuration = f"{path.parent.name}_" if path.parent.name in RAVEN_CONFIGURATIONS else ""
    return _named(Puzzle("", "", "", matrix, options, int(key.item())), configuration + path.stem)


def _named(puzzle: Puzzle, puzzle_id: str) -> Puzzle:
    return replace(puzzle, id=puzzle_id, **asdict(facts_from_id(puzzle_id) or Facts("raven", puzzle_id)))


def _options(folder: Path) -> list[Path]:
    paths = images_in(folder)
    if not paths:
        raise UserError(f"{folder}: the option images are missing")
    named = [(name, path) for path in paths if (name := mars_name(path.stem)) and name.part != "M"]
    if named:
        if len({replace(name, part="M") for name, _ in named}) > 1:
            raise UserError(f"{folder} holds the options of more than one puzzle")
        return _four_options(folder, named[0][0], {name.part: path for name, path in named})
    numbered = {int(path.stem): path for path in paths if path.stem.isdecimal()}
    if len(numbered) < 2:
        return paths
    is_raven = "raven" in f"{folder.parents[2].name}/{folder.parents[1].name}".lower()
    expected = range(_RAVEN_OPTIONS) if is_raven else range(min(1, *numbered), max(numbered) + 1)
    for number in expected:
        if number not in numbered:
            raise UserError(f"{folder}: the image of option {number} is missing")
    return [numbered[number] for number in expected]


def _four_options(folder: Path, name: MarsName, parts: dict[str, Path]) -> list[Path]:
    for part in _MARS_OPTIONS:
        if part not in parts:
            raise UserError(f"{folder}: the option image {name.stem(part)} is missing")
    return [parts[part] for part in _MARS_OPTIONS]


def _only_image(folder: Path, what: str, expected: Callable[[str], object]) -> Path:
    paths = images_in(folder)
    paths = [path for path in paths if expected(path.stem.lower())] or paths
    if not paths:
        raise UserError(f"{folder}: the {what} image is missing")
    if len({path.stem for path in paths}) > 1:
        raise UserError(f"{folder} should hold one {what} image, and holds {', '.join(path.name for path in paths)}")
    return paths[0]


def _descriptions(path: Path, stems: list[str]) -> tuple[str, ...] | None:
    if not path.is_file():
        return None
    data = read_json(path)
    if not isinstance(data, dict) or not all(isinstance(text, str) for text in data.values()):
        raise UserError(f"{path} must map each option's file name to a sentence")
    by_stem = {Path(name.strip()).stem.lower(): text.strip() for name, text in data.items()}
    return tuple(by_stem[stem] for stem in stems) if all(by_stem.get(stem) for stem in stems) else None


@cache
def _raven_folders() -> dict[tuple[str, int], str]:
    return {(row["folder"], int(row["key"])): row["id"] for row in table("raven_folders.csv")}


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
    return panels


def _raven_option(path: Path, index: int) -> Image.Image:
    return Image.fromarray(_raven_panels(path, path.stat().st_mtime_ns)[8 + index]).convert("RGB")


def _raven_matrix(path: Path) -> Image.Image:
    """The eight panels with grid lines between them, as the paper shows RAVEN to a model."""
    panels = _raven_panels(path, path.stat().st_mtime_ns)
    height, width = panels.shape[1:]
    matrix = Image.new("L", (3 * width, 3 * height), 255)
    for cell in range(8):
        matrix.paste(Image.fromarray(panels[cell]), (cell % 3 * width, cell // 3 * height))
    pen = ImageDraw.Draw(matrix)
    for line in (1, 2):
        pen.line([(line * width, 0), (line * width, 3 * height)], fill=0, width=3)
        pen.line([(0, line * height), (3 * width, line * height)], fill=0, width=3)
    return matrix.convert("RGB")
