"""What a puzzle is by its content, whatever it is called: its matrix's sketch, and its rules where they can be read."""

from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle
from vcog_train.suites.mars import mars_rules
from vcog_train.symbolic.scenes import SLOTS


def recognised(puzzle: Puzzle) -> Puzzle:
    """With its sketch. A user's puzzle gets its grid, and if it states no template, any rules that the solver reads."""
    if puzzle.sketch:
        return puzzle
    from vcog_train.puzzles.frames import without_frames
    from vcog_train.puzzles.sketches import sketch
    from vcog_train.symbolic.solve import solve_puzzle
    from vcog_train.symbolic.templates import template_name

    if puzzle.own:
        puzzle = replace(puzzle, grid=puzzle.side)
        if puzzle.template.startswith(f"{CUSTOM}-") and (symbols := solve_puzzle(puzzle).symbols):
            puzzle = replace(puzzle, template=template_name(symbols.layout, symbols.rules))
    matrix = puzzle.matrix.load()  # with texts for options, it may be a composite too
    return replace(puzzle, sketch=sketch(matrix if puzzle.has_option_images else without_frames(matrix)))


def recognise_users(puzzles: Sequence[Puzzle]) -> list[Puzzle]:
    """Readies a source for dealing. Without puzzles of the user's own, names tell all that is needed."""
    if not any(puzzle.own for puzzle in puzzles):
        return list(puzzles)
    found = parallel_map(recognised, puzzles, len(puzzles) // 2)
    return list(tqdm(found, total=len(puzzles), desc="Comparing puzzles", unit="puzzle", delay=1, leave=False))


def rules_of(template: str) -> str:
    """A MaRs template under the generator's name for its rules. Any other already has the only name that it can."""
    return mars_rules().get(template, template)


def has_known_rules(template: str) -> bool:
    """As against a label of the user's, such as `angle=90`."""
    layout, _, rules = rules_of(template).partition("/")
    return layout in SLOTS and "=" in rules
