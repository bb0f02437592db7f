"""`vcog report`"""

import logging
from dataclasses import replace

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.report import report

log = logging.getLogger(__name__)

_LABEL = "label."


def run(arguments: Arguments) -> None:
    # A row's name may hold spaces, slashes or colons, and then its label was taken for a plain word.
    odd = [word for word in arguments.words if word.startswith(_LABEL) and "=" in word]
    settings = arguments.settings | {key: text for key, _, text in (word.partition("=") for word in odd)}
    arguments = replace(arguments, settings=settings, words=[word for word in arguments.words if word not in odd])
    keys = [key for key in settings if key.startswith(_LABEL)]
    arguments.expect(least=1, most=len(arguments.words))
    arguments.allow_only("output", "title", *keys)
    title, labels = settings.get("title"), {key.removeprefix(_LABEL): settings[key] for key in keys}
    if settings.get("output", "") in ("", "null"):
        log.info("%s", report(arguments.words, title=title, labels=labels))
        return
    page = report(arguments.words, arguments.output, title=title, labels=labels)
    log.info("Written to %s (%.1f MB).", page, page.stat().st_size / 1e6)
