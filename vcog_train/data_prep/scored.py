"""Which of a source's puzzles an evaluation scores."""

from collections.abc import Sequence
from dataclasses import replace

from vcog_train.config import Eval
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import Selection
from vcog_train.data_prep.splits import SPLITS, TESTED, limited
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle


def wanted_splits(settings: Eval, data_split: str) -> tuple[str, ...]:
    if settings.split in ("auto", "test"):
        return SPLITS if data_split == "none" else TESTED
    return SPLITS if settings.split == "all" else (settings.split,)


def to_score(selection: Selection, settings: Eval, seen: Seen | None) -> tuple[Selection, list[str]]:
    """The selection as it is scored, and the splits of it that are. `seen` is what the model was trained on."""
    if settings.split == "auto" and selection.data.holds_out_templates and not settings.examples:
        selection = _all_unless_trained_on(selection, seen)
    if splits := [name for name in wanted_splits(settings, selection.data.split) if selection.splits[name]]:
        return selection, splits
    if settings.split == "auto" and selection.tables and selection.splits["validation"]:
        return selection, ["validation"]  # many benchmarks withhold their test keys
    name = "test" if settings.split == "auto" else settings.split
    raise UserError(f"no puzzle of the source is in the {name} split. To score all of them, use eval.split=all")


def not_scored(selection: Selection, splits: Sequence[str]) -> dict[str, int]:
    sizes = {name: len(selection.splits[name]) or selection.left_on_hub.get(name, 0) for name in SPLITS}
    return {name: size for name, size in sizes.items() if size and name not in splits}


def _all_unless_trained_on(selection: Selection, seen: Seen | None) -> Selection:
    """A user's set that states no split is split only for the sake of a model that trains on it."""
    unsplit = [puzzle for puzzle in selection.everything if _is_unsplit(puzzle)]
    parts = {name: [puzzle for puzzle in selection.splits[name] if _is_unsplit(puzzle)] for name in ("train", "test")}
    if not unsplit or (seen and _was_trained_on(parts["train"], parts["test"], seen)):
        return selection
    splits = dict(selection.splits)
    for name in ("train", "validation", "test"):
        splits[name] = [puzzle for puzzle in splits[name] if not _is_unsplit(puzzle)]
    splits["test"] = limited([*splits["test"], *unsplit], selection.data.limit)
    return replace(selection, splits=splits)


def _was_trained_on(train: list[Puzzle], test: list[Puzzle], seen: Seen) -> bool:
    """Under this very split. A set that only overlaps the model's is all scored, with the overlap marked as seen."""
    return bool(test) and 2 * len(seen.copies(train)) > len(train) and not seen.copies(test)


def _is_unsplit(puzzle: Puzzle) -> bool:
    return puzzle.own and puzzle.split is None
