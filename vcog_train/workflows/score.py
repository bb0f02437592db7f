"""Scoring replies that exist already."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vcog_train.config import Overrides, Recipe, flatten
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import PUZZLES
from vcog_train.evaluation.importers import Stated, marked, one_evaluation
from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.prediction_rows import prediction_rows
from vcog_train.evaluation.predictions import PREDICTIONS, Prediction, write_predictions
from vcog_train.evaluation.result import Evaluation
from vcog_train.files import StrPath, new_folder, require_unused
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import METRICS, PLAIN, Metrics
from vcog_train.tables import Row
from vcog_train.version import code_digest, version
from vcog_train.workflows.eval_puzzles import checked_list, require_generated
from vcog_train.workflows.evaluate import as_source, keep_puzzles
from vcog_train.workflows.score_source import join
from vcog_train.workflows.settings import recipe_for

_OF_THE_FILE = ("data.benchmark", "data.option_count", "data.answer_base")  # these need no source


def score(
    predictions: StrPath | Sequence[Prediction],
    output: StrPath | None = None,
    settings: Overrides | None = None,
    *,
    puzzles: StrPath | Sequence[StrPath] | Sequence[Puzzle] | None = None,
) -> Evaluation:
    """Score an evaluation's folder, a list, or a table: ours, another tool's or the paper's authors'.

    `puzzles`, as `evaluate` takes them, are joined by id, and give keys, groups, the control and pictures. A row's
    letters count its puzzle's options in the source's own order, unless the row has an `order`.

    >>> import vcog_train as vcog
    >>> result = vcog.evaluate("solver", SOURCE)
    >>> vcog.score(result.predictions[:3]).metrics.benchmarks["generated"].total
    3
    >>> len(vcog.score(result.predictions[:3], puzzles=SOURCE).metrics.data.unanswered)
    4
    """
    typed = dict(flatten(settings or {}))
    if puzzles is not None and "data.source" in typed:
        raise UserError("data.source is given twice, as an argument and in the settings")
    if source := as_source(puzzles):
        typed["data.source"], puzzles = source, None
    recipe = recipe_for("score", Recipe(), typed)
    of_a_source = [key for key in typed if key not in _OF_THE_FILE]
    listed = None if puzzles is None else checked_list(puzzles, recipe, set(typed) - {"data.answer_base"})
    if of_a_source and "data.source" not in typed:
        raise UserError(f"{of_a_source[0]} would have no effect: it needs data.source=")
    require_generated(recipe, typed, is_runs_own=False)
    folder = Path(output).expanduser() if output else None
    if folder:
        require_unused(folder)

    stated = Stated(recipe.data.benchmark, recipe.data.option_count, recipe.data.answer_base)
    has_puzzles = bool(listed) or "data.source" in typed
    if isinstance(predictions, str | os.PathLike):
        path = Path(predictions).expanduser()
        name, rows = _name(path.resolve()), prediction_rows(path)
        found = [] if has_puzzles else marked(rows, stated, {})
    else:
        if typed and not has_puzzles:
            raise UserError(f"{next(iter(typed))} would have no effect: it is for a file or a source")
        placed = list(_placed(predictions))
        if not placed:
            raise UserError("the list of predictions is empty")
        name, found = "predictions", one_evaluation(placed)
        rows = [Row(place, prediction.model_dump(mode="json")) for place, prediction in placed if has_puzzles]
    joined = join(rows, stated, recipe, listed) if has_puzzles else None
    found = joined.predictions if joined else found
    metrics = Metrics(
        version=version(),
        code=code_digest(),
        model=name,
        data=joined.puzzles.data if joined else None,
        protocol=found[0].protocol or PLAIN,
        benchmarks=measure(found),
        note=joined.note if joined else None,
    )
    if folder:
        with new_folder(folder, last=[METRICS]) as stage:
            if joined:
                keep_puzzles(joined.puzzles, recipe.seed, stage / PUZZLES)
            write_predictions(stage / PREDICTIONS, found)
            metrics.write(stage / METRICS)
    return Evaluation(metrics, found, folder, [puzzle for _, puzzle in joined.puzzles.placed] if joined else ())


def _placed(predictions: Iterable[object]) -> Iterator[tuple[str, Prediction]]:
    for index, prediction in enumerate(predictions):
        if not isinstance(prediction, Prediction):
            raise UserError(
                f"predictions[{index}] is of type {type(prediction).__name__}: give a Prediction, or a file"
            )
        yield f"predictions[{index}]", prediction


def _name(path: Path) -> str:
    if path.is_dir():
        return path.name
    return path.parent.name if path.name == PREDICTIONS else path.stem
