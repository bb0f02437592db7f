"""Which puzzles are trained on and which are tested. Nothing here depends on the training seed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from vcog_train.config import Data
from vcog_train.data_prep.recognition import has_known_rules, rules_of
from vcog_train.data_prep.recoloured import recoloured_training
from vcog_train.data_prep.sources import Source
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.puzzle import CUSTOM, Puzzle
from vcog_train.suites import GENERATED, MARS, RAVEN_SPLIT, benchmark_named
from vcog_train.suites.mars import mars_templates
from vcog_train.suites.raven import official_split

Splits = dict[str, list[Puzzle]]

SPLITS = ("train", "validation", "test", "ood", RAVEN_SPLIT)
TRAINED = ("train", "validation")
TESTED = ("test", "ood", RAVEN_SPLIT)
ITEM_SET_SIZE = 480
_DEALT_FOR_EACH, _LEAST_DEALT = 15, 60  # one puzzle in 15 is dealt to validation
_SHARES = (("test", 1 / 3), ("validation", 2 / 5), ("train", 1))  # where each split's lots end


def split_source(source: Source, data: Data) -> Splits:
    """Users' puzzles must have been through `recognise_users`."""
    splits: Splits = {name: [] for name in SPLITS}
    trainable = []
    for puzzle in source.puzzles:
        if puzzle.split == RAVEN_SPLIT:
            splits[official_split(puzzle.id) if data.split == "official" else RAVEN_SPLIT].append(puzzle)
        elif benchmark_named(puzzle.benchmark).trainable:
            trainable.append(puzzle)
        else:
            splits["test"].append(puzzle)
    if data.split == "paper":
        names = _paper_split(trainable, source.item_sets)
    elif data.split == "none":
        names = ["train"] * len(trainable)
    else:
        names = _template_split(trainable, data.split_seed)
    for name, puzzle in zip(names, trainable, strict=True):
        splits[name].append(puzzle)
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
    """A split that the source states is kept. Otherwise it follows from the puzzle's own content."""
    mars = deal_mars(seed)
    by_rules = {rules_of(template): split for template, split in mars.items()}
    present = {rules_of(puzzle.template) for puzzle in puzzles if puzzle.template in mars and not puzzle.split}

    def settled(puzzle: Puzzle) -> str | None:
        rules = rules_of(puzzle.template)
        if puzzle.benchmark == GENERATED.name and rules in present:  # the generator split these without knowing of MaRs
            return by_rules[rules]
        return puzzle.split or by_rules.get(rules)

    names = [settled(puzzle) for puzzle in puzzles]
    if all(names):
        return [str(name) for name in names]
    groups = _kin(puzzles)
    is_open = not any(names) and all(map(has_stated_template, puzzles))
    for group in groups:
        members = [puzzles[index] for index in group]
        claims = {name for index in group if (name := names[index])} or _drawn(members, seed)
        # Training comes first, so that adding a copy of a puzzle never turns a trained one into a test.
        shared = next(split for split in SPLITS if split in claims)
        for index in group:
            names[index] = names[index] or shared
    if is_open and len(groups) > 1 and not {"train", "test"} <= set(names):
        return _dealt_in_turn(puzzles, groups, seed)
    return [str(name) for name in names]


def _dealt_in_turn(puzzles: Sequence[Puzzle], groups: Sequence[list[int]], seed: int) -> list[str]:
    """For a set with so few templates that their lots leave nothing to train on, or nothing to test."""
    by_name = {min(puzzles[index].template for index in group): group for group in groups}
    dealt = deal_templates(dict.fromkeys(by_name, 0), seed)
    names = {index: dealt[name] for name, group in by_name.items() for index in group}
    return [names[index] for index in range(len(puzzles))]


def has_stated_template(puzzle: Puzzle) -> bool:
    """Whether its template is a label of the user's, which means nothing outside its set."""
    return puzzle.own and not (puzzle.template.startswith(f"{CUSTOM}-") or has_known_rules(puzzle.template))


def _kin(puzzles: Sequence[Puzzle]) -> list[list[int]]:
    """The indices of puzzles that are linked by equal rules or by matrices that are near-copies."""
    from scipy.cluster.hierarchy import DisjointSet

    from vcog_train.puzzles.sketches import near_copies

    groups, firsts = DisjointSet(range(len(puzzles))), dict[str | bytes, int]()
    for index, puzzle in enumerate(puzzles):
        groups.merge(index, firsts.setdefault(rules_of(puzzle.template), index))
        if puzzle.sketch and any(puzzle.sketch):  # matrices with no ink all have one sketch, of zeros
            groups.merge(index, firsts.setdefault(puzzle.sketch, index))
    sketches = [name for name in firsts if isinstance(name, bytes)]
    for one, others in near_copies(sketches, sketches):
        for other in others[others > one]:
            groups.merge(firsts[sketches[one]], firsts[sketches[other]])
    return [sorted(group) for group in groups.subsets()]


def _drawn(kin: Sequence[Puzzle], seed: int) -> set[str]:
    """The splits that these puzzles' lots fall in. Rules outlast more changes to a picture than a sketch does."""
    from vcog_train.puzzles.sketches import lot

    def hashed(puzzle: Puzzle) -> float:
        return int(digest_of([seed, puzzle.template])[:8], 16) / 16**8

    def sketched(puzzle: Puzzle) -> float | None:
        return lot(puzzle.sketch, seed) if puzzle.sketch else None

    lots = [hashed(puzzle) for puzzle in kin if has_known_rules(puzzle.template) or has_stated_template(puzzle)]
    lots = lots or [sketched(puzzle) or hashed(puzzle) for puzzle in kin]
    return {next(split for split, end in _SHARES if each <= end) for each in lots}


def _paper_split(puzzles: list[Puzzle], item_sets: Mapping[str, int]) -> list[str]:
    sets = [item_sets.get(puzzle.id, 1) if puzzle.benchmark == MARS.name else 0 for puzzle in puzzles]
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


def worth_opening(puzzles: list[Puzzle], limit: int | None) -> tuple[list[Puzzle], list[Puzzle]]:
    """Those that are enough to fill each split to `limit`, and the rest. Dealing decodes every puzzle that it gets."""
    if limit is None:
        return puzzles, []
    by_split = defaultdict(list)
    for puzzle in puzzles:
        by_split[puzzle.split].append(puzzle)
    enough = {split: limit if split else max(_LEAST_DEALT, limit * _DEALT_FOR_EACH) for split in by_split}
    own = (limited([each for each in same if each.own], enough[split]) for split, same in by_split.items())
    chosen = {puzzle.id for puzzle in chain(*own)} | {puzzle.id for puzzle in puzzles if not puzzle.own}
    return [each for each in puzzles if each.id in chosen], [each for each in puzzles if each.id not in chosen]


def limited(puzzles: list[Puzzle], limit: int | None) -> list[Puzzle]:
    """At most `limit` puzzles, spread over templates (for RAVEN, over configurations), in their own order."""
    if limit is None or len(puzzles) <= limit:
        return puzzles
    groups = defaultdict(list)
    for puzzle in sorted(puzzles, key=lambda puzzle: digest_of(puzzle.id)):
        groups[puzzle.layout if puzzle.split == RAVEN_SPLIT else puzzle.template].append(puzzle.id)
    chosen = set([puzzle_id for puzzle_id in chain(*zip_longest(*groups.values())) if puzzle_id][:limit])
    return [puzzle for puzzle in puzzles if puzzle.id in chosen]
