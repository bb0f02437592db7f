"""MaRs-like puzzles: glyphs whose features cycle through three values."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod
from random import Random

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.symbolic import templates
from vcog_train.symbolic.drawing import glyphs
from vcog_train.symbolic.drawing.glyphs import Kit
from vcog_train.symbolic.drawing.palettes import GREYS, GREYSCALE, PALETTES
from vcog_train.symbolic.generator.distractors import Choices, choose_options, choose_style, most_options
from vcog_train.symbolic.generator.drafts import NamedDraft
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, SPARE_VALUES, Feature, Symbols


@dataclass(frozen=True)
class Space:
    """A layout with what the settings leave open in it."""

    layout: str
    split: str | None  # the split whose templates or matrices are drawn; None for all
    domains: dict[Feature, tuple[str, ...]]  # all but the colours, which come with the palette
    spares: Choices[str]  # further values, for distractors alone
    marks: Kit
    palettes: tuple[str, ...]
    free: tuple[Feature, ...]  # may differ among the options
    movable: tuple[Feature, ...]  # may also vary in the matrix
    counts: dict[int, list[int]]  # level -> the numbers of varying features that give it

    def draft(self, rng: Random, settings: Generator, level: int, grey: bool) -> NamedDraft:
        palette = GREYSCALE if grey else rng.choice(self.palettes)
        colours = GREYS if grey else PALETTES[palette]
        varying = rng.sample(self.movable, rng.choice(self.counts[level]))
        style, count = choose_style(rng, settings)
        choices = _choices(rng, self, tuple(colours))
        options, key = choose_options(rng, style, choices, varying, count, self.spares)
        values = {
            each: [value, *(other for other in choices[each] if other != value)][: 3 if each in varying else 1]
            for each, value in options[key].items()
        }
        rules = templates.choose_rules(rng, self.layout, values, self.split, settings.hold_out_templates)
        slots = list(enumerate(LAYOUTS[self.layout]))
        scenes = tuple(
            tuple({each: option[number, each] for each in slot.attributes} for number, slot in slots)
            for option in options
        )
        return NamedDraft(Symbols(self.layout, rules, scenes), key, style, palette, colours, self.marks)


def spaces(settings: Generator, layout: str, novel: Collection[str], split: str | None) -> list[Space]:
    """One for each shape set that can meet the settings. `mixed` gives our own as much weight as MaRs' three."""
    own = [] if settings.shape_sets == "mars" else [glyphs.kit(layout)]
    mars = () if settings.shape_sets == "own" else glyphs.mars_shape_sets(layout)
    found, problems = [], []
    for marks in (*own * max(1, len(mars)), *mars):
        try:
            found.append(_space(settings, layout, marks, novel, split))
        except UserError as problem:
            problems.append(problem)
    if not found:
        raise UserError(str(problems[0]) if own else f"{problems[0]} (with shape_sets=mars)")
    return found


def _choices(rng: Random, space: Space, colours: tuple[str, ...]) -> Choices[str]:
    """Each feature's values in random order. As in MaRs, elements with one domain share its first three values."""
    shuffled: dict[tuple[str, ...], list[str]] = {}
    choices = {}
    for feature, domain in space.domains.items():
        domain = domain or colours
        if domain not in shuffled:
            shuffled[domain] = rng.sample(domain, len(domain))
        first, rest = shuffled[domain][:3], shuffled[domain][3:]
        rng.shuffle(first)
        choices[feature] = first + rest if feature in space.free else first[:1]
    return choices


def _space(settings: Generator, layout: str, marks: Kit, novel: Collection[str], split: str | None) -> Space:
    """With `novel` glyphs, every slot that can take one of them takes nothing else."""
    pools = glyphs.pools(marks)
    if novel and not any(name in novel for pool in pools for name in pool):
        raise UserError(f"layout {layout} takes none of them")
    allowed = set(settings.glyphs or glyphs.GLYPHS) - set(settings.held_out_glyphs)
    attributes = settings.attributes or ("colour", "shape", *FIXED_VALUES)
    domains: dict[Feature, tuple[str, ...]] = {}
    spares: Choices[str] = {}
    for number, (slot, pool) in enumerate(zip(LAYOUTS[layout], pools, strict=True)):
        unseen = [name for name in pool if name in novel]
        if not (shapes := unseen or [name for name in pool if name in allowed]):
            raise UserError(f"layout {layout} needs one of these glyphs for its {slot.name} element: {', '.join(pool)}")
        known = {**FIXED_VALUES, "colour": (), "shape": tuple(shapes)}
        if "size" not in attributes:
            known["size"] = ("large",)
        domains |= {(number, attribute): known[attribute] for attribute in slot.attributes}
        if marks != glyphs.kit(layout):
            spares |= {(number, attribute): [value] for attribute, value in SPARE_VALUES.items()}
            names = novel if unseen else allowed
            spares[number, "shape"] = [mark.glyph for mark in marks[number] if mark.spare and mark.glyph in names]

    free = tuple(feature for feature in domains if feature[1] in attributes)
    movable = tuple(feature for feature in free if feature[1] == "colour" or len(domains[feature]) >= 3)
    if not movable:
        raise UserError(f"nothing can vary in layout {layout}: allow more attributes, or at least three glyphs")
    counts = templates.counts_by_level(layout, len(movable), settings.levels)
    most = most_options(settings)

    def suffices(colours: Collection[str]) -> bool:
        return prod(len(domains[feature] or colours) for feature in free) >= most

    palettes = tuple(name for name in PALETTES if name in (settings.palettes or PALETTES) and suffices(PALETTES[name]))
    if settings.greyscale > 0 and not suffices(GREYS):
        raise UserError(
            f"layout {layout} has fewer than {most} different options in greys: allow more attributes or glyphs"
        )
    if settings.greyscale < 1 and not palettes:
        raise UserError(
            f"layout {layout} has fewer than {most} different options: "
            "allow more attributes or glyphs, or a palette with more colours"
        )
    return Space(layout, split, domains, spares, marks, palettes, free, movable, counts)
