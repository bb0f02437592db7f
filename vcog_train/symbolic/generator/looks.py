"""Puzzles with every kind of rule, each in a look of its own. Their values have no names, so they are labelled."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import isqrt, prod
from random import Random
from string import ascii_lowercase

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.symbolic import rows, templates
from vcog_train.symbolic.generator.distractors import Choices, choose_options, choose_style, most_options
from vcog_train.symbolic.generator.drafts import Drawing, has_grid_lines
from vcog_train.symbolic.labels import labelled
from vcog_train.symbolic.looks import look
from vcog_train.symbolic.looks.glyphs import FAMILIES
from vcog_train.symbolic.looks.painting import Painting
from vcog_train.symbolic.looks.paints import choose_paper
from vcog_train.symbolic.looks.roles import Role, compose
from vcog_train.symbolic.looks.sheet import Sheet
from vcog_train.symbolic.rows import Scale
from vcog_train.symbolic.scenes import LABELLED_LAYOUTS, Feature, RowRule, Symbols, grid_name

Template = dict[Feature, str]  # the pattern of each feature that varies

_TRIALS = 200  # a number of varying features that so many attempts do not reach counts as out of reach
_CYCLED = 0.7  # of the features that could follow another rule
_OPTIONS = (4, 4, 4, 5, 6, 6, 7, 8, 8, 8)
_PROGRESSIONS = [step + way for step in ("up1", "down1") for way in ("", "", "", *rows.DIRECTIONS)]
_OTHER_PATTERNS: dict[str, Sequence[str]] = dict.fromkeys(("size", "colour", "shape", "turn", "ray"), _PROGRESSIONS) | {
    "number": [*_PROGRESSIONS, "up2", "down2", *rows.ARITHMETIC, *rows.ARITHMETIC, *rows.ARITHMETIC],
    "position": [*rows.SETS, *rows.SHIFTS],
    "parts": list(rows.SETS),
}


@dataclass(frozen=True)
class LookDraft:
    symbols: Symbols
    key: int
    distractors: str
    plan: look.Plan

    def drawing(self, rng: Random, settings: Generator) -> Drawing:
        paper, ink = choose_paper(rng, self.plan.grey)
        grid_lines = has_grid_lines(rng, settings)
        sheet = Sheet.random(rng, self.symbols.side, settings.cell_size, paper, ink, self.plan.roles, grid_lines)
        painting = Painting(self.plan, sheet, rng.random())
        options = [partial(painting.option, number) for number in range(len(self.symbols.options))]
        return Drawing(painting.matrix, options, "random", grid_lines, sheet.cuts)


@dataclass(frozen=True)
class Space:
    layout: str
    side: int
    split: str | None  # the split whose templates or matrices are drawn; None for all
    families: tuple[str, ...]
    counts: dict[int, list[int]]  # level -> the numbers of varying features that give it

    def draft(self, rng: Random, settings: Generator, level: int, grey: bool) -> LookDraft:
        count, (style, options) = rng.choice(self.counts[level]), choose_style(rng, settings, _OPTIONS)
        return next(filter(None, _attempts(rng, self, settings, count, style, options, grey)))


def spaces(side: int, settings: Generator, layout: str, novel: Collection[str], split: str | None) -> list[Space]:
    """Glyphs are allowed or held out by the names of their families."""
    allowed = novel or set(settings.glyphs or FAMILIES) - set(settings.held_out_glyphs)
    if not (families := tuple(name for name in FAMILIES if name in allowed)):
        raise UserError(f"layout {layout} needs one of these families of glyphs: {', '.join(FAMILIES)}")
    space = Space(layout, side, split, families, {})

    def is_reached(count: int) -> bool:
        attempts = _attempts(Random(0), space, settings, count, "balanced", most_options(settings), grey=False)
        return any(islice(attempts, _TRIALS))

    wanted = templates.counts_by_level(layout, templates.MAX_VARYING, settings.levels)
    counts = {level: kept for level, each in wanted.items() if (kept := [*filter(is_reached, each)])}
    if not counts:
        raise UserError(f"layout {layout} has no puzzle with {most_options(settings)} options: allow more attributes")
    return [replace(space, counts=counts)]


def _attempts(
    rng: Random, space: Space, settings: Generator, count: int, style: str, option_count: int, grey: bool
) -> Iterator[LookDraft | None]:
    while True:
        roles = compose(rng, len(LABELLED_LAYOUTS[space.layout]))
        free = [(slot, each) for slot, role in enumerate(roles) for each in role.attributes]
        free = [feature for feature in free if not settings.attributes or feature[1] in settings.attributes]
        template = _template(rng, space, free, count)
        scales = _scales(rng, roles, template, space.side) if template else None
        choices = _choices(rng, scales, template, free, space.side) if scales else {}
        if not (scales and all(choices.values()) and prod(map(len, choices.values())) >= option_count):
            yield None
            continue
        options, key = choose_options(rng, style, choices, list(template), option_count)
        tables = {
            feature: _table(rng, scales[feature], template.get(feature, "constant"), end, space.side)
            for feature, end in options[key].items()
        }
        is_whole = len(options) == option_count and _letter_parts(tables, options, scales)
        cells = [{feature: table[cell] for feature, table in tables.items()} for cell in range(space.side**2 - 1)]
        symbols = _symbols(space.layout, look.reading_order(roles, cells[0]), template, scales, tables, options)
        if not (is_whole and templates.is_owned(symbols, space.split, settings.hold_out_templates)):
            yield None
            continue
        plan = look.Plan(
            roles=roles,
            cells=[*cells, *options],
            scales={feature: scale.places or len(scale.values) for feature, scale in scales.items()},
            ordered=frozenset(feature for feature in template if template[feature] in _PROGRESSIONS),
            families=space.families,
            grey=grey,
        )
        yield LookDraft(symbols, key, style, plan)


def _template(rng: Random, space: Space, free: Sequence[Feature], count: int) -> Template:
    """Empty if the features that were drawn do not go together."""

    def pattern(attribute: str) -> str:
        if space.side == 2:  # three cells show only that a value is kept
            return rng.choice(("rows", "columns", "diagonals")[: 3 if attribute in ("colour", "shape") else 2])
        others = _OTHER_PATTERNS.get(attribute) if attribute != "shape" or "polygons" in space.families else None
        cycled = _CYCLED if attribute not in ("number", "position", "parts") else 1 - _CYCLED
        return rng.choice(others if others and rng.random() > cycled else list(rows.CYCLES))

    # What only a few layouts have is what they are drawn for.
    chosen = sorted(free, key=lambda each: rng.random() * (0.2 if each[1] in ("parts", "number", "position") else 1))
    template = {feature: pattern(feature[1]) for feature in chosen[:count]}
    for slot, attribute in template:
        # A turn can be compared across glyphs only as a change: each glyph must show the same turns in the same order.
        is_turn_clear = {template.get((slot, "shape")), template.get((slot, "turn"))} == {"rows", "columns"}
        if attribute == "turn" and (slot, "shape") in template and not is_turn_clear:
            return {}
        if attribute == "number" and (slot, "position") in template:
            return {}
    return template if len(template) == count else {}


def _scales(rng: Random, roles: Sequence[Role], template: Template, side: int) -> dict[Feature, Scale] | None:
    """For each feature that has a rule, if only that of staying the same. None if one has too few values for it."""
    scales = {}
    for slot, role in enumerate(roles):
        places, placed = len(role.spots), "number" if (slot, "number") in template else "position"
        for attribute in role.attributes:
            pattern = template.get((slot, attribute), "constant")
            if attribute == "turn" and pattern == "constant":
                continue
            if attribute in ("number", "position") and attribute != placed and placed in role.attributes:
                continue
            if attribute in ("position", "parts"):
                bits = places if attribute == "position" else rng.randint(4, 5)
                scales[slot, attribute] = Scale(range(1, 2**bits), bits)
                continue
            least = 5 if pattern.endswith("_outward") else 4 if pattern in _PROGRESSIONS else 3
            most = {"number": places, "ray": places, "row": 3, "column": 3, "size": look.size_steps(role)}
            wanted = places if attribute == "number" else min(5, rng.choice((least, least, least + 1)))
            count = min(wanted, most.get(attribute, 5))
            if count < least and pattern != "constant":
                return None
            scales[slot, attribute] = Scale(range(1, count + 1) if attribute == "number" else range(count))
    return scales


def _choices(
    rng: Random, scales: Mapping[Feature, Scale], template: Template, free: Collection[Feature], side: int
) -> Choices[int]:
    """Only values that the feature's rule can end on, so that any option could be the key."""
    choices = {}
    for feature, scale in scales.items():
        pattern, values = template.get(feature, "constant"), rows.shuffled(rng, scale)
        reached = (value for value in values if side == 2 or _reaches(scale, pattern, value))
        # A glyph that no cell shows has no upright, so an option with it could not be told how it is turned.
        is_open = feature in free and not (
            feature[1] == "shape" and feature not in template and (feature[0], "turn") in template
        )
        choices[feature] = list(islice(reached, 8 if is_open else 1))
    return choices


