"""Puzzles in RAVEN's whole grammar and look, with options that give nothing away."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from random import Random

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.symbolic import rows, templates
from vcog_train.symbolic.drawing.palettes import GREYSCALE
from vcog_train.symbolic.generator.distractors import choose_style
from vcog_train.symbolic.generator.drafts import Drawing, has_grid_lines
from vcog_train.symbolic.raven import drawing
from vcog_train.symbolic.raven.panels import PATTERNS, SCALES, TURNS, Member, Panel, patterns_for, symbols_of
from vcog_train.symbolic.scenes import RANKS, RAVEN_LAYOUTS, Feature, Slot, Symbols

# For each cell, a value for each member that its group could have, in order; or the group's places, as bits.
Table = list[tuple[int, ...]]

_VARIED = 0.75  # of groups, whose members may differ
_PENS = [drawing.Pen(size, stroke) for size in (160, 160, 160, 256) for stroke in (2.4, 2.8, 3.1)]
_OUTER_SIZES, _INNER_SIZES = range(4, 7), range(3, 7)  # the second is for the four that lie inside another


@dataclass(frozen=True)
class RavenDraft:
    symbols: Symbols
    key: int
    panels: Sequence[Panel]  # the eight cells, and then the options
    distractors: str = "balanced"

    def drawing(self, rng: Random, settings: Generator) -> Drawing:
        layout, pen, size = self.symbols.layout, rng.choice(_PENS), settings.cell_size
        grid_lines = has_grid_lines(rng, settings)
        return Drawing(
            partial(drawing.draw_matrix, layout, self.panels[:8], pen, size, grid_lines),
            [partial(drawing.draw_panel, layout, panel, pen, size) for panel in self.panels[8:]],
            GREYSCALE,
            grid_lines,
            (3 * size, 0, size, size, drawing.GRID_LINE * grid_lines),
        )


@dataclass(frozen=True)
class Space:
    layout: str
    split: str | None  # the split whose templates or matrices are drawn; None for all
    counts: dict[int, list[int]]

    def draft(self, rng: Random, settings: Generator, level: int, grey: bool) -> RavenDraft:
        _, count = choose_style(rng, settings)
        while True:
            draft = _attempt(rng, self.layout, count)
            if draft and templates.is_owned(draft.symbols, self.split, settings.hold_out_templates):
                return draft


def spaces(settings: Generator, layout: str, novel: Collection[str], split: str | None) -> list[Space]:
    if novel:
        raise UserError(f"layout {layout} takes none of them")
    polygons = set(RANKS["shape"].values())
    if settings.attributes or polygons - set(settings.glyphs or polygons) or polygons & set(settings.held_out_glyphs):
        raise UserError("kind raven draws RAVEN's whole grammar, so it needs all attributes and its five polygons")
    return [Space(layout, split, templates.counts_by_level(layout, templates.MAX_VARYING, settings.levels))]


@dataclass(frozen=True)
class _Plan:
    """One feature's rule."""

    rule: str  # as RAVEN names it
    pattern: str
    scale: Sequence[int]
    places: int  # of its group
    is_varied: bool = False  # its group's members differ in it
    is_noise: bool = False


def _attempt(rng: Random, layout: str, count: int) -> RavenDraft | None:
    plans = {
        (number, attribute): plan
        for number, slot in enumerate(RAVEN_LAYOUTS[layout])
        for attribute, plan in _plans(rng, layout, slot).items()
    }
    # An option takes each of a few features from one of two tables. Both are drawn alike, so either could be the key's.
    ruled = [feature for feature, plan in plans.items() if not plan.is_noise and _ends(plan.pattern, plan.scale) > 1]
    crossed = (count - 1).bit_length()
    if len(ruled) < crossed:
        return None
    tables = {feature: _table(rng, feature[1], plan) for feature, plan in plans.items()}
    others = {}
    for feature in rng.sample(ruled, crossed):
        others[feature] = _table(rng, feature[1], plans[feature])
        while others[feature][8] == tables[feature][8]:
            tables[feature], others[feature] = (_table(rng, feature[1], plans[feature]) for _ in range(2))
    ends = {feature: table[8] for feature, table in tables.items()}
    right, *wrong = product(*((ends[feature], others[feature][8]) for feature in others))
    key, chosen = rng.randrange(count), rng.sample(wrong, count - 1)
    chosen.insert(key, right)

    cells = [{feature: table[cell] for feature, table in tables.items()} for cell in range(8)]
    cells += [ends | dict(zip(others, values, strict=True)) for values in chosen]
    turns = [_turns(rng, plans, layout) for _ in range(9)]
    panels = [_panel(layout, values, turns[min(cell, 8)]) for cell, values in enumerate(cells)]
    stated = {feature: plan.rule for feature, plan in plans.items()}
    symbols = symbols_of(layout, panels, key, stated)
    if symbols is None or not _all_differ(symbols):
        return None
    return RavenDraft(symbols, key, panels)


