"""The kind of puzzle that a run was mostly trained on, so that its model card can give a true example."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel

from vcog_train.puzzles.puzzle import Puzzle


class Shown(BaseModel, frozen=True):
    """The defaults describe a generated puzzle."""

    side: int | None = 3
    options: Literal["images", "texts", "composite"] = "images"
    option_count: int = 4
    has_cells: bool = False  # the source gave them apart
    has_question: bool = False
    question: str | None = None  # if all such puzzles have the same

    @classmethod
    def of(cls, puzzle: Puzzle) -> Self:
        return cls(
            side=puzzle.side,
            options="images" if puzzle.has_option_images else "composite" if puzzle.is_composite else "texts",
            option_count=len(puzzle.options),
            has_cells=bool(puzzle.cells),
            has_question=bool(puzzle.question),
        )

    @classmethod
    def commonest(cls, puzzles: Iterable[Puzzle]) -> Self:
        found = [(cls.of(puzzle), puzzle.question) for puzzle in puzzles]
        if not found:
            return cls()
        kind = Counter(kind for kind, _ in found).most_common(1)[0][0]
        questions = {question for each, question in found if each == kind}
        return kind.model_copy(update={"question": questions.pop()}) if len(questions) == 1 else kind
