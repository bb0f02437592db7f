"""New puzzles from a training puzzle's own pictures: its rows and columns in another order, and options to match."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random

from vcog_train.data_prep.recognition import rules_of
from vcog_train.errors import UserError
from vcog_train.puzzles.grids import assemble
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.arrangements import ARRANGEMENTS, Arrangement, cycles_only, rearranged_rules
from vcog_train.symbolic.explain import explain
from vcog_train.symbolic.scenes import Cell, Symbols, table_of
from vcog_train.symbolic.templates import slot_orders, template_name


@dataclass(frozen=True)
class Rearranger:
    share: float
    seed: str
    contrast: bool
    allowed: dict[str, list[tuple[Arrangement, str]]]  # by a puzzle's id, each with the template that it gives

    @classmethod
    def of(
        cls,
        puzzles: Sequence[Puzzle],
        held_out: Iterable[Puzzle],
        avoided: frozenset[str],
        share: float,
        seed: str,
        contrast: bool,
    ) -> "Rearranger":
        """No arrangement gives a `held_out` matrix, or rules that are `avoided` and that its puzzle did not have."""
        matrices = {
            _matrix(symbols, order)
            for symbols in (Symbols.from_json(puzzle.scenes) for puzzle in held_out if puzzle.scenes)
            for order in slot_orders(symbols.layout)
        }
        allowed = {puzzle.id: found for puzzle in puzzles if (found := _allowed(puzzle, matrices, avoided))}
        if not allowed:
            raise UserError(
                "train.rearranged_share needs MaRs-style training puzzles that the solver has read, and there are "
                "none: set it to 0, or use data.reasoning=solver (with data.think=false for answers alone)"
            )
        for puzzle in puzzles:  # so that a matrix which cannot be cut is refused before the first update
            if puzzle.id in allowed:
                _ = puzzle.cell_pictures
        return cls(share, seed, contrast, allowed)

    def templates(self, puzzles: Iterable[Puzzle]) -> frozenset[str]:
        """All that these may be turned into."""
        return frozenset(template for puzzle in puzzles for _, template in self.allowed.get(puzzle.id, ()))

    def puzzle(self, original: Puzzle, number: int) -> Puzzle:
        """What the run's sample of this `number` shows."""
        rng = Random(f"rearranged/{self.seed}/{number}")
        if original.scenes is None or original.id not in self.allowed or rng.random() >= self.share:
            return original
        arrangement, template = rng.choice(self.allowed[original.id])
        before = Symbols.from_json(original.scenes)
        everything = [*map(Cell, original.cell_pictures, (*before.cells, *before.options))]
        shown, offered = everything[:8], everything[8:]
        *cells, missing = ([*shown, offered[original.key]][place] for place in arrangement)
        after = Symbols(before.layout, rearranged_rules(before, arrangement), ())
        options = [missing, *_distractors(after, everything, len(offered) - 1, rng)]
        after = replace(after, options=tuple(option.scene for option in options))
        pictures = tuple(cell.picture for cell in cells)
        return replace(
            original,
            id=f"{original.id}/rearranged-{number}",
            template=template,
            matrix=assemble(pictures),
            cells=pictures,
            options=tuple(option.picture for option in options),
            key=0,
            distractors=None,
            descriptions=None,
            reasoning=explain(after, self.contrast),
            scenes=after.to_json(),
            sketch=None,
        )


def _allowed(puzzle: Puzzle, matrices: set[str], avoided: frozenset[str]) -> list[tuple[Arrangement, str]]:
    if puzzle.scenes is None or puzzle.keeps_order or not cycles_only(symbols := Symbols.from_json(puzzle.scenes)):
        return []
    own, found = rules_of(puzzle.template), []
    for arrangement in ARRANGEMENTS:
        moved = replace(symbols, rules=rearranged_rules(symbols, arrangement))
        template = template_name(moved.layout, moved.rules)
        is_new = _matrix(moved, slot_orders(moved.layout)[0]) not in matrices
        if is_new and (template == own or template not in avoided):
            found.append((arrangement, template))
    return found


def _matrix(symbols: Symbols, order: Sequence[int]) -> str:
    """Names what the cells show, with the slots in this order."""
    tables = [(order.index(rule.slot), rule.attribute, table_of(rule)[:-1]) for rule in symbols.rules]
    return repr((symbols.layout, sorted(tables)))


def _distractors(symbols: Symbols, offered: list[Cell], count: int, rng: Random) -> list[Cell]:
    """As in MaRs, half of the puzzles get those that differ least from the key."""
    distinct = {repr([sorted(element.items()) for element in cell.scene]): cell for cell in offered}
    wrong = [cell for cell in distinct.values() if symbols.faults(cell.scene)]
    rng.shuffle(wrong)
    if rng.random() < 0.5:
        wrong.sort(key=lambda cell: len(symbols.faults(cell.scene)))
    return wrong[:count]
