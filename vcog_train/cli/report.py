"""`vcog report`"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from vcog_train.cli.arguments import Arguments
from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.errors import UserError
from vcog_train.evaluation.runner import PUZZLES
from vcog_train.files import overwrite
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.reporting.page import MARK, render
from vcog_train.reporting.panels import gather

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=len(arguments.words), required=["output"])
    arguments.allow_only("output")
    write_report([Path(word) for word in arguments.words], arguments.output)
    log.info("Written to %s (%.1f MB).", arguments.output, arguments.output.stat().st_size / 1e6)


def write_report(folders: Sequence[Path], output: Path) -> None:
    """`folders` are evaluations or studies. Differences are taken from the first. Only a report is overwritten."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise UserError(f"output={output} must name an .html file")
    if output.exists() and output.stat().st_size and MARK.encode() not in output.read_bytes()[:1000]:
        raise UserError(f"{output} already exists and is not a report: choose another output=")
    page = render(*gather(folders, kept_puzzles), kept_puzzles)
    overwrite(output, page)


def kept_puzzles(evaluation: Path) -> Iterator[Puzzle]:
    if is_prepared(evaluation / PUZZLES):
        kept = Prepared.open(evaluation / PUZZLES)
        for split in kept.manifest["files"]:
            yield from kept.stream(split)
