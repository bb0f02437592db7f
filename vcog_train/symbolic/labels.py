"""Values without names. A model cannot name a glyph that it never saw, but it can say which cells have the same one."""

from string import ascii_lowercase

from vcog_train.symbolic.rows import STEPS
from vcog_train.symbolic.scenes import SLOTS, RowRule, Scene, Symbols, table_of
from vcog_train.symbolic.templates import pattern

OTHER = "other"  # an option's value that no cell has or needs
_UNLABELLED = ("number", "position", "parts")  # these read the same in any look


def labelled(symbols: Symbols) -> Symbols:
    """Each feature's values become a, b, c in order of appearance. Features that decide nothing are left out."""
    rules = []
    options: list[Scene] = [tuple({} for _ in option) for option in symbols.options]
    for rule in symbols.rules:
        cells, offered = table_of(rule), [option[rule.slot][rule.attribute] for option in symbols.options]
        if pattern(rule) == "none" or len({*cells, *offered}) == 1:
            continue
        attribute, name = rule.attribute.replace("shade", "colour"), pattern(rule)
        if attribute not in _UNLABELLED:
            labels = dict(zip(dict.fromkeys(cells), ascii_lowercase, strict=False))
            cells, offered = [labels[each] for each in cells], [labels.get(each, OTHER) for each in offered]
            if (step := name.partition("_")[0]) in STEPS:
                name = name.replace(step, "rising" if STEPS[step] > 0 else "falling")
        rules.append(RowRule(rule.slot, attribute, tuple(cells), name))
        for option, value in zip(options, offered, strict=True):
            option[rule.slot][attribute] = value
    return Symbols(f"elements{len(SLOTS[symbols.layout])}", tuple(rules), tuple(options))
