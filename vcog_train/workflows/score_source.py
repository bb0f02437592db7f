"""Another tool's predictions, joined by id to the source of their puzzles."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from vcog_train.chat import Sample
from vcog_train.config import Recipe
from vcog_train.data_prep.scored import wanted_splits
from vcog_train.data_prep.selection import Selection
from vcog_train.data_prep.splits import SPLITS
from vcog_train.errors import UserError
from vcog_train.evaluation.importers import Stated, marked
from vcog_train.evaluation.joining import PuzzleIndex
from vcog_train.evaluation.prediction_rows import each_row, text_of
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.responders.controls import first_shown, most_typical
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import ScoredData
from vcog_train.tables import Row
from vcog_train.workflows.eval_puzzles import EvalPuzzles, Placed, from_list
from vcog_train.workflows.eval_sources import select_each

_Name = tuple[str, str]  # a benchmark, and an id in it


@dataclass(frozen=True)
class Joined:
    predictions: list[Prediction]
    puzzles: EvalPuzzles  # those that have a prediction
    note: str | None


def join(rows: Sequence[Row], stated: Stated, recipe: Recipe, listed: Sequence[Puzzle] | None) -> Joined:
    """`listed` are puzzles in place of the recipe's source."""
    explicit = recipe.data.model_fields_set - {"answer_base"}  # which the file reads, even if the source does not
    selections = [] if listed else select_each(recipe, explicit)
    is_chosen = recipe.eval.split != "auto"
    parts = [_placed(selection, is_chosen) for selection in selections]
    _require_distinct(parts)
    everything = [(p.split or "test", p) for p in listed] if listed else [each for part in parts for each in part]
    index = PuzzleIndex(puzzle for _, puzzle in everything)
    split_of = {_name(puzzle): split for split, puzzle in everything}
    prepared = {p.benchmark for selection in selections if selection.origin for p in selection.all()}
    allowed = wanted_splits(recipe.eval, selections[0].data.split) if selections and is_chosen else SPLITS

    def find(row: Row) -> Puzzle:
        puzzle = index.find(text_of(row.values, "id"), str(row.values.get("benchmark")))
        if (split := split_of[_name(puzzle)]) not in allowed:
            raise UserError(f"{puzzle.id} is in the {split} split, and eval.split is {recipe.eval.split}")
        if puzzle.benchmark in prepared and not _shows_order(row):
            raise UserError(
                "a prepared folder shuffles its options, so the letters could count either order: "
                "give 'order', or the original source"
            )
        return puzzle

    names = [_name(puzzle) for puzzle in each_row(rows, find)]
    wanted = set(names)
    answered = [(split, puzzle) for split, puzzle in everything if _name(puzzle) in wanted]
    loaded = from_list([puzzle for _, puzzle in answered], with_scenes=False).placed
    puzzles = {_name(puzzle): puzzle for _, puzzle in loaded}
    predictions = marked(rows, stated, {row.place: puzzles[name] for row, name in zip(rows, names, strict=True)})

    # A file that has any puzzle of a benchmark's split should have them all.
    touched = {(split, puzzle.benchmark) for split, puzzle in answered}
    due = [
        (split, p) for split, p in everything if (split in allowed if is_chosen else (split, p.benchmark) in touched)
    ]
    unanswered = [puzzle for _, puzzle in due if _name(puzzle) not in wanted]
    data = ScoredData(
        source=", ".join(selection.public_name for selection in selections) or "a list of puzzles",
        split=selections[0].data.split if selections else "none",
        scored=list(dict.fromkeys(split for split, _ in answered)),
        limit=selections[0].limit if selections else None,
        not_scored=Counter(split for split, _ in everything) - Counter(split for split, _ in due),
        unanswered=[puzzle.id for puzzle in unanswered] or None,
    )
    notes = [_unanswered_note(predictions, unanswered), _others_note(data), _order_note(rows, predictions)]
    placed = [(split_of[name], puzzle) for name, puzzle in puzzles.items()]
    return Joined(_with_control(predictions, puzzles), EvalPuzzles(placed, data), " ".join(filter(None, notes)) or None)


def _name(item: Puzzle | Prediction) -> _Name:
    return item.benchmark, item.id


def _placed(selection: Selection, is_chosen: bool) -> list[Placed]:
    """A user's set that states no split is all to be answered, unless a split of it `is_chosen`."""
    placed = [(split, puzzle) for split in SPLITS for puzzle in selection.splits[split]]
    if not is_chosen:
        placed = [("test" if puzzle.own and not puzzle.split else split, puzzle) for split, puzzle in placed]
    # Held-out layouts and glyphs are a benchmark of their own, as in an evaluation.
    return [
        (split, replace(puzzle, benchmark=f"{puzzle.benchmark}_ood") if split == "ood" else puzzle)
        for split, puzzle in placed
    ]


def _require_distinct(parts: Sequence[Sequence[Placed]]) -> None:
    sources = Counter(name for part in parts for name in {puzzle.benchmark for _, puzzle in part})
    if shared := [name for name, count in sources.items() if count > 1]:
        raise UserError(f"two sources have {shared[0]} puzzles: name them by data.benchmark=a,b, or score each alone")


def _shows_order(row: Row) -> bool:
    """A key that agrees with the source's shows that the letters count the source's order."""
    return any(row.values.get(column) not in (None, "") for column in ("order", "answer", "groundtruth"))


def _with_control(predictions: Sequence[Prediction], puzzles: dict[_Name, Puzzle]) -> list[Prediction]:
    fit = {name: puzzle for name, puzzle in puzzles.items() if puzzle.has_option_images}
    typical = dict(zip(fit, parallel_map(most_typical, fit.values(), len(fit) // 16), strict=True))

    def choice(prediction: Prediction) -> str | None:
        name = _name(prediction)
        order = prediction.order or tuple(range(len(puzzles[name].options)))
        return first_shown(Sample(puzzles[name], order), typical[name]) if name in fit else None

    return [prediction.model_copy(update={"options_only": choice(prediction)}) for prediction in predictions]


def _unanswered_note(predictions: Sequence[Prediction], unanswered: Collection[Puzzle]) -> str:
    notes = []
    for benchmark in dict.fromkeys(puzzle.benchmark for puzzle in unanswered):
        missing = [puzzle.id for puzzle in unanswered if puzzle.benchmark == benchmark]
        own = [prediction for prediction in predictions if prediction.benchmark == benchmark]
        answered = len({prediction.id for prediction in own})
        total = answered + len(missing)
        accuracy = sum(prediction.correct for prediction in own) / len(own) * answered / total if own else 0
        notes.append(
            f"{benchmark} has no prediction for {len(missing)} of its {total} puzzles, such as {missing[0]}, and "
            f"they are not in the score. With them counted as wrong, it is {accuracy:.1%}."
        )
    return " ".join(notes)


def _others_note(data: ScoredData) -> str:
    others = " and ".join(f"{size} {split}" for split, size in data.not_scored.items())
    return f"The source's other {others} puzzles have no prediction, and are not scored." if others else ""


def _order_note(rows: Sequence[Row], predictions: Sequence[Prediction]) -> str:
    if all(map(_shows_order, rows)):
        return ""
    keys = {prediction.answer for prediction in predictions}
    same = f", in which every key is {keys.pop()}" if len(keys) == 1 and len(predictions) > 1 else ""
    return f"The letters were taken to count the options in the source's own order{same}."
