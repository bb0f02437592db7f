"""What one split gives away about another: rules, whole puzzles, and matrices that are near-copies or recolourings."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations

from vcog_train.data_prep.manifest import Overlap, SplitOverlap
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.recognition import recognised, rules_of
from vcog_train.data_prep.splits import SPLITS
from vcog_train.files import digest_of
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import RAVEN_SPLIT

_EXAMPLES = 5


@dataclass(frozen=True, slots=True)
class _Entry:
    """As much of a puzzle as is compared."""

    id: str
    rules: str
    pixels: str
    matrix: str
    sketch: bytes

    @classmethod
    def of(cls, puzzle: Puzzle) -> "_Entry":
        puzzle = recognised(puzzle)
        assert puzzle.sketch
        pixels = digest_of([puzzle.matrix.digest, sorted(option.digest for option in puzzle.options), puzzle.question])
        return cls(puzzle.id, rules_of(puzzle.template), pixels, puzzle.matrix.digest, puzzle.sketch)


def find_overlap(prepared: Prepared) -> Overlap:
    left_out = () if "raven_puzzles" in prepared.manifest.exposure else (RAVEN_SPLIT,)
    names = [split for split in SPLITS if split in prepared.manifest.counts and split not in left_out]
    splits = {name: [_Entry.of(puzzle) for puzzle in prepared.stream(name)] for name in names}
    copies = Counter(entry.pixels for entries in splits.values() for entry in entries)
    pairs = [_shared(splits, later, earlier) for earlier, later in combinations(names, 2)]
    return Overlap(repeats=copies.total() - len(copies), pairs=pairs)


def _shared(splits: dict[str, list[_Entry]], later_name: str, earlier_name: str) -> SplitOverlap:
    from vcog_train.puzzles.sketches import near_copies

    later, earlier = splits[later_name], splits[earlier_name]
    rules, pixels = {entry.rules for entry in earlier}, {entry.pixels for entry in earlier}
    by_matrix = {entry.matrix: entry.id for entry in earlier}
    twins = {entry.id: by_matrix[entry.matrix] for entry in later if entry.matrix in by_matrix}
    for index, found in near_copies([entry.sketch for entry in later], [entry.sketch for entry in earlier]):
        twins.setdefault(later[index].id, earlier[found[0]].id)
    return SplitOverlap(
        split=later_name,
        earlier=earlier_name,
        total=len(later),
        template=sum(entry.rules in rules for entry in later),
        puzzle=sum(entry.pixels in pixels for entry in later),
        matrix=len(twins),
        examples=sorted(twins.items())[:_EXAMPLES],
    )


def describe_overlap(overlap: Overlap | None) -> list[str]:
    if overlap is None:
        return []
    lines = [
        f"Overlap: of {pair.total} {pair.split} puzzles, {pair.template} share a template with "
        f"{pair.earlier}, {pair.matrix} a near-identical or recoloured matrix, and {pair.puzzle} every pixel."
        for pair in overlap.pairs
        if pair.template or pair.puzzle or pair.matrix
    ]
    if overlap.pairs and not lines:
        lines = ["Overlap: no template, puzzle, or near-identical or recoloured matrix is in two splits."]
    if overlap.repeats:
        where = "" if any(pair.puzzle for pair in overlap.pairs) else ", each within its own split"
        lines.append(f"{overlap.repeats} puzzles repeat the pixels of another under another name{where}.")
    return lines
