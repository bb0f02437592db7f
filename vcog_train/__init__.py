"""Teach vision-language models matrix reasoning, and measure honestly what they learned.

Each command of `vcog` is one of the functions here. They are imported when first used, so that this starts at once.
"""

import importlib
from typing import TYPE_CHECKING

from vcog_train.errors import UserError

if TYPE_CHECKING:
    from vcog_train import rewards
    from vcog_train.config import Recipe, load_recipe
    from vcog_train.evaluation.predictions import Prediction
    from vcog_train.evaluation.result import Evaluation
    from vcog_train.puzzles.images import Picture
    from vcog_train.puzzles.options import Text
    from vcog_train.puzzles.puzzle import Puzzle
    from vcog_train.runs.metrics import Metrics
    from vcog_train.runs.run import Run
    from vcog_train.workflows.ask import ask
    from vcog_train.workflows.dataset import to_dataset
    from vcog_train.workflows.demo import demo
    from vcog_train.workflows.evaluate import evaluate
    from vcog_train.workflows.export import export
    from vcog_train.workflows.generate import generate
    from vcog_train.workflows.prepare import load_puzzles, prepare
    from vcog_train.workflows.report import report
    from vcog_train.workflows.score import score
    from vcog_train.workflows.solve import check, solve
    from vcog_train.workflows.study import study
    from vcog_train.workflows.train import train

__all__ = [
    "Evaluation",
    "Metrics",
    "Picture",
    "Prediction",
    "Puzzle",
    "Recipe",
    "Run",
    "Text",
    "UserError",
    "ask",
    "check",
    "demo",
    "evaluate",
    "export",
    "generate",
    "load_puzzles",
    "load_recipe",
    "prepare",
    "report",
    "rewards",
    "score",
    "solve",
    "study",
    "to_dataset",
    "train",
]

# Where a name is not in the workflow that is named after it.
_MODULES = {
    "Evaluation": "evaluation.result",
    "Metrics": "runs.metrics",
    "Prediction": "evaluation.predictions",
    "Run": "runs.run",
    "Picture": "puzzles.images",
    "Puzzle": "puzzles.puzzle",
    "Text": "puzzles.options",
    "Recipe": "config",
    "check": "workflows.solve",
    "load_puzzles": "workflows.prepare",
    "load_recipe": "config",
    "to_dataset": "workflows.dataset",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # or a type checker would take any misspelt name for a real one

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("vcog_train.version").version()
        if name == "rewards":
            return importlib.import_module("vcog_train.rewards")
        if name not in __all__:
            raise AttributeError(f"module 'vcog_train' has no attribute '{name}'")
        return getattr(importlib.import_module(f"vcog_train.{_MODULES.get(name, f'workflows.{name}')}"), name)
