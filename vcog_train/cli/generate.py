"""`vcog generate`"""

from vcog_train.cli.arguments import Arguments
from vcog_train.config import Generator, validate
from vcog_train.data_prep.generated import write_generated
from vcog_train.files import new_folder


def run(arguments: Arguments) -> None:
    settings = validate(Generator, {}, arguments.without("output"))
    arguments.expect(required=["output"])
    with new_folder(arguments.output, last=["generated.json"]) as stage:
        counts = write_generated(settings, stage)
    print(f"Wrote {', '.join(f'{count} {split}' for split, count in counts.items())} puzzles to {arguments.output}.")
