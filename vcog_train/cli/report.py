"""`vcog report`"""

import logging

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.report import report

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=len(arguments.words), required=["output"])
    arguments.allow_only("output")
    page = report(arguments.words, arguments.output)
    log.info("Written to %s (%.1f MB).", page, page.stat().st_size / 1e6)
