"""A puzzle as a pure function of the settings, the split and an index."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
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
from vcog_train.symbolic.glyphs import Kit, Mark
from vcog_train.symbolic.palettes import PALETTES
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, SPARE_VALUES, Scene, Symbols
from vcog_train.symbolic.templates import Feature

SPLITS = ("train", "validation", "test", "ood")
ATTRIBUTES = ("colour", "shape", *FIXED_VALUES)


@dataclass(frozen=True)
class _Frame:
    """A layout with what the settings leave open in it."""

    layout: str
    domains: dict[Feature, tuple[str, ...]]  # all but the colours, which come with the palette
    spares: dict[Feature, tuple[str, ...]]  # further values, for distractors alone
    marks: Kit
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


def levels(settings: Generator) -> list[int]:
    """Those that the settings reach, easiest first."""
    return list(_frames(settings, False))


def generate(settings: Generator, split: str, index: int) -> Puzzle:
    _known("split", [split], SPLITS)
    rng = Random(f"{settings.seed}/{split}/{index}")  # a string is hashed, so neighbouring seeds share nothing
    by_level = _frames(settings, split == "ood")
    level = rng.choice(list(by_level))
    frame = rng.choice(by_level[level])
    layout, palette = frame.layout, rng.choice(frame.palettes)
    varying = rng.sample(frame.movable, rng.choice(frame.counts[level]))

    kind = rng.choice(("balanced", "md", "pd")) if settings.distractors == "mixed" else settings.distractors
    count = rng.choice((4, 8)) if settings.options == "mixed" else settings.options
    choices = _choices(rng, frame, palette, with_spares=kind != "balanced")
    options, key = choose_options(rng, kind, choices, varying, count)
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
    colours, size, marks = PALETTES[palette], settings.cell_size, frame.marks
    if rng.random() < settings.jitter:
        marks = _jittered(rng, marks, [*symbols.cells, *scenes])
    matrix = partial(draw.draw_matrix, layout, symbols.cells, colours, size, grid_lines, marks)
    return Puzzle(
        id=f"generated/{split}/{index}",
        benchmark="generated",
        template=templates.template_name(layout, rules),
        matrix=Picture("question.png", matrix),
        options=tuple(
            Picture(f"{number}.png", partial(draw.draw_cell, layout, scene, colours, size, marks))
            for number, scene in enumerate(scenes)
        ),
        key=key,
        level=level,
        layout=layout,
        distractors=kind,
        descriptions=tuple(describe(layout, scene) for scene in scenes),
        reasoning=explain(symbols),
        scenes={**symbols.to_json(), "palette": palette, "grid_lines": grid_lines},
    )


def _jittered(rng: Random, marks: Kit, scenes: Sequence[Scene]) -> Kit:
    """Each glyph that is used, up to a tenth off in size and in place. It is the same in every cell."""

    def jittered(mark: Mark) -> Mark:
        x, y, growth = (rng.choice((-0.1, -0.05, 0, 0.05, 0.1)) * mark.radius for _ in range(3))
        return replace(mark, radius=mark.radius + growth, x=mark.x + x, y=mark.y + y)

    return tuple(
        tuple(jittered(mark) for mark in pool if any(scene[slot]["shape"] == mark.glyph for scene in scenes))
        for slot, pool in enumerate(marks)
    )


def _choices(rng: Random, frame: _Frame, palette: str, with_spares: bool) -> Choices:
    """Each feature's values in random order. As in MaRs, elements with one domain share its first three values."""
    shuffled: dict[tuple[str, ...], list[str]] = {}
    choices = {}
    for feature, domain in frame.domains.items():
        domain = domain or tuple(PALETTES[palette])
        if domain not in shuffled:
            shuffled[domain] = rng.sample(domain, len(domain))
        first, rest = shuffled[domain][:3], shuffled[domain][3:]
        rng.shuffle(first)
        rest += frame.spares.get(feature, ()) if with_spares else ()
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
        own = [glyphs.kit(layout)] * (settings.shape_sets != "mars")
        mars = glyphs.mars_shape_sets(layout) * (settings.shape_sets != "own")
        try:
            frames += [_frame(settings, layout, marks, novel) for marks in (*own * max(1, len(mars)), *mars)]
        except UserError as problem:
            problems.append(str(problem))
    if problems and (every or not frames):
        raise UserError(f"cannot make puzzles{' of held_out_glyphs' if novel else ''}: {'; '.join(problems)}")
    return frames


def _frame(settings: Generator, layout: str, marks: Kit, novel: Collection[str]) -> _Frame:
    """With `novel` glyphs, every slot that can take one of them takes nothing else."""
    shown = [{mark.glyph for mark in pool if not mark.spare} for pool in marks]
    pools = [[name for name in glyphs.GLYPHS if name in pool] for pool in shown]
    if novel and not any(name in novel for pool in pools for name in pool):
        raise UserError(f"layout {layout} takes none of them")
    allowed = set(settings.glyphs or glyphs.GLYPHS) - set(settings.held_out_glyphs)
    attributes = settings.attributes or ATTRIBUTES
    domains: dict[Feature, tuple[str, ...]] = {}
    spares: dict[Feature, tuple[str, ...]] = {}
    for number, (slot, pool) in enumerate(zip(LAYOUTS[layout], pools, strict=True)):
        shapes = [name for name in pool if name in novel] or [name for name in pool if name in allowed]
        if not shapes:
            raise UserError(f"layout {layout} needs one of these glyphs for its {slot.name} element: {', '.join(pool)}")
        known = {**FIXED_VALUES, "colour": (), "shape": tuple(shapes)}
        if "size" not in attributes:
            known["size"] = ("large",)
        domains |= {(number, attribute): known[attribute] for attribute in slot.attributes}
        if marks != glyphs.kit(layout):
            spares |= {(number, attribute): (value,) for attribute, value in SPARE_VALUES.items()}
            spares[number, "shape"] = tuple(m.glyph for m in marks[number] if m.spare and m.glyph in allowed)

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
    most = 8 if settings.options == "mixed" else settings.options
    palettes = tuple(
        name
        for name, colours in PALETTES.items()
        if name in (settings.palettes or PALETTES)
        and prod(len(domains[feature] or colours) for feature in free) >= most
    )
    if not palettes:
        raise UserError(
            f"layout {layout} has fewer than {most} different options: "
            "allow more attributes or glyphs, or a palette with more colours"
        )
    return _Frame(layout, domains, spares, marks, palettes, free, movable, counts)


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
