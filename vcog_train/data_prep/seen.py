"""What a model was trained on, known by content: the rules, and a sketch of each matrix in place of its picture."""

import base64
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from vcog_train.config import Generator
from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.data_prep.recognition import has_known_rules, recognised, rules_of
from vcog_train.data_prep.sources.places import split_named
from vcog_train.data_prep.splits import has_stated_template
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import Puzzle, custom_template
from vcog_train.runs.layout import DATA
from vcog_train.runs.record import RunRecord, SeenRecord
from vcog_train.suites import RAVEN_SPLIT
from vcog_train.suites.raven import is_raven

_IN_SET = "::"  # between the name of a user's set and that of a template which it states


@dataclass(frozen=True)
class Seen:
    """Speaks for every run that the weights have been through."""

    templates: frozenset[str] = frozenset()
    sketches: tuple[bytes, ...] = ()
    curricula: tuple[Generator, ...] = ()  # their puzzles are too many to list
    never_streamed: frozenset[str] = frozenset()  # templates that every one of the curricula left out
    complete: bool = True  # a run of format 1 kept no sketches, and nothing of its parents' curricula

    @classmethod
    def of(cls, puzzles: Iterable[Puzzle]) -> "Seen":
        found = [recognised(puzzle) for puzzle in puzzles]
        sketches = sorted({puzzle.sketch for puzzle in found if puzzle.sketch})
        templates = {puzzle.template for puzzle in (*found, *_by_content(found))}
        templates |= {custom_template(puzzle.matrix) for puzzle in found if is_raven(puzzle.benchmark, puzzle.layout)}
        labels = {_label(puzzle) for puzzle in found if has_stated_template(puzzle)}
        return cls(frozenset(templates | labels), tuple(sketches))

    @classmethod
    def read(cls, record: RunRecord, run: Path | None) -> "Seen":
        from vcog_train.puzzles.sketches import SKETCH_BYTES

        stored = record.seen
        joined = base64.b64decode(stored.sketches)
        sketches = tuple(joined[start : start + SKETCH_BYTES] for start in range(0, len(joined), SKETCH_BYTES))
        avoided = frozenset(stored.never_streamed or ())
        seen = cls(frozenset(stored.templates), sketches, tuple(stored.curricula), avoided, stored.complete)
        if record.format > 1 or not (run and is_prepared(run / DATA)):
            return seen
        # The sketches that format 1 lacks can be made from the run's own copy of its puzzles.
        puzzles = Prepared.open(run / DATA).stream("train")
        own = cls.of(puzzle for puzzle in puzzles if puzzle.template in seen.templates)
        return replace(seen | own, complete=record.parent is None)

    def to_record(self) -> SeenRecord:
        return SeenRecord(
            templates=sorted(self.templates),
            never_streamed=sorted(self.never_streamed) if self.curricula else None,
            sketches=base64.b64encode(b"".join(self.sketches)).decode(),
            curricula=list(self.curricula),
            complete=self.complete,
        )

    def __or__(self, other: "Seen") -> "Seen":
        avoided = [each.never_streamed for each in (self, other) if each.curricula]
        return Seen(
            self.templates | other.templates,
            tuple(sorted({*self.sketches, *other.sketches})),
            tuple(dict.fromkeys(self.curricula + other.curricula)),
            frozenset.intersection(*avoided) if avoided else frozenset(),
            self.complete and other.complete,
        )

    def copies(self, puzzles: Sequence[Puzzle]) -> set[int]:
        """The indices of those whose matrix was trained on, perhaps compressed, scaled or recoloured."""
        from vcog_train.puzzles.sketches import near_copies

        sketches = [recognised(puzzle).sketch or b"" for puzzle in puzzles]
        alike = (index for index, _ in near_copies(sketches, self.sketches))
        # In RAVEN, other shades make another puzzle, and its files are copied whole.
        found = {index for index in alike if not is_raven(puzzles[index].benchmark, puzzles[index].layout)}
        return found | {n for n, puzzle in enumerate(puzzles) if custom_template(puzzle.matrix) in self.templates}

    def among(self, puzzles: Sequence[Puzzle]) -> list[bool | None]:
        """For each, whether its matrix, its rules or its template were trained on. None where that cannot be known."""
        puzzles = [recognised(puzzle) for puzzle in puzzles]
        copies, rules = self.copies(puzzles), set(map(rules_of, self.templates))
        # A set that has a trained puzzle under its trained label is the trained set, whatever it is called now.
        labels = {template.partition(_IN_SET)[2] for template in self.templates}
        renamed = {puzzles[index].benchmark for index in copies if puzzles[index].template in labels}

        def is_label_trained(puzzle: Puzzle) -> bool:
            is_renamed = puzzle.benchmark in renamed and puzzle.template in labels
            return has_stated_template(puzzle) and (is_renamed or _label(puzzle) in self.templates)

        return [
            index in copies or is_label_trained(puzzle) or rules_of(read.template) in rules or self._unlisted(read)
            for index, (puzzle, read) in enumerate(zip(puzzles, _by_content(puzzles), strict=True))
        ]

    def _unlisted(self, puzzle: Puzzle) -> bool | None:
        from vcog_train.symbolic.generator.generate import may_draw

        rules = rules_of(puzzle.template)
        if not has_known_rules(rules):
            return False if puzzle.split == RAVEN_SPLIT or (self.complete and not self.curricula) else None
        if rules not in self.never_streamed and any(may_draw(settings, rules) for settings in self.curricula):
            return True
        is_streamed_unknown = bool(self.never_streamed) and rules not in self.never_streamed
        return None if not self.complete and (puzzle.own or is_streamed_unknown) else False


def _label(puzzle: Puzzle) -> str:
    """A stated template with its set's name. `mine_train` and `mine_test` are one set."""
    words = re.findall(r"[^\W_]+", puzzle.benchmark.lower())
    return "-".join(word for word in words if not split_named(word)) + _IN_SET + puzzle.template


def _by_content(puzzles: Sequence[Puzzle]) -> list[Puzzle]:
    """With the template that each would have if it stated none, since only that can be compared with other sets'."""
    stated = [puzzle for puzzle in puzzles if has_stated_template(puzzle)]
    read = parallel_map(_without_label, stated, len(stated) // 2)
    with closing(read):
        return [next(read) if has_stated_template(puzzle) else puzzle for puzzle in puzzles]


def _without_label(puzzle: Puzzle) -> Puzzle:
    return recognised(replace(puzzle, template=custom_template(puzzle.matrix), sketch=None))
