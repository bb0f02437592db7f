"""Evaluations, studies and runs side by side: as one self-contained HTML page, or as tables."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import overload

from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import PUZZLES
from vcog_train.evaluation.result import Evaluation
from vcog_train.files import StrPath, overwrite
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.reporting.comparison import Comparison
from vcog_train.reporting.entries import gather
from vcog_train.reporting.labels import labelled
from vcog_train.reporting.page import MARK, render
from vcog_train.studies.formats import one_line

log = logging.getLogger(__name__)

Given = StrPath | Evaluation | Iterable[StrPath | Evaluation]


@overload
def report(
    evaluations: Given, output: StrPath, *, title: str | None = None, labels: Mapping[str, str] | None = None
) -> Path: ...


@overload
def report(
    evaluations: Given, output: None = None, *, title: str | None = None, labels: Mapping[str, str] | None = None
) -> Comparison: ...


def report(
    evaluations: Given,
    output: StrPath | None = None,
    *,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Path | Comparison:
    """Write evaluations, studies and runs, or folders of them, to the page `output`, or without one compare them.

    `labels` renames rows, each given by its present name or its folder.

    >>> import vcog_train as vcog
    >>> results = [vcog.evaluate(name, SOURCE) for name in ("random", "solver")]
    >>> vcog.report(results, "report.html", title="Two controls").name
    'report.html'
    >>> vcog.report(results, labels={"random": "Guessing"}).tables[0].column("responder")
    ['Guessing', 'solver']
    """
    page = None if output is None else _own_page(Path(output).expanduser())
    given = [evaluations] if isinstance(evaluations, str | PathLike | Evaluation) else list(evaluations)
    if not given:
        raise UserError("a report needs at least one evaluation or study")
    found = gather([item if isinstance(item, Evaluation) else Path(item) for item in given], kept_puzzles)
    if page is None and not (found.entries or found.studies):
        raise UserError("there are no scores to compare, only runs: output=FILE.html shows their training curves")
    comparison = Comparison.of(labelled(found, labels or {}), title)
    for notice in comparison.notices:
        log.warning("%s", one_line(notice))
    if page is None:
        return comparison
    overwrite(page, render(comparison, kept_puzzles))
    return page


def _own_page(page: Path) -> Path:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"output={page} must name an .html file")
    if page.exists() and page.stat().st_size and MARK.encode() not in page.read_bytes()[:1000]:
        raise UserError(f"{page} already exists and is not a report: choose another output=")
    return page


def kept_puzzles(evaluation: Path) -> Iterator[Puzzle]:
    if is_prepared(evaluation / PUZZLES):
        kept = Prepared.open(evaluation / PUZZLES)
        for split in kept.manifest.files:
            yield from kept.stream(split)
