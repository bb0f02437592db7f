"""Reasoning that is known before the puzzles are decoded: the user's own, or a teacher's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vcog_train.data_prep.reasoning import teacher
from vcog_train.data_prep.reasoning.annotations import Written, from_column, from_file
from vcog_train.data_prep.selection import Selection
from vcog_train.data_prep.splits import TRAINED
from vcog_train.puzzles.puzzle import Puzzle, Reasoning

Given = Mapping[str, Written | Reasoning | str]  # by puzzle id; a plain text says why it has none


def given_reasoning(selection: Selection) -> Given:
    data = selection.data
    if selection.origin:
        return {}
    if data.reasoning == "file" and data.annotations:
        everything = [*selection.everything, *selection.passed_over] or list(selection.all())
        return from_file(Path(data.annotations), everything)
    if data.reasoning == "file":
        return from_column(selection.all())
    if data.reasoning == "teacher":
        return teacher.teach([puzzle for split in TRAINED for puzzle in selection.splits[split]], data.teacher)
    return {}


def with_given(puzzle: Puzzle, split: str, given: Written | Reasoning | str) -> Puzzle:
    if isinstance(given, str):
        return puzzle
    if isinstance(given, Reasoning):
        return replace(puzzle, reasoning=given)
    if given.fixed_order and split not in TRAINED:  # how a puzzle is tested must not depend on anyone's notes
        return puzzle
    return replace(puzzle, reasoning=given.reasoning, fixed_order=given.fixed_order)


def describe_kept_in_order(keys: Mapping[str, int]) -> list[str]:
    """`keys` counts the letters of the keys of such puzzles."""
    if not keys:
        return []
    total, (commonest, most) = sum(keys.values()), Counter(keys).most_common(1)[0]
    spread = ", ".join(f"{letter} {count}" for letter, count in sorted(keys.items()))
    lines = [
        f"{total} puzzles keep their options in order, since the letters in their reasoning might not follow a "
        f"shuffle ('option B' and [[B]] do). Their keys: {spread}."
    ]
    # Three standard errors above the share of one of two options, which no fair set reaches by chance.
    if most > total / 2 + 1.5 * total**0.5:
        lines.append(f"Most of these keys are {commonest}, so a model may learn that letter in place of the rules.")
    return lines
