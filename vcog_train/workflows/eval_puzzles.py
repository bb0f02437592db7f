"""The puzzles that an evaluation asks: those of a source, a run's own, or a list."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from vcog_train.chat import Sample
from vcog_train.config import Data, Recipe, validate
from vcog_train.config.data import SET_SETTINGS, listed
from vcog_train.data_prep.prepare import load_for_scoring
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.scored import not_scored, to_score, wanted_splits
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import Selection, from_prepared, select
from vcog_train.errors import UserError
from vcog_train.evaluation.protocols import choose_examples
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.layout import DATA
from vcog_train.runs.metrics import ScoredData
from vcog_train.runs.record import RunRecord
from vcog_train.runs.resolving import ResolvedModel
from vcog_train.suites import RAVEN_SPLIT

_INHERITED = ("data.split", "data.generator.", "eval.max_new_tokens")
_OF_A_SOURCE = tuple(f"data.{key}" for key in SET_SETTINGS)

Placed = tuple[str, Puzzle]  # with its split


@dataclass(frozen=True)
class EvalPuzzles:
    placed: Sequence[Placed]
    data: ScoredData
    examples: tuple[Sample, ...] = ()


def with_inherited(recipe: Recipe, record: RunRecord) -> Recipe:
    """A tuned model is tested on the split that it was trained under, whatever the source."""
    own = {key: value for key, value in record.recipe.settings().items() if key.startswith(_INHERITED)}
    if record.recipe.data.source != "generated":  # then its counts were not those of any split
        own = {key: value for key, value in own.items() if not key.endswith("count")}
    asked = {key: value for key, value in recipe.given().items() if value is not None or key not in _INHERITED}
    return validate(Recipe, own, asked)


def require_generated(recipe: Recipe, typed: Collection[str], is_runs_own: bool) -> None:
    """Of the `typed` keys, the generator's are read only for generated puzzles, and the split's seed never is."""
    sources = listed(recipe.data.source)
    is_generated = "generated" in sources and not is_runs_own
    if is_runs_own and (key := next((key for key in typed if key.startswith(_OF_A_SOURCE)), None)):
        raise UserError(f"{key} needs a data.source; without one, the run's own puzzles are scored as they were read")
    key = next((key for key in typed if key.startswith("data.generator.")), None)
    if key and not is_generated:
        instead = "without a source, the run's own puzzles are scored" if is_runs_own else "this source is not drawn"
        raise UserError(f"{key} needs data.source=generated; {instead}")
    if is_generated and len(sources) == 1 and "data.split_seed" in typed:
        raise UserError("data.split_seed would have no effect on generated puzzles: data.generator.seed decides them")


def select_for(recipe: Recipe, explicit: Collection[str], own: ResolvedModel | None) -> Selection:
    """`own` is a run whose own puzzles are scored. `explicit` are the keys that a prepared folder must agree with."""
    data = recipe.data.model_copy(update={"think": False})
    splits = wanted_splits(recipe.eval, data.split)
    if recipe.eval.examples:
        splits = (*splits, "train")
    if not (own and own.run and own.record):
        return select(data, explicit, splits)
    selection = from_prepared(Prepared.open(own.run / DATA), data)
    # Training reads no RAVEN puzzle, so those of a source on the Hub are fetched when a run is first scored.
    source = own.record.data.raven_on_hub
    if not source or RAVEN_SPLIT not in splits:
        return selection
    fetched = select(Data(source=source, limit=selection.limit, think=False), splits=[RAVEN_SPLIT])
    return replace(selection, splits=selection.splits | {RAVEN_SPLIT: fetched.splits[RAVEN_SPLIT]})


def from_selection(
    selection: Selection, recipe: Recipe, seen: Seen | None, with_scenes: bool, think: bool
) -> EvalPuzzles:
    """`think` says whether the examples show reasoning."""
    selection, splits = to_score(selection, recipe.eval, seen)
    loaded = load_for_scoring(selection, splits, with_scenes)
    placed = [(split, puzzle) for split, puzzles in loaded.items() for puzzle in puzzles]
    examples = _examples(selection, [puzzle for _, puzzle in placed], recipe, think) if recipe.eval.examples else ()
    data = ScoredData(
        source=selection.public_name,
        split=selection.data.split,
        scored=list(loaded),
        limit=selection.limit,
        not_scored=not_scored(selection, splits),
        examples=[example.puzzle.id for example in examples],
    )
    return EvalPuzzles(placed, data, examples)


def checked_list(puzzles: object, recipe: Recipe, typed: Collection[str]) -> list[Puzzle]:
    if key := next((key for key in typed if key.startswith("data.") or key == "eval.split"), None):
        raise UserError(f"{key} would have no effect: it chooses from a source, and all of a list is scored")
    if recipe.eval.examples:
        raise UserError("eval.examples are taken from a training split, so it needs a source in place of a list")
    if not isinstance(puzzles, Iterable):
        raise UserError(f"puzzles is of type {type(puzzles).__name__}: give a source, or a list of puzzles")
    checked = []
    for index, puzzle in enumerate(puzzles):
        if not isinstance(puzzle, Puzzle):
            raise UserError(f"puzzles[{index}] is of type {type(puzzle).__name__}: make a Puzzle with Puzzle.of")
        checked.append(puzzle)
    if not checked:
        raise UserError("the list of puzzles is empty, so there is nothing to score")
    name, count = Counter(puzzle.id for puzzle in checked).most_common(1)[0]
    if count > 1:
        raise UserError(f"{count} puzzles have the id '{name}': give each its own, as by dataclasses.replace")
    return checked


def from_list(puzzles: Sequence[Puzzle], with_scenes: bool) -> EvalPuzzles:
    # Loading leaves out a puzzle with another's name and pixels, so each goes by its place in the list meanwhile.
    numbered = [replace(puzzle, id=str(index)) for index, puzzle in enumerate(puzzles)]
    loaded = load_for_scoring(Selection(Data(think=False), {"test": numbered}), ["test"], with_scenes)["test"]
    placed = [
        (puzzle.split or "test", replace(puzzle, id=given.id)) for puzzle, given in zip(loaded, puzzles, strict=True)
    ]
    scored = list(dict.fromkeys(split for split, _ in placed))
    return EvalPuzzles(placed, ScoredData(source="a list of puzzles", split="none", scored=scored, limit=None))


def _examples(selection: Selection, tested: Sequence[Puzzle], recipe: Recipe, think: bool) -> tuple[Sample, ...]:
    data = selection.data.model_copy(update={"limit": None})  # the limit is on what is scored
    if selection.data.limit:
        selection = from_prepared(selection.origin, data, ()) if selection.origin else select(data, (), ["train"])

    def solved(puzzle: Puzzle) -> Puzzle:
        return load_for_scoring(Selection(data, {"train": [puzzle]}), ["train"], think)["train"][0]

    return choose_examples(selection.splits["train"], tested, solved, recipe.eval, think, recipe.seed)
