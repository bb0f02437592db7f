"""`vcog prepare`"""

from vcog_train.cli.arguments import Arguments
from vcog_train.data_prep.prepare import describe
from vcog_train.workflows.prepare import prepare


def run(arguments: Arguments) -> None:
    arguments.expect(required=["output"])
    prepared = prepare(arguments.recipe_name, arguments.output, arguments.without("recipe", "output"))
    print(describe(prepared))
    print(f"Wrote {prepared.folder}. Open review.html there to read each puzzle beside its reasoning.")
