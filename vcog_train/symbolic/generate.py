"""A puzzle as a pure function of the settings, the split and an index."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from random import Random

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic import draw, glyphs, templates
from vcog_train.symbolic.distractors import Choices, choose_options
from vcog_train.symbolic.explain import describe, explain
from vcog_train.symbolic.palettes import PALETTES
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, Symbols
from vcog_train.symbolic.templates import Feature

SPLITS = ("train", "validation", "test", "ood")
ATTRIBUTES = ("colour", "shape", *FIXED_VALUES)


@dataclass(frozen=True)
class _Frame:
    """A layout with what the settings leave open in it."""

    layout: str
    domains: dict[Feature, tuple[str, ...]]  # all but the colours, which come with the palette
    palettes: tuple[str, ...]
    free: tuple[Feature, ...]  # may differ among the options
    movable: tuple[Feature, ...]  # may also vary in the matrix
    counts: dict[int, list[int]]  # level -> the numbers of varying features that give it


def split_sizes(settings: Generator) -> dict[str, int]:
    """The size of each split that is not empty. Raises `UserError` for settings that no puzzle can meet."""
    _frames(settings, False)
    held_out = bool(settings.held_out_layouts or settings.held_out_glyphs)
    if held_out:
        _frames(settings, True)
    sizes = (settings.count, settings.validation_count, settings.test_count, settings.test_count * held_out)
    return {split: size for split, size in zip(SPLITS, sizes, strict=True) if size}


def generate(settings: Generator, split: str, index: int) -> Puzzle:
    _known("split", [split], SPLITS)
    rng = Random(f"{settings.seed}/{split}/{index}")  # a string is hashed, so neighbouring seeds share nothing
    by_level = _frames(settings, split == "ood")
    level = rng.choice(list(by_level))
    frame = rng.choice(by_level[level])
    layout, palette = frame.layout, rng.choice(frame.palettes)
    varying = rng.sample(frame.movable, rng.choice(frame.counts[level]))

    choices = _choices(rng, frame, palette)
    options, key = choose_options(rng, settings.distractors, choices, varying, settings.options)
    values = {
        feature: [value, *(other for other in choices[feature] if other != value)][: 3 if feature in varying else 1]
        for feature, value in options[key].items()
    }
    share = None if layout in settings.held_out_layouts else "test" if split == "ood" else split
    rules = templates.choose_rules(rng, layout, values, share, settings.hold_out_templates)
    scenes = tuple(
        tuple({each: option[number, each] for each in slot.attributes} for number, slot in enumerate(LAYOUTS[layout]))
        for option in options
    )
    symbols = Symbols(layout, rules, scenes)

    grid_lines = rng.random() < 0.5 if settings.grid_lines == "mixed" else settings.grid_lines
    colours, size = PALETTES[palette], settings.cell_size
    return Puzzle(
        id=f"generated/{split}/{index}",
        benchmark="generated",
        template=templates.template_name(layout, rules),
        matrix=Picture("question.png", partial(draw.draw_matrix, layout, symbols.cells, colours, size, grid_lines)),
        options=tuple(
            Picture(f"{number}.png", partial(draw.draw_cell, layout, scene, colours, size))
            for number, scene in enumerate(scenes)
        ),
        key=key,
        level=level,
        layout=layout,
        distractors=settings.distractors,
        descriptions=tuple(describe(layout, scene) for scene in scenes),
        reasoning=explain(symbols),
        scenes={**symbols.to_json(), "palette": palette, "grid_lines": grid_lines},
    )


def _choices(rng: Random, frame: _Frame, palette: str) -> Choices:
    """Each feature's values in random order. As in MaRs, elements with one domain share its first three values."""
    shuffled: dict[tuple[str, ...], list[str]] = {}
    choices = {}
    for feature, domain in frame.domains.items():
        domain = domain or tuple(PALETTES[palette])
        if domain not in shuffled:
            shuffled[domain] = rng.sample(domain, len(domain))
        first, rest = shuffled[domain][:3], shuffled[domain][3:]
        rng.shuffle(first)
        choices[feature] = first + rest if feature in frame.free else first[:1]
    return choices


