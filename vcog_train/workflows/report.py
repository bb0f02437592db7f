"""Evaluations and studies as one self-contained HTML page."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import PUZZLES
from vcog_train.evaluation.result import Evaluation
from vcog_train.files import StrPath, overwrite
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.reporting.entries import gather
from vcog_train.reporting.page import MARK, render


def report(evaluations: StrPath | Evaluation | Iterable[StrPath | Evaluation], output: StrPath) -> Path:
    """Write evaluations and studies, or their folders, to the page `output`. Differences are taken from the first.

    >>> import vcog_train as vcog
    >>> results = [vcog.evaluate(name, SOURCE) for name in ("random", "solver")]
    >>> vcog.report(results, "report.html").name
    'report.html'
    """
    page = Path(output).expanduser()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"output={page} must name an .html file")
    if page.exists() and page.stat().st_size and MARK.encode() not in page.read_bytes()[:1000]:
        raise UserError(f"{page} already exists and is not a report: choose another output=")
    given = [evaluations] if isinstance(evaluations, str | PathLike | Evaluation) else list(evaluations)
    if not given:
        raise UserError("a report needs at least one evaluation or study")
    items = [item if isinstance(item, Evaluation) else Path(item) for item in given]
    overwrite(page, render(*gather(items, kept_puzzles), kept_puzzles))
    return page


def kept_puzzles(evaluation: Path) -> Iterator[Puzzle]:
    if is_prepared(evaluation / PUZZLES):
        kept = Prepared.open(evaluation / PUZZLES)
        for split in kept.manifest.files:
            yield from kept.stream(split)
