"""`vcog eval`"""

import logging

from vcog_train.cli.arguments import Arguments
from vcog_train.config import load_recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.summary import summary
from vcog_train.workflows.evaluate import _shard, score_model

__all__ = ["run", "score_model"]  # TEMPORARY
log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    recipe = load_recipe(arguments.recipe_name, arguments.without("recipe"))
    arguments.expect(required=["output"] if "recipe" in arguments.settings else ["model", "output"])
    if unused := [key for key in arguments.settings if key.startswith(("train.", "lora.", "nano.", "grpo."))]:
        raise UserError(f"{unused[0]} has no effect on an evaluation. `vcog eval --help` lists what has")
    own_source = "data.source" in arguments.settings or "recipe" in arguments.settings
    log.info("%s", summary(score_model(recipe, arguments.settings, own_source, arguments.output)))
    if _shard().size > 1:
        from vcog_train.distributed import end_ranks

        end_ranks()