@lru_cache(maxsize=32)
def _frames(settings: Generator, ood: bool) -> dict[int, list[_Frame]]:
    """The frames that reach each level. Levels that none reaches are left out."""
    _check_names(settings)
    layouts = [name for name in LAYOUTS if name in (settings.layouts or LAYOUTS)]
    layouts = [name for name in layouts if name not in settings.held_out_layouts]
    if not layouts:
        raise UserError("held_out_layouts leaves no layout to train on")
    if not ood:
        frames = _usable(settings, layouts, (), every=settings.layouts is not None)
    elif settings.held_out_layouts or settings.held_out_glyphs:
        frames = _usable(settings, [name for name in LAYOUTS if name in settings.held_out_layouts], (), every=True)
        if settings.held_out_glyphs:
            frames += _usable(settings, layouts, settings.held_out_glyphs, every=False)
    else:
        raise UserError("the ood split needs held_out_layouts or held_out_glyphs")
    by_level = {level: [frame for frame in frames if level in frame.counts] for level in templates.LEVELS}
    return {level: found for level, found in by_level.items() if found}


def _usable(settings: Generator, layouts: list[str], novel: Collection[str], every: bool) -> list[_Frame]:
    """A layout that the user named must work. Of the others it is enough that one does."""
    frames, problems = [], []
    for layout in layouts:
        try:
            frames.append(_frame(settings, layout, novel))
        except UserError as problem:
            problems.append(str(problem))
    if problems and (every or not frames):
        raise UserError(f"cannot make puzzles{' of held_out_glyphs' if novel else ''}: {'; '.join(problems)}")
    return frames


def _frame(settings: Generator, layout: str, novel: Collection[str]) -> _Frame:
    """With `novel` glyphs, every slot that can take one of them takes nothing else."""
    pools = [[name for name in glyphs.GLYPHS if name in pool] for pool in glyphs.pools(layout)]
    if novel and not any(name in novel for pool in pools for name in pool):
        raise UserError(f"layout {layout} takes none of them")
    allowed = set(settings.glyphs or glyphs.GLYPHS) - set(settings.held_out_glyphs)
    attributes = settings.attributes or ATTRIBUTES
    domains: dict[Feature, tuple[str, ...]] = {}
    for number, (slot, pool) in enumerate(zip(LAYOUTS[layout], pools, strict=True)):
        shapes = [name for name in pool if name in novel] or [name for name in pool if name in allowed]
        if not shapes:
            raise UserError(f"layout {layout} needs one of these glyphs for its {slot.name} element: {', '.join(pool)}")
        known = {**FIXED_VALUES, "colour": (), "shape": tuple(shapes)}
        if "size" not in attributes:
            known["size"] = ("large",)
        domains |= {(number, attribute): known[attribute] for attribute in slot.attributes}

    free = tuple(feature for feature in domains if feature[1] in attributes)
    movable = tuple(feature for feature in free if feature[1] == "colour" or len(domains[feature]) >= 3)
    if not movable:
        raise UserError(f"nothing can vary in layout {layout}: allow more attributes, or at least three glyphs")
    reached = {
        count: templates.level(layout, count) for count in range(1, min(len(movable), templates.MAX_VARYING) + 1)
    }
    counts = {
        level: [n for n in reached if reached[n] == level] for level in reached.values() if level in settings.levels
    }
    if not counts:
        levels = sorted(set(reached.values()))
        raise UserError(f"layout {layout} has only levels {levels} with these attributes, not {list(settings.levels)}")
    palettes = tuple(
        name
        for name, colours in PALETTES.items()
        if name in (settings.palettes or PALETTES)
        and prod(len(domains[feature] or colours) for feature in free) >= settings.options
    )
    if not palettes:
        raise UserError(
            f"layout {layout} has fewer than {settings.options} different options: "
            "allow more attributes or glyphs, or a palette with more colours"
        )
    return _Frame(layout, domains, palettes, free, movable, counts)


def _check_names(settings: Generator) -> None:
    for key in ("levels", "layouts", "attributes", "glyphs", "palettes"):
        if getattr(settings, key) == ():
            raise UserError(f"{key} is empty: name at least one, or leave it out to allow all")
    _known("level", settings.levels, templates.LEVELS)
    _known("layout", (*(settings.layouts or ()), *settings.held_out_layouts), LAYOUTS)
    _known("attribute", settings.attributes or (), ATTRIBUTES)
    _known("glyph", (*(settings.glyphs or ()), *settings.held_out_glyphs), glyphs.GLYPHS)
    _known("palette", settings.palettes or (), PALETTES)


def _known(what: str, names: Iterable[object], valid: Collection[object]) -> None:
    for name in names:
        if name not in valid:
            raise UserError(f"unknown {what} {name!r}; choose from {', '.join(map(str, valid))}")
