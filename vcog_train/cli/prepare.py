"""`vcog prepare`"""

from vcog_train.cli.arguments import Arguments
from vcog_train.config import load_recipe
from vcog_train.data_prep.prepare import check_settings, describe, prepare
from vcog_train.data_prep.prepared import MANIFEST
from vcog_train.data_prep.selection import select
from vcog_train.files import new_folder, require_unused
from vcog_train.training.lineage import inherit_data


def run(arguments: Arguments) -> None:
    recipe = load_recipe(arguments.recipe_name, arguments.without("recipe"))
    arguments.expect(required=["output"])
    recipe, _ = inherit_data(recipe)
    check_settings(recipe.data)
    require_unused(arguments.output)
    selection = select(recipe.data)
    with new_folder(arguments.output, last=[MANIFEST]) as stage:
        summary = describe(prepare(selection, stage, recipe.seed))
    if recipe.data.curriculum.enabled:
        summary += (
            "\nThe curriculum's puzzles are drawn during training, and are not here. To read some, prepare with "
            "data.curriculum.enabled=false data.source=generated data.generator.count=100."
        )
    print(f"{summary}\nWrote {arguments.output}. Open review.html there to read each puzzle beside its reasoning.")