def _plans(rng: Random, layout: str, slot: Slot) -> dict[str, _Plan]:
    places = slot.side**2
    scales: dict[str, Sequence[int]] = {**SCALES, "number": range(1, places + 1), "position": range(1, 2**places)}
    if slot.name == "outer":
        scales["size"] = _OUTER_SIZES
    elif layout == "raven_out_in_four":
        scales["size"] = _INNER_SIZES

    def chosen(attribute: str, rule: str) -> _Plan | None:
        usable = [each for each in patterns_for(attribute, rule) if _ends(each, scales[attribute]) > 0]
        return _Plan(rule, rng.choice(usable), scales[attribute], places) if usable else None

    def any_rule(attributes: Sequence[str]) -> tuple[str, _Plan]:
        while True:
            attribute, rule = rng.choice(attributes), rng.choice(list(PATTERNS))
            is_allowed = (attribute, rule) not in (("number", "Constant"), ("shape", "Arithmetic"))
            if is_allowed and (plan := chosen(attribute, rule)):
                return attribute, plan

    plans = dict([any_rule(("number", "position"))]) if places > 1 else {}
    is_varied = places > 1 and rng.random() < _VARIED
    is_redrawn = "number" in plans or any(plan.rule == "Arithmetic" for plan in plans.values())
    for attribute, plan in (any_rule([each]) for each in slot.attributes if each in SCALES):
        if is_varied and plan.rule == "Constant":
            plan = _Plan(plan.rule, plan.pattern, plan.scale, places, is_varied=True, is_noise=is_redrawn)
        plans[attribute] = plan
    return plans


def _ends(pattern: str, scale: Sequence[int]) -> int:
    """On how many values a row can end."""
    if pattern in rows.STEPS:
        return len(scale) - 2 * abs(rows.STEPS[pattern])
    return len(scale) - scale[0] if pattern in rows.ARITHMETIC else len(scale)


def _table(rng: Random, attribute: str, plan: _Plan) -> Table:
    places = plan.places
    if plan.is_varied:
        drawn = [tuple(rng.choices(plan.scale, k=places)) for _ in range(9)]
        return drawn if plan.is_noise else [drawn[cell // 3] for cell in range(9)]
    bits = places if attribute == "position" else 0
    while True:
        cells = _cells(rng, plan, bits)
        is_counted_alike = not bits or rows.answers(0, [each.bit_count() for each in cells]) <= {cells[8].bit_count()}
        if rows.answers(bits, cells) == {cells[8]} and is_counted_alike:
            break
    if attribute == "number":
        while rows.answers(places, sets := [rows.scattered(rng, places, number) for number in cells]):
            pass  # places that happened to follow a rule would ask for one arrangement
        return [(each,) for each in sets]
    return [(each,) * (1 if bits else places) for each in cells]


def _cells(rng: Random, plan: _Plan, bits: int) -> list[int]:
    def value(number: int | None = None) -> int:
        return rows.scattered(rng, bits, number or rng.randint(1, bits)) if bits else rng.choice(plan.scale)

    if plan.rule == "Distribute_Three":
        number = rng.randint(1, bits - 1) if bits else None
        while len(set(ring := [value(number) for _ in range(3)])) < 3:
            pass
        across, down = rows.CYCLES[plan.pattern]
        return [ring[(across * (cell % 3) + down * (cell // 3)) % 3] for cell in range(9)]
    third, cells = rows.third(plan.pattern, bits), list[int]()
    while len(cells) < 9:
        first = value()
        if plan.pattern in rows.SHIFTS:
            second = rows.shifted(first, rows.SHIFTS[plan.pattern], bits)
        else:
            second = value() if plan.rule == "Arithmetic" else first + rows.STEPS.get(plan.pattern, 0)
        if (last := third(first, second)) is not None and last in plan.scale:
            cells += [first, second, last]
    return cells


def _turns(rng: Random, plans: Mapping[Feature, _Plan], layout: str) -> list[Sequence[int]]:
    """For each slot, one for each member."""
    varied = {slot for (slot, _), plan in plans.items() if plan.is_varied or rng.random() < 0.2}
    return [
        rng.choices(TURNS, k=9) if slot in varied else [rng.choice(TURNS)] * 9
        for slot in range(len(RAVEN_LAYOUTS[layout]))
    ]


def _panel(layout: str, values: Mapping[Feature, tuple[int, ...]], turns: Sequence[Sequence[int]]) -> Panel:
    def group(slot: int) -> tuple[Member, ...]:
        (bits,) = values.get((slot, "position")) or values.get((slot, "number")) or (1,)
        places = [place for place in range(9) if bits >> place & 1]
        sizes, shades, shapes = (values.get((slot, each), (0,)) for each in SCALES)
        return tuple(map(Member, places, sizes, shades, shapes, turns[slot]))

    return tuple(map(group, range(len(RAVEN_LAYOUTS[layout]))))


def _all_differ(symbols: Symbols) -> bool:
    """In what the rules speak of."""
    ruled = [rule for rule in symbols.rules if templates.pattern(rule) != "none"]
    said = {tuple(option[rule.slot][rule.attribute] for rule in ruled) for option in symbols.options}
    return len(said) == len(symbols.options)
