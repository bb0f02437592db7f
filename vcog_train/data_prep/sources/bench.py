"""VCog-Bench: a folder with `question/image`, `choice/image`, `answer/image` and perhaps `choice/text`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vcog_train.data_prep.sources.generated import PUZZLE_JSON, read_generated
from vcog_train.data_prep.sources.mars import as_mars
from vcog_train.data_prep.sources.options import key_of, option_files
from vcog_train.data_prep.sources.pictures import each_once, files_in, images_among, is_picture_name, label, picture
from vcog_train.data_prep.sources.places import Format, Listing
from vcog_train.errors import UserError
from vcog_train.files import read_json
from vcog_train.puzzles.puzzle import CUSTOM, MAX_OPTIONS, Puzzle
from vcog_train.suites.mars import mars_name

_PARTS = {
    "question": "question",
    "matrix": "question",
    "problem": "question",
    "choice": "choice",
    "option": "choice",
    "candidate": "choice",
    "answer": "answer",
    "solution": "answer",
    "key": "answer",
}
_IMAGE_FOLDERS = frozenset({"image", "img", "picture", "pic"})


@dataclass(frozen=True)
class Part:
    """A puzzle's question, choice or answer."""

    folder: Path
    images: Path  # the folder itself, or its `image`
    files: list[Path]


def _word(name: str) -> str:
    return name.strip().lower().removesuffix("s")


def part_named(name: str) -> str | None:
    return _PARTS.get(_word(name))


def _find_parts(folder: Path, subfolders: list[str]) -> dict[str, Part]:
    """Empty unless the folder is a puzzle, or the beginning of one."""
    parts: dict[str, Part] = {}
    for name in sorted(subfolders, key=lambda name: _word(name) != part_named(name)):  # the format's own words first
        role = part_named(name)
        part = _part(folder / name) if role else None
        if role is None or part is None:
            continue
        if role not in parts:
            parts[role] = part
        elif _word(name) == _word(parts[role].folder.name):
            raise UserError(f"{folder} has both {parts[role].folder.name} and {name}: keep one")
    # One folder of loose pictures, such as `problems`, is as likely to be a whole set or no puzzle at all.
    return parts if len(parts) > 1 or any(part.images != part.folder for part in parts.values()) else {}


def _part(folder: Path) -> Part | None:
    inner = _subfolders(folder, _IMAGE_FOLDERS)
    if len(inner) > 1:
        raise UserError(f"{folder} has both {inner[0].name} and {inner[1].name}: keep one")
    if inner:
        return Part(folder, inner[0], files_in(inner[0]))
    files = files_in(folder)
    return Part(folder, folder, files) if any(is_picture_name(path.name) for path in files) else None


def _subfolders(folder: Path, words: frozenset[str]) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in entries if _word(entry.name) in words and entry.is_dir())


def _read(listing: Listing) -> list[Puzzle]:
    parts = _find_parts(listing.folder, listing.subfolders)
    return [_puzzle(listing.folder, parts)] if parts else []


def _is_in_part(path: PurePosixPath) -> bool:
    return any(map(part_named, path.parts[-3:-1]))


def _is_nested_puzzle(folder: Path) -> bool:
    """Other folders, such as the authors' `choiceX`, hold loose images that would pass for a broken MaRs form."""
    if part_named(folder.name):
        return False
    return bool(_find_parts(folder, [path.name for path in folder.iterdir() if path.is_dir()]))


def _puzzle(folder: Path, parts: dict[str, Part]) -> Puzzle:
    question, choice, answer = (
        parts.get(role, Part(folder / role, folder / role / "image", [])) for role in ("question", "choice", "answer")
    )
    options = option_files(choice.images, choice.files)
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise UserError(f"{choice.images} has {len(options)} options: it needs from 2 to {MAX_OPTIONS}")
    names = [label(path) for path in options]
    matrix = _only_image(question, "matrix", lambda name: name in ("question", "matrix") or mars_name(name))
    key = key_of(_only_image(answer, "answer", lambda name: name in names), options)
    descriptions = _descriptions(choice.folder, names) if choice.files else None
    if (folder / PUZZLE_JSON).is_file():
        return read_generated(folder, matrix, options, key, descriptions)
    shown = picture(matrix)
    puzzle = Puzzle(folder.name, CUSTOM, "", shown, tuple(map(picture, options)), key, descriptions=descriptions)
    name = mars_name(names[0])
    return as_mars(puzzle, name) if name else puzzle


def _only_image(part: Part, what: str, expected: Callable[[str], object]) -> Path:
    paths = each_once(images_among([path for path in part.files if expected(label(path))]) or images_among(part.files))
    if not paths:
        raise UserError(f"{part.images}: the {what} image is missing")
    if len(paths) > 1:
        raise UserError(f"{part.images} should hold one {what} image, and holds {', '.join(p.name for p in paths)}")
    return paths[0]


def _descriptions(choice: Path, names: list[str]) -> tuple[str, ...] | None:
    files = [path for folder in _subfolders(choice, frozenset({"text"})) for path in files_in(folder)]
    path = next((path for path in files if path.name.lower() in ("annotation.json", "annotations.json")), None)
    if path is None:
        return None
    data = read_json(path)
    if not isinstance(data, dict) or not all(isinstance(text, str) for text in data.values()):
        raise UserError(f"{path} must map each option's file name to a sentence")
    by_name = {label(Path(name.strip())): text.strip() for name, text in data.items()}
    if not all(by_name.get(name) for name in names):
        return None
    lost = [name for name in data if is_picture_name(name) and label(Path(name.strip())) not in names]
    if lost and not mars_name(names[0]):
        raise UserError(f"{path} describes the option {lost[0]}, whose image is missing")
    return tuple(by_name[name] for name in names)


FORMAT = Format(
    "VCog-Bench folders (question/image beside choice/image)", _read, _is_in_part, is_nested_puzzle=_is_nested_puzzle
)
