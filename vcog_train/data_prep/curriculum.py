"""Generated puzzles from easy to hard. Each is drawn when it is needed, and nothing is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from vcog_train.config import Data, Generator, Recipe
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.recognition import has_known_rules, rules_of
from vcog_train.data_prep.splits import deal_mars
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import GENERATED, MARS, benchmark_named
from vcog_train.suites.mars import mars_rules
from vcog_train.symbolic.scenes import LAYOUTS, Symbols

_SAMPLES = 10**9  # that are set aside for each run
_ATTEMPTS = 1000  # draws of the generator that are set aside for each sample


@dataclass(frozen=True)
class Curriculum:
    stages: tuple[Generator, ...]  # each adds a level to the one before
    ramp: float
    contrast: bool
    avoided: frozenset[str]  # templates, under their own names and under the generator's
    first: int  # the number of its first puzzle

    @classmethod
    def of(cls, recipe: Recipe, prepared: Prepared, generation: int) -> "Curriculum":
        """`generation` counts the runs that the model has been through. Each, like each seed, gets new puzzles."""
        from vcog_train.symbolic.generator.generate import levels

        data, first = recipe.data, (generation * 2**32 + recipe.seed) * _SAMPLES
        reached = levels(data.generator)
        stages = (data.generator.model_copy(update={"levels": (*reached[: n + 1],)}) for n in range(len(reached)))
        return cls(tuple(stages), data.curriculum.ramp, data.contrast, avoided_templates(data, prepared), first)

    @property
    def mars_templates(self) -> list[str]:
        """Those whose layout and rules may be drawn, which scores must not count as unseen."""
        return [template for template, rules in mars_rules().items() if rules not in self.avoided]

    def puzzle(self, number: int, progress: float) -> Puzzle:
        """`progress` is the share of the run that is done. All levels are in once it reaches `ramp`."""
        from vcog_train.symbolic.generator.generate import generate

        last = len(self.stages) - 1
        stage = self.stages[int(progress / self.ramp * last) if progress < self.ramp else last]
        for index in range((self.first + number) * _ATTEMPTS, (self.first + number + 1) * _ATTEMPTS):
            if (puzzle := generate(stage, "train", index, self.contrast)).template not in self.avoided:
                return puzzle.with_pictures(Picture.held)
        raise UserError(
            f"every template of levels {list(stage.levels)} that data.generator allows is held out: "
            "allow more layouts or attributes, or set data.curriculum.ramp=0"
        )


def held_out_puzzles(prepared: Prepared) -> Iterator[Puzzle]:
    return chain.from_iterable(map(prepared.stream, ("validation", "test", "ood")))


def avoided_templates(data: Data, prepared: Prepared) -> frozenset[str]:
    """What no puzzle that is made during a run may have, under its own name and under the generator's."""
    from vcog_train.symbolic.templates import labelled_name

    avoided = {name for puzzle in held_out_puzzles(prepared) for name in _names(puzzle, data)}
    avoided.update(*((template, mars_rules()[template]) for template in _mars_held_out(data, prepared)))
    in_any_look = {labelled_name(name) for name in avoided if name.partition("/")[0] in LAYOUTS}
    return frozenset(avoided | in_any_look)


def check_curriculum(data: Data) -> None:
    if not data.curriculum.enabled:
        return
    from vcog_train.symbolic.generator.generate import split_sizes

    split_sizes(data.generator)
    if data.source == "generated" and data.split == "none":
        raise UserError("a curriculum stores no training puzzles, so data.split=none would leave the run none at all")
    if data.thinks and data.reasoning != "solver":
        raise UserError(
            f"a curriculum's puzzles come with the solver's reasoning, so data.reasoning={data.reasoning} cannot be "
            "used with it: choose solver or none"
        )


def _mars_held_out(data: Data, prepared: Prepared) -> list[str]:
    """Also those that the source lacks, since they may be scored later."""
    has_mars = MARS.name in prepared.manifest.benchmarks
    if data.curriculum.avoid == MARS.name or (has_mars and data.split == "paper"):
        return list(mars_rules())
    dealt = {} if has_mars and data.split == "none" else deal_mars(data.split_seed)
    return [template for template, split in dealt.items() if split != "train"]


def _names(puzzle: Puzzle, data: Data) -> tuple[str, ...]:
    """What to leave out for a puzzle that is not trained on. Nothing, where its rules are not known."""
    from vcog_train.symbolic.templates import template_name

    if puzzle.benchmark == GENERATED.name and not data.generator.hold_out_templates:
        return ()
    if not benchmark_named(puzzle.benchmark, puzzle.layout).trainable:  # RAVEN's own splits share their rules
        return ()
    symbols = Symbols.from_json(puzzle.scenes) if puzzle.scenes else None
    rules = template_name(symbols.layout, symbols.rules) if symbols else rules_of(puzzle.template)
    return (puzzle.template, rules) if has_known_rules(rules) else ()
