"""RAVEN-like puzzles: groups of equal polygons, with counts, progressions, arithmetic or set operations."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, islice, product
from math import prod
from random import Random

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.symbolic import rows, templates
from vcog_train.symbolic.drawing.palettes import GREYSCALE, PALETTES, hues, shades
from vcog_train.symbolic.generator.distractors import Choices, Option, choose_options, choose_style, most_options
from vcog_train.symbolic.generator.drafts import NamedDraft
from vcog_train.symbolic.rows import Scale
from vcog_train.symbolic.scenes import ANY, CONFIGURATIONS, RANKS, Feature, RowRule, Scene, Symbols, grid_name

Template = dict[Feature, str]  # the pattern of each feature that varies
OwnPatterns = Mapping[str, Collection[str]]  # by attribute, the patterns that make a puzzle one of its kind

_MOST = 8  # values of one feature that the options can need
_TABLES = 48  # tried for one key in search of a matrix that belongs to the split


@dataclass(frozen=True)
class Space:
    """A kind and a layout, with what the settings leave open in them."""

    own: OwnPatterns
    layout: str
    split: str | None  # the split whose templates or matrices are drawn; None for all
    scales: dict[Feature, Scale]
    free: tuple[Feature, ...]  # may differ between cells or options
    patterns: dict[Feature, tuple[str, ...]]  # of those that can vary in the matrix
    counts: dict[int, list[int]]  # level -> the numbers of varying features that give it

    def draft(self, rng: Random, settings: Generator, level: int, grey: bool) -> NamedDraft:
        count = rng.choice(self.counts[level])
        template: Template = {}
        while not _allows(self, settings, template):
            template = {each: rng.choice(self.patterns[each]) for each in rng.sample(list(self.patterns), count)}
        style, option_count = choose_style(rng, settings)
        rules = None
        while rules is None:
            options, key = choose_options(rng, style, _choices(rng, self, template), list(template), option_count)
            drawn = (_rules(rng, self, template, options[key]) for _ in range(_TABLES))
            rules = next((each for each in drawn if _owns_matrix(self, settings, each)), None)
        symbols = Symbols(self.layout, rules, tuple(_scene(rng, self, option) for option in options))
        palette = (
            GREYSCALE if grey else rng.choice([each for each in PALETTES if each in (settings.palettes or PALETTES)])
        )
        return NamedDraft(symbols, key, style, palette, shades(rng.choice(hues(palette))))


def layouts_with(own: OwnPatterns) -> list[str]:
    return [
        name for name, slots in CONFIGURATIONS.items() if any(each in own for slot in slots for each in slot.attributes)
    ]


def spaces(
    kind: str, own: OwnPatterns, settings: Generator, layout: str, novel: Collection[str], split: str | None
) -> list[Space]:
    """With `novel` glyphs, every slot that can take one of them takes nothing else."""
    scales = _scales(settings, layout, novel)
    free = tuple(feature for feature in scales if not settings.attributes or feature[1] in settings.attributes)
    patterns = {}
    for feature in free:
        wanted = dict.fromkeys([*rows.CYCLES, *own.get(feature[1], ())])
        if usable := tuple(pattern for pattern in wanted if _ends(scales[feature], pattern) > 1):
            patterns[feature] = usable
    if not any(pattern in own.get(each[1], ()) for each in patterns for pattern in patterns[each]):
        raise UserError(f"{kind} cannot vary in layout {layout}: allow the attribute {' or '.join(own)}")
    most = len({(slot, "position" if attribute == "number" else attribute) for slot, attribute in patterns})
    found = Space(own, layout, None, scales, free, patterns, templates.counts_by_level(layout, most, settings.levels))
    if not _narrowed(found, settings).counts:
        raise UserError(
            f"layout {layout} has fewer than {most_options(settings)} different options for {kind}: "
            "allow more attributes or glyphs"
        )
    found = _narrowed(replace(found, split=split), settings)
    if not found.counts:
        raise UserError(
            f"layout {layout} has no template of {kind} left for the {split} split: "
            "allow more levels or attributes, or set hold_out_templates=false"
        )
    return [found]


def _scales(settings: Generator, layout: str, novel: Collection[str]) -> dict[Feature, Scale]:
    allowed = set(settings.glyphs or RANKS["shape"].values()) - set(settings.held_out_glyphs)
    scales: dict[Feature, Scale] = {}
    takes_novel = False
    for number, slot in enumerate(CONFIGURATIONS[layout]):
        # Four polygons inside a triangle would be too small to tell apart.
        pool = {
            rank: name for rank, name in RANKS["shape"].items() if rank > 3 or (layout, number) != ("out_in_four", 0)
        }
        unseen = [rank for rank in pool if pool[rank] in novel]
        takes_novel |= bool(unseen)
        if not (shapes := unseen or [rank for rank in pool if pool[rank] in allowed]):
            names = ", ".join(pool.values())
            raise UserError(f"layout {layout} needs one of these glyphs for its {slot.name} element: {names}")
        known = {
            "position": Scale(range(1, 1 << slot.side**2), slot.side**2),
            "number": Scale(range(1, slot.side**2 + 1)),
            "size": Scale(tuple(RANKS["size"])),
            "shade": Scale(tuple(RANKS["shade"])),
            "shape": Scale(tuple(shapes)),
        }
        scales |= {(number, attribute): known[attribute] for attribute in slot.attributes}
    if novel and not takes_novel:
        raise UserError(f"layout {layout} takes none of them")
    return scales


@cache
def _ends(scale: Scale, pattern: str) -> int:
    """On how many values the pattern can end, up to as many as the options can need."""
    return len(list(islice((end for end in scale.values if rows.reaches(scale, pattern, end)), _MOST)))


def _narrowed(space: Space, settings: Generator) -> Space:
    """Without the numbers of features for which no template is allowed."""

    def candidates(count: int) -> Iterator[Template]:
        for features in combinations(space.patterns, count):
            if _can_lead(space, features):
                for patterns in product(*(space.patterns[feature] for feature in features)):
                    yield dict(zip(features, patterns, strict=True))

    counts = {
        level: [count for count in counts if any(_allows(space, settings, each) for each in candidates(count))]
        for level, counts in space.counts.items()
    }
    return replace(space, counts={level: kept for level, kept in counts.items() if kept})


def _can_lead(space: Space, features: Collection[Feature]) -> bool:
    """Places decide a group's number, so only one of the two has a rule."""
    clash = any(attribute == "number" and (slot, "position") in features for slot, attribute in features)
    return not clash and any(attribute in space.own for _, attribute in features)


