"""The puzzles that a matrix's nine cells give when its rows and columns change places."""

from itertools import permutations, product

from vcog_train.symbolic.scenes import Rule, Symbols

Arrangement = tuple[int, ...]  # for each of the nine places, the place that its cell comes from


def _arrangements() -> list[Arrangement]:
    found = []
    for rows, columns in product(permutations(range(3)), repeat=2):
        found.append(tuple(3 * row + column for row in rows for column in columns))
        found.append(tuple(3 * row + column for column in columns for row in rows))  # transposed
    return found


ARRANGEMENTS = _arrangements()[1:]  # the first moves nothing


def cycles_only(symbols: Symbols) -> bool:
    """A sum or a progression does not survive a change of order."""
    return all(isinstance(rule, Rule) for rule in symbols.rules)


def rearranged_rules(symbols: Symbols, arrangement: Arrangement) -> tuple[Rule, ...]:
    """Every order of three things is a shift or a reflection, so a cycle stays a cycle, with other steps."""

    def rearranged(rule: Rule) -> Rule:
        first, right, below = (
            rule.column_step * (arrangement[place] % 3) + rule.row_step * (arrangement[place] // 3)
            for place in (0, 1, 3)
        )
        values = rule.values[first % 3 :] + rule.values[: first % 3]
        return Rule(rule.slot, rule.attribute, values, (right - first) % 3, (below - first) % 3)

    return tuple(rearranged(rule) for rule in symbols.rules if isinstance(rule, Rule))
