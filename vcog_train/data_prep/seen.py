"""What a model was trained on, known by content: the rules, and a sketch of each matrix in place of its picture."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcog_train.config import Generator
from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.data_prep.recognition import has_known_rules, recognised, rules_of
from vcog_train.puzzles.puzzle import Puzzle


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
        return cls(frozenset(puzzle.template for puzzle in found), tuple(sketches))

    @classmethod
    def read(cls, record: dict[str, Any], run: Path | None) -> "Seen":
        from vcog_train.puzzles.sketches import SKETCH_BYTES

        templates, avoided = frozenset(record["templates"]), frozenset(record.get("never_streamed") or ())
        if "seen" in record:
            joined = base64.b64decode(record["seen"]["sketches"])
            sketches = tuple(joined[start : start + SKETCH_BYTES] for start in range(0, len(joined), SKETCH_BYTES))
            curricula = tuple(Generator(**settings) for settings in record["seen"]["curricula"])
            return cls(templates, sketches, curricula, avoided, record["seen"]["complete"])
        data = record["recipe"]["data"]
        curricula = (Generator(**data["generator"]),) if data["curriculum"]["enabled"] else ()
        if not (run and is_prepared(run / "data")):
            return cls(templates, (), curricula, avoided, complete=False)
        own = cls.of(puzzle for puzzle in Prepared.open(run / "data").stream("train") if puzzle.template in templates)
        return cls(templates | own.templates, own.sketches, curricula, avoided, complete=not record.get("parent"))

    def to_record(self) -> dict[str, Any]:
        curricula = [settings.model_dump(mode="json") for settings in self.curricula]
        sketches = base64.b64encode(b"".join(self.sketches)).decode()
        return {
            "templates": sorted(self.templates),
            "never_streamed": sorted(self.never_streamed) if curricula else None,
            "seen": {"sketches": sketches, "curricula": curricula, "complete": self.complete},
        }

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
        found = {index for index, _ in near_copies(sketches, self.sketches)}
        return found | {n for n, puzzle in enumerate(puzzles) if f"custom-{puzzle.matrix.digest}" in self.templates}

    def among(self, puzzles: Sequence[Puzzle]) -> list[bool | None]:
        """For each, whether its matrix or its rules were trained on. None where that cannot be known."""
        puzzles = [recognised(puzzle) for puzzle in puzzles]
        copies, rules = self.copies(puzzles), set(map(rules_of, self.templates))
        return [
            index in copies or rules_of(puzzle.template) in rules or self._unlisted(puzzle)
            for index, puzzle in enumerate(puzzles)
        ]

    def _unlisted(self, puzzle: Puzzle) -> bool | None:
        from vcog_train.symbolic.generator.generate import may_draw

        rules = rules_of(puzzle.template)
        if not has_known_rules(rules):
            return False if puzzle.split == "raven" or (self.complete and not self.curricula) else None
        if rules not in self.never_streamed and any(may_draw(settings, rules) for settings in self.curricula):
            return True
        is_streamed_unknown = self.never_streamed and rules not in self.never_streamed
        return None if not self.complete and (puzzle.benchmark == "custom" or is_streamed_unknown) else False
