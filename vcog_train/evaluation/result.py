"""What an evaluation gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.summary import summary
from vcog_train.evaluation.trained import Training
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import Metrics


@dataclass(frozen=True)
class Evaluation:
    """`print` shows every figure, and `pandas.DataFrame(p.model_dump() for p in result.predictions)` is a table."""

    metrics: Metrics
    predictions: list[Prediction]
    folder: Path | None = None
    puzzles: Sequence[Puzzle] = field(
        default=(), compare=False
    )  # as they were before any protocol; `score` may have none
    training: Training | None = field(default=None, compare=False)  # of a model that was trained here
    run: Path | None = field(default=None, compare=False)  # where that model is still in its run

    def __str__(self) -> str:
        return summary(self.metrics)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {score.accuracy:.1%}" for name, score in self.metrics.benchmarks.items())
        return f"<Evaluation of {self.metrics.model}: {scores}>"
