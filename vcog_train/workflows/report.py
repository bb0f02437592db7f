"""Evaluations and studies as one self-contained HTML page."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.errors import UserError
from vcog_train.evaluation.runner import PUZZLES
from vcog_train.files import StrPath, overwrite
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.reporting.page import MARK, render
from vcog_train.reporting.panels import gather


def report(evaluations: StrPath | Iterable[StrPath], output: StrPath) -> Path:
    """Write evaluations or studies to the page `output`. Differences are taken from the first."""
    page = Path(output).expanduser()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"output={page} must name an .html file")
    if page.exists() and page.stat().st_size and MARK.encode() not in page.read_bytes()[:1000]:
        raise UserError(f"{page} already exists and is not a report: choose another output=")
    given = [evaluations] if isinstance(evaluations, str | PathLike) else evaluations
    overwrite(page, render(*gather(map(Path, given), kept_puzzles), kept_puzzles))
    return page


def kept_puzzles(evaluation: Path) -> Iterator[Puzzle]:
    if is_prepared(evaluation / PUZZLES):
        kept = Prepared.open(evaluation / PUZZLES)
        for split in kept.manifest["files"]:
            yield from kept.stream(split)
