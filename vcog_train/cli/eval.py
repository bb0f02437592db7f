"""`vcog eval`"""

import logging

from vcog_train.cli.arguments import Arguments
from vcog_train.evaluation.shards import Shard
from vcog_train.workflows.evaluate import evaluate

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    recipe = arguments.settings.get("recipe")
    arguments.expect(required=["output"] if recipe else ["model", "output"])
    log.info("%s", evaluate(settings=arguments.without("recipe"), recipe=recipe))
    Shard.join().leave()
