"""Which puzzles are trained on and which are tested. Nothing here depends on the training seed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain, zip_longest

from vcog_train.config import Data
from vcog_train.data_prep.recoloured import recoloured_training
from vcog_train.data_prep.sources import Source
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.names import mars_templates
from vcog_train.puzzles.puzzle import Puzzle

Splits = dict[str, list[Puzzle]]

SPLITS = ("train", "validation", "test", "ood", "raven")
TRAINED = ("train", "validation")
TESTED = ("test", "ood", "raven")
ITEM_SET_SIZE = 480


def split_source(source: Source, data: Data) -> Splits:
    trainable = [puzzle for puzzle in source.puzzles if puzzle.benchmark != "raven"]
    if data.split == "paper":
        names = _paper_split(trainable, source.item_sets)
    elif data.split == "none":
        names = ["train"] * len(trainable)
    else:
        names = _template_split(trainable, data.split_seed)
    splits: Splits = {name: [] for name in SPLITS}
    for name, puzzle in zip(names, trainable, strict=True):
        splits[name].append(puzzle)
    splits["raven"] = [puzzle for puzzle in source.puzzles if puzzle.benchmark == "raven"]
    if data.split.startswith("recoloured"):
        splits["train"] = recoloured_training(splits["train"], limited(splits["test"], data.limit), data)
    return splits


def deal_templates(levels: Mapping[str, int], seed: int) -> dict[str, str]:
    """Deal templates out in order of level: a third to test, and a tenth of the rest to validation."""
    ordered = sorted(levels, key=lambda template: (levels[template], digest_of([seed, template])))
    return {
        template: "test" if turn % 3 == 1 else "validation" if turn % 15 == 8 else "train"
        for turn, template in enumerate(ordered)
    }


def deal_mars(seed: int) -> dict[str, str]:
    """All 80 templates are dealt whichever are present, so that a template is in one split in every source."""
    return deal_templates({template: level for template, (_, level) in mars_templates().items()}, seed)


def _template_split(puzzles: list[Puzzle], seed: int) -> list[str]:
    dealt = deal_mars(seed)
    others = {p.template: p.level or 0 for p in puzzles if p.template not in dealt and not _generated_split(p)}
    dealt |= deal_templates(others, seed)
    return [_generated_split(puzzle) or dealt[puzzle.template] for puzzle in puzzles]


def _generated_split(puzzle: Puzzle) -> str | None:
    """The generator has already split its puzzles, and their ids end in `<split>/<index>`."""
    return puzzle.id.split("/")[-2] if puzzle.benchmark == "generated" else None


def _paper_split(puzzles: list[Puzzle], item_sets: Mapping[str, int]) -> list[str]:
    sets = [item_sets.get(puzzle.id, 1) if puzzle.benchmark == "mars" else 0 for puzzle in puzzles]
    counts = Counter(sets)
    if counts != dict.fromkeys((1, 2, 3), ITEM_SET_SIZE):
        found = ", ".join(f"{counts[number]} in set {number}" for number in (1, 2, 3))
        others = f", and {counts[0]} that are not MaRs puzzles" if counts[0] else ""
        raise UserError(
            f"data.split=paper needs MaRs-IB's three item sets of {ITEM_SET_SIZE} puzzles each; the source has "
            f"{found}{others}. The Hub's 480 are set 1. Get sets 2 and 3 (the colour-vision-friendly ones) from "
            "https://osf.io/g96f4 and put the three in folders named set1, set2 and set3, or use data.split=templates"
        )
    return ["test" if number == 1 else "train" for number in sets]


def limited(puzzles: list[Puzzle], limit: int | None) -> list[Puzzle]:
    """At most `limit` puzzles, spread over templates (for RAVEN, over configurations), in their own order."""
    if limit is None or len(puzzles) <= limit:
        return puzzles
    groups = defaultdict(list)
    for puzzle in sorted(puzzles, key=lambda puzzle: digest_of(puzzle.id)):
        groups[puzzle.layout if puzzle.benchmark == "raven" else puzzle.template].append(puzzle.id)
    chosen = set([puzzle_id for puzzle_id in chain(*zip_longest(*groups.values())) if puzzle_id][:limit])
    return [puzzle for puzzle in puzzles if puzzle.id in chosen]
