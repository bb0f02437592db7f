"""Which kinds, levels and layouts the settings leave to a split, and what is wrong with settings that leave none."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from vcog_train.config import Generator, Kind
from vcog_train.errors import UserError
from vcog_train.symbolic import templates
from vcog_train.symbolic.drawing import glyphs
from vcog_train.symbolic.drawing.palettes import PALETTES
from vcog_train.symbolic.generator.kinds import KINDS, Space
from vcog_train.symbolic.looks.glyphs import FAMILIES
from vcog_train.symbolic.scenes import RANKS, SLOTS

Problems = dict[tuple[Kind, str], str]  # why a kind cannot be drawn in a layout

SPLITS = ("train", "validation", "test", "ood")
_ATTRIBUTES = dict.fromkeys(each for slots in SLOTS.values() for slot in slots for each in slot.attributes)
_GLYPHS = dict.fromkeys([*glyphs.GLYPHS, *RANKS["shape"].values(), *FAMILIES])


@lru_cache(maxsize=64)
def spaces_of(settings: Generator, split: str) -> dict[Kind, dict[int, list[Space]]]:
    """The spaces of each kind that reach each level.

    A kind or layout that reaches none of the levels is left out, so that a curriculum can narrow them.
    """
    _known("split", [split], SPLITS)
    _check_names(settings)
    if split != "ood":
        found, problems = _feasible(settings, _trained(settings), (), split)
    elif settings.held_out_layouts or settings.held_out_glyphs:
        found, problems = _feasible(settings, settings.held_out_layouts, (), None)
        found += _novel(settings)
    else:
        raise UserError("the ood split needs held_out_layouts or held_out_glyphs")
    if not found:
        raise _impossible(problems.values() or map(_needs_layout, dict.fromkeys(settings.kinds)))
    by_kind: dict[Kind, dict[int, list[Space]]] = {}
    for level in templates.LEVELS:
        for kind, space in found:
            if level in space.counts:
                by_kind.setdefault(kind, {}).setdefault(level, []).append(space)
    return by_kind


def check_settings(settings: Generator, splits: Collection[str]) -> None:
    """Every kind and layout that the user named must work. Of the other layouts it is enough that one does."""
    _check_names(settings)
    trained = _trained(settings)
    _check_layouts(settings, [*(trained if settings.layouts else ()), *settings.held_out_layouts])
    for split in (split for split in splits if split != "ood"):
        found, problems = _feasible(settings, trained, (), split)
        for kind in settings.kinds:
            if kind not in dict(found):
                raise _impossible(
                    [text for (each, _), text in problems.items() if each == kind] or [_needs_layout(kind)]
                )
    _novel(settings)


def _check_layouts(settings: Generator, named: Collection[str]) -> None:
    for layout in named:
        found, problems = _feasible(settings, [layout], (), None)
        if not found:
            raise _impossible(problems.values() or [f"layout {layout} is not for kinds={','.join(settings.kinds)}"])


def _trained(settings: Generator) -> list[str]:
    layouts = [name for name in settings.layouts or SLOTS if name not in settings.held_out_layouts]
    if not layouts:
        raise UserError("held_out_layouts leaves no layout to train on")
    return layouts


def _novel(settings: Generator) -> list[tuple[Kind, Space]]:
    if not settings.held_out_glyphs:
        return []
    found, problems = _feasible(settings, _trained(settings), settings.held_out_glyphs, "test")
    if not found:
        raise _impossible(problems.values(), " of held_out_glyphs")
    return found


def _feasible(
    settings: Generator, layouts: Collection[str], novel: Collection[str], split: str | None
) -> tuple[list[tuple[Kind, Space]], Problems]:
    """The spaces of each kind in these layouts, and why the others have none."""
    found: list[tuple[Kind, Space]] = []
    problems: Problems = {}
    for kind in dict.fromkeys(settings.kinds):
        for layout in (name for name in KINDS[kind].layouts for named in layouts if named == name):
            try:
                found += [(kind, space) for space in KINDS[kind].spaces(settings, layout, novel, split)]
            except UserError as problem:
                problems[kind, layout] = str(problem)
    return found, problems


def _needs_layout(kind: Kind) -> str:
    return f"kind {kind} needs one of these layouts: {', '.join(KINDS[kind].layouts)}"


def _impossible(problems: Iterable[str], which: str = "") -> UserError:
    return UserError(f"cannot make puzzles{which}: {'; '.join(dict.fromkeys(problems))}")


def _check_names(settings: Generator) -> None:
    for key in ("levels", "layouts", "attributes", "glyphs", "palettes"):
        if getattr(settings, key) == ():
            raise UserError(f"{key} is empty: name at least one, or leave it out to allow all")
    _known("level", settings.levels, templates.LEVELS)
    _known("layout", (*(settings.layouts or ()), *settings.held_out_layouts), SLOTS)
    _known("attribute", settings.attributes or (), _ATTRIBUTES)
    _known("glyph", (*(settings.glyphs or ()), *settings.held_out_glyphs), _GLYPHS)
    _known("palette", settings.palettes or (), PALETTES)


def _known(what: str, names: Iterable[object], valid: Collection[object]) -> None:
    for name in names:
        if name not in valid:
            raise UserError(f"unknown {what} {name!r}; choose from {', '.join(map(str, valid))}")