def _reaches(scale: Scale, pattern: str, end: int) -> bool:
    step, _, way = pattern.partition("_")
    return end - 4 * rows.STEPS[step] in scale.values if way == "outward" else rows.reaches(scale, step, end)


def _table(rng: Random, scale: Scale, pattern: str, end: int, side: int) -> list[int]:
    step, _, way = pattern.partition("_")
    if side == 2 and pattern != "constant":
        other = rng.choice([value for value in scale.values if value != end])
        kept = {"rows": (2, 3), "columns": (1, 3), "diagonals": (0, 3)}[pattern]
        return [end if cell in kept else other for cell in range(4)]
    if way == "outward":
        return [end - rows.STEPS[step] * (4 - cell // 3 - cell % 3) for cell in range(9)]
    table = rows.table(rng, scale, step, end)[: side**2]
    return list(rows.transposed(table) if way else table)


def _letter_parts(
    tables: dict[Feature, list[int]], options: Sequence[dict[Feature, int]], scales: Mapping[Feature, Scale]
) -> bool:
    """Renumbers an overlay's parts in order of appearance. False if one of them is in no cell."""
    for feature in (feature for feature in tables if feature[1] == "parts"):
        bits = range(scales[feature].places)
        order = list(dict.fromkeys(bit for cell in tables[feature][:-1] for bit in bits if cell >> bit & 1))
        if len(order) < len(bits):
            return False

        def renumbered(value: int, order: Sequence[int] = order) -> int:
            return sum(1 << new for new, old in enumerate(order) if value >> old & 1)

        tables[feature] = [*map(renumbered, tables[feature])]
        for option in options:
            option[feature] = renumbered(option[feature])
    return True


def _symbols(
    layout: str,
    order: Sequence[int],
    template: Template,
    scales: Mapping[Feature, Scale],
    tables: Mapping[Feature, Sequence[int]],
    options: Sequence[Mapping[Feature, int]],
) -> Symbols:
    """With the elements in this order."""

    def named(feature: Feature, value: int) -> str:
        if feature[1] == "parts":
            return "".join(letter for bit, letter in enumerate(ascii_lowercase) if value >> bit & 1)
        return grid_name(value, isqrt(scales[feature].places)) if feature[1] == "position" else str(value)

    attributes = LABELLED_LAYOUTS[layout][0].attributes
    features = [[(slot, each) for each in attributes if (slot, each) in tables] for slot in order]
    rules = tuple(
        RowRule(place, each[1], tuple(named(each, value) for value in tables[each]), template.get(each, "constant"))
        for place, own in enumerate(features)
        for each in own
    )
    scenes = (tuple({each[1]: named(each, option[each]) for each in own} for own in features) for option in options)
    return labelled(Symbols(layout, rules, tuple(scenes)))
