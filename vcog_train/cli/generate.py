"""`vcog generate`"""

from typing import Any

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.generate import generate


def run(arguments: Arguments) -> None:
    arguments.expect(required=["output"])
    settings: dict[str, Any] = arguments.without("output")  # as typed; the schema converts them
    written = generate(output=arguments.output, **settings)
    counts = ", ".join(f"{count} {split}" for split, count in written.counts.items())
    print(f"Wrote {counts} puzzles to {written.folder}.")
