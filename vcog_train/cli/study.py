"""`vcog study`"""

import logging

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.study import study

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1, required=["output"])
    result = study(arguments.words[0], arguments.output, arguments.without("output"))
    log.info("\n%s", result)
    tables = result.folder / result.name
    log.info("Written to %s.md, .csv and .tex. Next: vcog report %s output=FILE.html", tables, result.folder)
