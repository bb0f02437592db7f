"""MaRs-IB: a flat folder in which one matrix serves an `md` and a `pd` set of options."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from vcog_train.data_prep.sources.pictures import each_once, images_among, is_picture_name, label, picture
from vcog_train.data_prep.sources.places import Format, Listing
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import MARS, facts_from_id
from vcog_train.suites.mars import MarsName, mars_name

_OPTIONS = ("T1", "T2", "T3", "T4")


def _read(listing: Listing) -> list[Puzzle]:
    folder = listing.folder
    versions: dict[MarsName, list[Path]] = defaultdict(list)
    for file in listing.files:
        if is_picture_name(file) and (name := mars_name(label(folder / file))):
            versions[name].append(folder / file)
    groups: dict[MarsName, dict[str, Path]] = defaultdict(dict)
    matrices: dict[MarsName, Path] = {}
    for name, paths in versions.items():
        path = each_once(images_among(paths))[0]
        if name.part == "M":
            matrices.setdefault(replace(name, distractors=None), path)
        else:
            groups[replace(name, part="M")][name.part] = path
    served = {replace(name, distractors=None) for name in groups}
    if alone := next((name for name in matrices if name not in served), None):
        raise UserError(f"{matrices[alone]} has no options beside it: {alone.stem('T1')} to T4 are missing")
    puzzles = []
    for name, parts in groups.items():
        matrix = matrices.get(replace(name, distractors=None))
        if matrix is None:
            raise UserError(f"{folder}: the matrix {name.stem('M')} is missing")
        options = tuple(map(picture, four_options(folder, name, parts)))
        puzzles.append(as_mars(Puzzle(name.puzzle_id, MARS.name, "", picture(matrix), options, 0), name))
    return puzzles


def as_mars(puzzle: Puzzle, name: MarsName) -> Puzzle:
    facts = facts_from_id(name.puzzle_id)
    assert facts is not None
    return facts.applied_to(replace(puzzle, id=name.puzzle_id))


def four_options(folder: Path, name: MarsName, parts: dict[str, Path]) -> list[Path]:
    for part in _OPTIONS:
        if part not in parts:
            raise UserError(f"{folder}: the option image {name.stem(part)} is missing")
    return [parts[part] for part in _OPTIONS]


FORMAT = Format("MaRs-IB files (tf1_1_M_ss1.jpeg with its T1 to T4)", _read, lambda path: bool(mars_name(path.stem)))
