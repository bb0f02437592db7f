"""Single cells, in the looks that the settings allow to training puzzles."""

from dataclasses import replace
from random import Random

from vcog_train.config import Generator
from vcog_train.puzzles.images import Picture
from vcog_train.symbolic.drawing.draw import draw_cell
from vcog_train.symbolic.generator import cycles
from vcog_train.symbolic.generator.kinds import Space
from vcog_train.symbolic.generator.spaces import spaces_of
from vcog_train.symbolic.scenes import LAYOUTS, Cell, Feature, Scene

_SPARE_WEIGHT = 0.25  # of a value that only distractors show


def training_spaces(settings: Generator) -> dict[str, list[Space]]:
    """By layout."""
    found: dict[str, list[Space]] = {}
    for by_level in spaces_of(settings, "train").values():
        for spaces in by_level.values():
            for space in spaces:
                found.setdefault(space.layout, []).append(space)
    return found


def generate_cells(rng: Random, settings: Generator, layout: str | None, count: int) -> tuple[str, list[Cell]]:
    """Unrelated cells of one layout, and its name. Without a `layout`, each is as likely as it is among the puzzles."""
    if layout:
        space = rng.choice(training_spaces(settings)[layout])
    else:
        by_kind = spaces_of(settings, "train")
        by_level = by_kind[rng.choice([kind for kind in settings.kinds if kind in by_kind])]
        space = rng.choice(rng.choice(list(by_level.values())))
    grey = rng.random() < settings.greyscale
    level = rng.choice(list(space.counts))
    draft, cells = space.draft(rng, settings, level, grey), []
    for _ in range(count):
        if isinstance(space, cycles.Space):  # a puzzle's elements share their few values, so only its look is kept
            scene = _independent(rng, space, tuple(draft.colours))
        else:
            scene = rng.choice(space.draft(rng, settings, level, grey).symbols.options)
        marks = draft.marks
        if marks and rng.random() < settings.jitter:
            marks = cycles.jittered(rng, marks, replace(draft.symbols, options=(scene,)))
        image = draw_cell(space.layout, scene, draft.colours, settings.cell_size, marks)
        cells.append(Cell(Picture.from_image("a generated cell", image), scene))
    return space.layout, cells


def _independent(rng: Random, space: cycles.Space, colours: tuple[str, ...]) -> Scene:
    """No value can be guessed from the words before it."""

    def value(feature: Feature) -> str:
        usual = space.domains[feature] or colours
        spare = space.spares.get(feature, []) if feature in space.free else []
        return rng.choices([*usual, *spare], [1.0 for _ in usual] + [_SPARE_WEIGHT for _ in spare])[0]

    slots = enumerate(LAYOUTS[space.layout])
    return tuple({attribute: value((number, attribute)) for attribute in slot.attributes} for number, slot in slots)
