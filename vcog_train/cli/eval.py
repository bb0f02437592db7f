"""`vcog eval`"""

import logging
from pathlib import Path  # TEMPORARY

from vcog_train.cli.arguments import Arguments
from vcog_train.config import Recipe  # TEMPORARY
from vcog_train.evaluation.shards import Shard
from vcog_train.runs.metrics import Metrics  # TEMPORARY
from vcog_train.workflows.evaluate import evaluate

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    recipe = arguments.settings.get("recipe")
    arguments.expect(required=["output"] if recipe else ["model", "output"])
    log.info("%s", evaluate(settings=arguments.without("recipe"), recipe=recipe))
    Shard.join().leave()


def score_model(recipe: Recipe, given: object, has_source: bool, output: Path) -> Metrics:  # TEMPORARY
    return evaluate(None if has_source else recipe.model, output=output, recipe=recipe).metrics
