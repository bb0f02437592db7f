"""`vcog score`"""

from pathlib import Path

from vcog_train.cli.arguments import Arguments
from vcog_train.evaluation.metrics import FORMAT, METRICS, measure
from vcog_train.evaluation.predictions import PREDICTIONS, read_predictions, write_predictions
from vcog_train.evaluation.protocols import PLAIN
from vcog_train.evaluation.summary import summary
from vcog_train.files import new_folder, write_json
from vcog_train.version import code_digest, version


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1)
    arguments.allow_only("output")
    path = Path(arguments.words[0]).expanduser()
    predictions = read_predictions(path)
    path = path.resolve()
    name = path.name if path.is_dir() else path.parent.name if path.name == PREDICTIONS else path.stem
    protocol = predictions[0].protocol or PLAIN
    metrics: dict[str, object] = {
        "format": FORMAT,
        "version": version(),
        "code": code_digest(),
        "model": name,
        "protocol": protocol,
    }
    metrics["benchmarks"] = measure(predictions)
    if arguments.settings.get("output"):
        with new_folder(arguments.output, last=[METRICS]) as stage:
            write_predictions(stage / PREDICTIONS, predictions)
            write_json(stage / METRICS, metrics)
    print(summary(metrics))
