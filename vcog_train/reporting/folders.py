"""Everything that a report can show of a folder, at any depth, and what it cannot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.evaluation.folder import PUZZLES, SUPERSEDED
from vcog_train.evaluation.predictions import PREDICTIONS
from vcog_train.evaluation.reply_cache import REPLY_CACHE
from vcog_train.files import contents
from vcog_train.runs.layout import PERCEPTION, RUN_RECORD, named_step
from vcog_train.runs.metrics import METRICS, Metrics
from vcog_train.runs.record import RunRecord, read_run
from vcog_train.studies.lmms_eval import FOLDER as LMMS_EVAL
from vcog_train.studies.record import RECORD_SUFFIX, ScoredCell
from vcog_train.studies.specification import EVALS
from vcog_train.studies.stored import StoredStudy, is_table

_CELL = re.compile(r"[a-z0-9_-]+-seed\d+")


@dataclass
class Found:
    """Notices go into the page, so they name a folder only from the given one on."""

    root: Path
    evaluations: dict[Path, ScoredCell | None] = field(default_factory=dict)  # with its place in a study
    studies: dict[Path, StoredStudy] = field(default_factory=dict)
    runs: dict[Path, RunRecord] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root.parent).as_posix()


def search(root: Path) -> Found:
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. For a file of predictions, first run `vcog score` on it")
    found = Found(root)
    for folder, names in _walk(root, set()):
        _add_studies(found, folder, names)
        _add_evaluation(found, folder, names)
        if RUN_RECORD in names and (record := run_record(folder)):
            found.runs[folder] = record
        elif RUN_RECORD in names:
            found.notices.append(f"{found.name(folder)} is left out: this release cannot read its {RUN_RECORD}.")
    if not (found.evaluations or found.studies or found.runs):
        advice = f"{root} holds no finished evaluation or study: give an output= of eval, score, study or train"
        raise UserError(". ".join([advice, *found.notices[:1]]))
    found.notices += _outside_tables(found)
    return found


def run_record(folder: Path) -> RunRecord | None:
    """Other tools use the same name for their files."""
    try:
        return read_run(folder)
    except (UserError, PermissionError):
        return None


def _walk(folder: Path, visited: set[Path]) -> Iterator[tuple[Path, set[str]]]:
    """Each folder and the names in it, but not what belongs to an evaluation, a run or a study."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    names = contents(folder)
    yield folder, names
    parts = {LMMS_EVAL}
    if METRICS in names or REPLY_CACHE in names:
        parts |= {PUZZLES, SUPERSEDED, *(name for name in names if named_step(folder / name) is not None)}
    if RUN_RECORD in names:
        parts.add(PERCEPTION)
    for name in sorted(names - parts):
        if not name.startswith(".") and (folder / name).is_dir():
            yield from _walk(folder / name, visited)


def _add_studies(found: Found, folder: Path, names: set[str]) -> None:
    for path in (folder / name for name in sorted(names)):
        if path.name.endswith(RECORD_SUFFIX):
            study = StoredStudy.read(path)
        elif f"{path.stem}{RECORD_SUFFIX}" not in names and is_table(path):
            study = StoredStudy.from_csv(path)
            found.notices.append(
                f"The study's record {found.name(path.with_suffix(RECORD_SUFFIX))} is missing, so its table was read "
                f"from {path.name}."
            )
        else:
            continue
        found.studies[path.resolve()] = study
        for cell in study.cells:
            if (folder / cell.folder / METRICS).is_file():
                found.evaluations[folder / cell.folder] = cell
            else:
                found.notices.append(f"{found.name(folder / cell.folder)} is missing, and counts only in its study.")


def _add_evaluation(found: Found, folder: Path, names: set[str]) -> None:
    name = found.name(folder)
    if METRICS in names:
        try:
            Metrics.read(folder)
        except UserError as error:
            if folder == found.root or folder in found.evaluations:
                raise
            found.notices.append(f"{name} is left out: {str(error).replace(str(folder), name)}.")
            return
        found.evaluations.setdefault(folder, None)
    elif any(path.stem.isdecimal() for path in folder.glob(f"{REPLY_CACHE}/*.jsonl")):
        found.notices.append(f"{name} is left out, since it has not finished: repeat its command.")
    elif PREDICTIONS in names:
        found.notices.append(f"{name} is left out, since it has no {METRICS}: run `vcog score` on its {PREDICTIONS}.")


def _outside_tables(found: Found) -> list[str]:
    """Evaluations that are named as a study's cells, and that no table has."""
    strays: dict[Path, list[str]] = {}
    for folder, cell in found.evaluations.items():
        if cell is None and folder != found.root and _CELL.fullmatch(folder.name):
            study = folder.parents[1] if folder.parent.name == EVALS and folder.parent != found.root else folder.parent
            strays.setdefault(study, []).append(folder.name)
    return [
        f"No study's table in {found.name(study)} has {', '.join(names)}. If a study wrote them, it has not finished "
        f"or its NAME{RECORD_SUFFIX} is missing, so its question is not known and its seeds are not pooled: "
        "repeat its `vcog study` command."
        for study, names in strays.items()
    ]
