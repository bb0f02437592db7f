"""`vcog train`"""

import logging

from pydantic import TypeAdapter, ValidationError

from vcog_train.cli.arguments import Arguments
from vcog_train.errors import UserError
from vcog_train.runs.run import Run
from vcog_train.workflows.train import train

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect()
    try:
        dry_run = TypeAdapter(bool).validate_python(arguments.settings.get("dry_run", False))
    except ValidationError:
        raise UserError(f"dry_run={arguments.settings['dry_run']} is not valid: it is true or false") from None
    done = train(arguments.recipe_name, settings=arguments.without("recipe", "dry_run"), dry_run=dry_run)

    from vcog_train.distributed import end_ranks

    end_ranks()
    if isinstance(done, Run):
        log.info("Next: vcog eval model=%s output=DIR, and vcog export %s output=DIR", done, done)
    else:
        log.info("%s\n\nThis was a dry run: nothing was trained.", done)
