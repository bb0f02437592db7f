"""Reads a source's puzzles, splits them and gives them reasoning."""

import logging
import os
from pathlib import Path

from vcog_train.config import Overrides, Recipe, flatten
from vcog_train.data_prep import prepare as preparing
from vcog_train.data_prep.manifest import MANIFEST
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.splits import SPLITS
from vcog_train.errors import UserError
from vcog_train.files import StrPath, new_folder, require_unused
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.inheriting import inherit
from vcog_train.workflows.settings import recipe_for, require_effect

log = logging.getLogger(__name__)


def prepare(
    recipe: Recipe | StrPath = "vcog", output: StrPath | None = None, settings: Overrides | None = None
) -> Prepared:
    """A folder of Parquet files with a page to review them on. Without `output`, it is the one in the cache.

    >>> import vcog_train as vcog
    >>> prepared = vcog.prepare(settings={"data.source": SOURCE})
    >>> len(prepared.puzzles("train"))
    10
    """
    settled = inherit(recipe_for("prepare", recipe, settings), loads_model=False)
    loaded = settled.recipe
    preparing.check_settings(loaded.data)
    require_effect(loaded, settings)
    if loaded.data.curriculum.enabled:
        log.info(
            "The curriculum's puzzles are drawn during training, and are not prepared. To read some, prepare with "
            "data.curriculum.enabled=false data.source=generated data.generator.count=100."
        )
    if "output" in (settings or {}):
        output = output or loaded.output
    if output is None:
        return preparing.prepare_cached(select(loaded.data, settled.given_data), loaded.seed, loaded.data.think)
    folder = Path(output).expanduser()
    require_unused(folder)
    selection = select(loaded.data, settled.given_data)
    with new_folder(folder, last=[MANIFEST]) as stage:
        preparing.prepare(selection, stage, loaded.seed)
    return Prepared.open(folder)


def load_puzzles(source: StrPath, split: str = "all", settings: Overrides | None = None) -> list[Puzzle]:
    """The puzzles of anything that `data.source` takes, in the splits that training would give them.

    They have the solver's reasoning and scenes where it agrees with the key. `settings` are those under `data.`:
    with `{"data.reasoning": "none"}` the solver is not asked.

    >>> import vcog_train as vcog
    >>> puzzles = vcog.load_puzzles(SOURCE, split="test")
    >>> len(puzzles), puzzles[0].split, puzzles[0].reasoning is not None
    (7, 'test', True)
    """
    if split not in ("all", *SPLITS):
        raise UserError(f"there is no split {split!r}: choose from all, {', '.join(SPLITS)}")
    for key, _ in flatten(settings or {}):
        if not key.startswith("data.") or key.startswith(("data.source", "data.think", "data.curriculum.")):
            raise UserError(f"{key} has no effect on load_puzzles, which reads how data is split and given reasoning")
    recipe = recipe_for("prepare", Recipe(), {**(settings or {}), "data.source": os.fspath(source)})
    preparing.check_settings(recipe.data)
    require_effect(recipe, settings)
    splits = SPLITS if split == "all" else (split,)
    # Without `think`, a folder that was prepared with no reasoning is as good as any.
    selection = select(recipe.data.model_copy(update={"think": False}), splits=splits)
    puzzles = preparing.load_split(selection, splits)
    if not puzzles:
        others = ", ".join(name for name in SPLITS if selection.splits[name] or name in selection.left_on_hub)
        raise UserError(f"{selection.public_name} has no {split} puzzles: choose from all, {others}")
    return puzzles
