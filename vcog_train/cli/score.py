"""`vcog score`"""

from vcog_train.cli.arguments import Arguments
from vcog_train.workflows.score import score


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1)
    print(score(arguments.words[0], arguments.settings.get("output"), settings=arguments.without("output")))
