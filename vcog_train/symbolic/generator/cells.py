"""Single cells, in the looks that the settings allow to training puzzles."""

from dataclasses import replace
from random import Random

from vcog_train.config import Generator, Kind
from vcog_train.puzzles.images import Picture
from vcog_train.symbolic.drawing.draw import draw_cell
from vcog_train.symbolic.generator import cycles, groups, ravens
from vcog_train.symbolic.generator.drafts import jittered
from vcog_train.symbolic.generator.kinds import Space
from vcog_train.symbolic.generator.spaces import spaces_of
from vcog_train.symbolic.raven.panels import scene_of
from vcog_train.symbolic.scenes import LAYOUTS, Cell, Feature, Scene

_SPARE_WEIGHT = 0.25  # of a value that only distractors show


def _named_kinds(settings: Generator) -> dict[Kind, dict[int, list[Space]]]:
    return {kind: each for kind, each in spaces_of(settings, "train").items() if not kind.startswith("looks")}


def training_spaces(settings: Generator) -> dict[str, list[Space]]:
    """By layout."""
    found: dict[str, list[Space]] = {}
    for by_level in _named_kinds(settings).values():
        for spaces in by_level.values():
            for space in spaces:
                found.setdefault(space.layout, []).append(space)
    return found


def generate_cells(rng: Random, settings: Generator, layout: str | None, count: int) -> tuple[str, list[Cell]]:
    """Unrelated cells of one layout, and its name. Without a `layout`, each is as likely as it is among the puzzles."""
    if layout:
        space = rng.choice(training_spaces(settings)[layout])
    else:
        by_kind = _named_kinds(settings)
        by_level = by_kind[rng.choice([kind for kind in settings.kinds if kind in by_kind])]
        space = rng.choice(rng.choice(list(by_level.values())))
    grey = rng.random() < settings.greyscale
    level = rng.choice(list(space.counts))
    if isinstance(space, ravens.Space):
        return space.layout, [_raven_cell(rng, settings, space, level) for _ in range(count)]
    assert isinstance(space, cycles.Space | groups.Space)
    draft, cells = space.draft(rng, settings, level, grey), []
    for _ in range(count):
        if isinstance(space, cycles.Space):  # a puzzle's elements share their few values, so only its look is kept
            scene = _independent(rng, space, tuple(draft.colours))
        else:
            scene = rng.choice(space.draft(rng, settings, level, grey).symbols.options)
        marks = draft.marks
        if marks and rng.random() < settings.jitter:
            marks = jittered(rng, marks, replace(draft.symbols, options=(scene,)))
        image = draw_cell(space.layout, scene, draft.colours, settings.cell_size, marks)
        cells.append(Cell(Picture.from_image("a generated cell", image), scene))
    return space.layout, cells


def _raven_cell(rng: Random, settings: Generator, space: ravens.Space, level: int) -> Cell:
    draft = space.draft(rng, settings, level, grey=True)
    picture = Picture("a generated cell", draft.drawing(rng, settings).options[draft.key])
    return Cell(picture.held(), scene_of(space.layout, draft.panels[8 + draft.key]))


def _independent(rng: Random, space: cycles.Space, colours: tuple[str, ...]) -> Scene:
    """No value can be guessed from the words before it."""

    def value(feature: Feature) -> str:
        usual = space.domains[feature] or colours
        spare = space.spares.get(feature, []) if feature in space.free else []
        return rng.choices([*usual, *spare], [1.0 for _ in usual] + [_SPARE_WEIGHT for _ in spare])[0]

    slots = enumerate(LAYOUTS[space.layout])
    return tuple({attribute: value((number, attribute)) for attribute in slot.attributes} for number, slot in slots)
