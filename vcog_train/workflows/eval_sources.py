"""Several sources in one evaluation. Each is scored as it would be alone, under a name that no other has."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

from vcog_train.chat import Sample
from vcog_train.config import Recipe
from vcog_train.config.data import TABLE_SETTINGS, listed
from vcog_train.data_prep.selection import Selection, require_no_table_settings
from vcog_train.errors import UserError
from vcog_train.evaluation.runner import EvalSet, Original
from vcog_train.runs.metrics import ScoredData
from vcog_train.workflows.eval_puzzles import EvalPuzzles, Placed, select_for

log = logging.getLogger(__name__)


def select_each(recipe: Recipe, explicit: Collection[str]) -> list[Selection]:
    """`explicit` names the `data` settings that were given. Those of tables apply to the sources that are tables."""
    data, sources = recipe.data, listed(recipe.data.source)
    names: Sequence[str | None] = listed(data.benchmark) if data.benchmark else [None] * len(sources)
    if not sources:
        raise UserError("data.source is an empty list, so there is nothing to score")
    if len(names) != len(sources):
        raise UserError(f"data.benchmark needs one name for each of the {len(sources)} sources, in their order")
    if len(set(sources)) < len(sources):
        raise UserError(f"data.source has {Counter(sources).most_common(1)[0][0]} twice: give it once")
    if len(sources) > 1 and recipe.eval.examples:
        raise UserError("eval.examples are taken from one source's training split: score each source by itself")
    for_all = [key for key in explicit if key not in TABLE_SETTINGS]
    each = (
        data.model_copy(update={"source": source, "benchmark": name})
        for source, name in zip(sources, names, strict=True)
    )
    selections = [select_for(recipe.model_copy(update={"data": one}), for_all, None) for one in each]
    if not any(selection.tables or selection.origin for selection in selections):
        require_no_table_settings(data, explicit)
    return selections


def joined(parts: Sequence[tuple[EvalPuzzles, EvalSet]]) -> tuple[EvalPuzzles, EvalSet]:
    """Ids stay as they are, since they decide the order of the options: a puzzle is known by benchmark and id."""
    if len(parts) == 1:
        return parts[0]
    placed: list[Placed] = []
    samples: list[Sample] = []
    originals: dict[tuple[str, str], Original] = {}
    for (asked, eval_set), names in zip(parts, _distinct_names(parts), strict=True):
        scored_as = {puzzle_id: names[benchmark] for benchmark, puzzle_id in eval_set.originals}
        placed += [(split, replace(puzzle, benchmark=scored_as[puzzle.id])) for split, puzzle in asked.placed]
        samples += [replace(s, puzzle=replace(s.puzzle, benchmark=scored_as[s.puzzle.id])) for s in eval_set.samples]
        originals |= {(names[name], puzzle_id): each for (name, puzzle_id), each in eval_set.originals.items()}
    data = _joined_data([asked.data for asked, _ in parts])
    note = "\n".join(dict.fromkeys(line for _, each in parts for line in (each.note or "").splitlines())) or None
    return EvalPuzzles(placed, data), replace(parts[0][1], samples=samples, originals=originals, data=data, note=note)


def _distinct_names(parts: Sequence[tuple[EvalPuzzles, EvalSet]]) -> list[dict[str, str]]:
    """For each source, what its benchmarks are called. A name that an earlier source has gets a number."""
    own = [sorted({sample.puzzle.benchmark for sample in eval_set.samples}) for _, eval_set in parts]
    reserved, used, renamed = {name for names in own for name in names}, set[str](), []
    for (asked, _), names in zip(parts, own, strict=True):
        new = {name: name for name in names}
        for name in sorted(used & set(names)):
            new[name] = next(f"{name}-{n}" for n in count(2) if f"{name}-{n}" not in reserved | used)
            log.info("The name %s is taken, so %s is scored as %s.", name, asked.data.source, new[name])
        used |= set(new.values())
        renamed.append(new)
    return renamed


def _joined_data(each: Sequence[ScoredData]) -> ScoredData:
    return ScoredData(
        source=", ".join(data.source for data in each),
        split=", ".join(dict.fromkeys(data.split for data in each)),
        scored=list(dict.fromkeys(split for data in each for split in data.scored)),
        limit=min((data.limit for data in each if data.limit), default=None),
        not_scored=dict(sum((Counter(data.not_scored) for data in each), Counter[str]())),
    )
