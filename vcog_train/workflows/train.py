"""Training."""

from pathlib import Path
from typing import Any

from vcog_train.config import Overrides, Recipe
from vcog_train.files import StrPath
from vcog_train.runs.inheriting import Settled
from vcog_train.runs.run import Run
from vcog_train.workflows.settings import recipe_for


def train(recipe: Recipe | StrPath = "vcog", output: StrPath | None = None, settings: Overrides | None = None) -> Run:
    import importlib

    typed = recipe_for("train", recipe, settings)
    folder = Path(output or typed.output or "runs/vcog")
    command: Any = importlib.import_module("vcog_train.cli.train")  # TEMPORARY
    command.train(typed, folder, settings or {})
    return Run.open(folder)


def check_model(settled: Settled) -> None:
    from vcog_train.distributed import start_ranks
    from vcog_train.training.job import open_base

    if settled.recipe.model != "nano":
        open_base(settled.recipe, settled.parent.resolved.base, start_ranks(), settled.parent.resolved.revision)
