"""What a user's own set is called in scores."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from vcog_train.config import Data
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle
from vcog_train.suites import BENCHMARKS
from vcog_train.suites.raven import OWN_SUFFIX, is_raven, raven_variant

log = logging.getLogger(__name__)


def with_set_name(puzzles: Sequence[Puzzle], default: str, data: Data) -> list[Puzzle]:
    """Those that no benchmark has claimed get the set's name and grid. `default` is its file's or folder's name."""
    if not any(puzzle.own for puzzle in puzzles):
        names = sorted({puzzle.benchmark for puzzle in puzzles})
        if data.benchmark and data.benchmark not in names:
            log.warning("These are %s puzzles, so data.benchmark=%s names none.", " and ".join(names), data.benchmark)
        return list(puzzles)
    if data.benchmark and _is_built_in(data.benchmark):
        raise UserError(
            f"data.benchmark={data.benchmark} is the name of a built-in benchmark, which these puzzles' ids and files "
            "are not those of: choose another name"
        )
    name = data.benchmark or default.strip() or CUSTOM
    # Under such a name it would get that benchmark's licence and human scores, and be set beside the paper's figures.
    if _is_built_in(name) or is_raven(name.lower()) or raven_variant(name):
        name += OWN_SUFFIX
        log.info("This set is called %s, apart from the built-in benchmark. data.benchmark= gives another name.", name)
    grid = None if data.grid == "auto" else data.grid
    return [replace(each, benchmark=name, own_set=True, grid=grid) if each.own else each for each in puzzles]


def _is_built_in(name: str) -> bool:
    return name.lower() in BENCHMARKS