def _allows(space: Space, settings: Generator, template: Template) -> bool:
    has_own = any(pattern in space.own.get(each[1], ()) for each, pattern in template.items())
    if not has_own or not _can_lead(space, template):
        return False
    if space.split and settings.hold_out_templates and templates.split_of(space.layout, template) != space.split:
        return False
    ruled = _ruled(space, template)
    different_options = prod(_ends(space.scales[each], ruled[each]) for each in ruled if each in space.free)
    return different_options >= most_options(settings)


def _ruled(space: Space, template: Template) -> Template:
    """With the constant features. A group whose number varies lies anywhere, and any other has a rule of position."""
    return {
        (slot, attribute): template.get((slot, attribute), "constant")
        for slot, attribute in space.scales
        if attribute != ("position" if (slot, "number") in template else "number")
    }


def _choices(rng: Random, space: Space, template: Template) -> Choices[int]:
    """Only values that the feature's rule can end on, so that any option could be the key."""
    choices = {}
    for feature, pattern in _ruled(space, template).items():
        scale = space.scales[feature]
        reached = (value for value in rows.shuffled(rng, scale) if rows.reaches(scale, pattern, value))
        choices[feature] = list(islice(reached, _MOST if feature in space.free else 1))
    return choices


def _rules(rng: Random, space: Space, template: Template, key: Option[int]) -> tuple[RowRule, ...]:
    rules = []
    for (slot, attribute), pattern in _ruled(space, template).items():
        cells = rows.table(rng, space.scales[slot, attribute], pattern, key[slot, attribute])
        if attribute == "number":
            places = space.scales[slot, "position"].places
            while rows.answers(places, sets := [rows.scattered(rng, places, number) for number in cells[:8]]):
                pass  # places that happened to follow a rule would ask for one arrangement
            rules.append(
                RowRule(slot, "position", (*(_name(space, slot, "position", each) for each in sets), ANY), "none")
            )
        rules.append(RowRule(slot, attribute, tuple(_name(space, slot, attribute, each) for each in cells), pattern))
    return tuple(rules)


def _owns_matrix(space: Space, settings: Generator, rules: tuple[RowRule, ...]) -> bool:
    return settings.hold_out_templates or space.split in (None, templates.split_of_matrix(space.layout, rules))


def _scene(rng: Random, space: Space, option: Option[int]) -> Scene:
    scene: Scene = tuple({} for _ in CONFIGURATIONS[space.layout])
    for (slot, attribute), value in option.items():
        if attribute == "number":
            places = rows.scattered(rng, space.scales[slot, "position"].places, value)
            scene[slot]["position"] = _name(space, slot, "position", places)
        scene[slot][attribute] = _name(space, slot, attribute, value)
    return scene


def _name(space: Space, slot: int, attribute: str, value: int) -> str:
    if attribute == "position":
        return grid_name(value, CONFIGURATIONS[space.layout][slot].side)
    return str(value) if attribute == "number" else RANKS[attribute][value]
