"""`vcog export`"""

import logging

from vcog_train.cli.arguments import Arguments
from vcog_train.config import Export, validate
from vcog_train.workflows import export as workflow

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1)
    settings = validate(Export, {}, arguments.settings)
    exported = workflow.export(arguments.words[0], **settings.model_dump())
    if exported.url:
        log.info("Uploaded to %s (%s)", exported.url, "public" if settings.public else "private")
