"""The options of a puzzle. They are chosen before the matrix, which is then built to lead to the key."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, product, zip_longest
from math import prod
from random import Random
from typing import TypeVar

from vcog_train.config import Generator
from vcog_train.symbolic.scenes import Feature

Value = TypeVar("Value")
Choices = dict[Feature, list[Value]]  # the values open to each feature, in random order; a cycle uses the first three
Option = dict[Feature, Value]

_CHANGES = {"md": 1, "pd": 2}  # in how many features a distractor should differ from the key


def choose_style(rng: Random, settings: Generator, mixed: Sequence[int] = (4, 8)) -> tuple[str, int]:
    """One puzzle's kind of distractors and number of options."""
    kind = rng.choice(("balanced", *_CHANGES)) if settings.distractors == "mixed" else settings.distractors
    return kind, rng.choice(mixed) if settings.options == "mixed" else settings.options


def most_options(settings: Generator) -> int:
    return 8 if settings.options == "mixed" else settings.options


def choose_options(
    rng: Random,
    kind: str,
    choices: Choices[Value],
    varying: Sequence[Feature],
    count: int,
    spares: Choices[Value] | None = None,
) -> tuple[list[Option[Value]], int]:
    """`count` different options in random order, and the key's index. The choices must allow that many.

    `spares` are values that no matrix shows. They never go to a balanced option, since any of those may be the key.
    """
    varying = rng.sample(varying, len(varying))
    constant = [feature for feature in choices if feature not in varying and len(choices[feature]) > 1]
    rng.shuffle(constant)
    key = rng.randrange(count)
    if kind == "balanced":
        # The key plays no part in making these, so no function of the options can find it.
        return _crossed(rng, choices, varying, constant, count), key

    target = {feature: values[0] for feature, values in choices.items()}
    options: list[Option[Value]] = []
    for option in chain(
        _variations(rng, choices, varying, _CHANGES[kind], 3),
        ({**target, feature: value} for feature in varying for value in (spares or {}).get(feature, ())),
        _variations(rng, choices, [*varying, *constant], _CHANGES[kind], count),
    ):
        if option not in options:
            options.append(option)
        if len(options) == count - 1:
            break
    rng.shuffle(options)
    options.insert(key, target)
    return options, key


def _crossed(
    rng: Random, choices: Choices[Value], varying: list[Feature], constant: list[Feature], count: int
) -> list[Option[Value]]:
    """Combinations of a few values of a few features, so that no single rule is enough to find the key."""
    stages = [(varying, 2)]
    if 3 ** len(varying) >= count:  # a constant feature rules options out without any reasoning, so it comes last
        stages.append((varying, 3))
    stages += [(varying + constant, width) for width in range(2, count + 1)]
    widths = dict.fromkeys(choices, 1)
    for feature, width in ((feature, width) for features, width in stages for feature in features):
        widths[feature] = min(width, len(choices[feature]))
        if prod(widths.values()) >= count:
            break
    crossed = list(product(*(values[: widths[feature]] for feature, values in choices.items())))
    return [dict(zip(choices, values, strict=True)) for values in rng.sample(crossed, count)]


def _variations(
    rng: Random, choices: Choices[Value], features: list[Feature], changes: int, width: int
) -> Iterator[Option[Value]]:
    """The first values with some features changed: each set of features once, before any set comes again."""
    target = {feature: values[0] for feature, values in choices.items()}
    groups = [group for size in (1, 2, 3) for group in combinations(features, size)]
    rng.shuffle(groups)
    groups.sort(key=lambda group: abs(len(group) - changes))

    def changed(group: tuple[Feature, ...]) -> Iterator[Option[Value]]:
        for values in product(*(choices[feature][1:width] for feature in group)):
            yield {**target, **dict(zip(group, values, strict=True))}

    return filter(None, chain.from_iterable(zip_longest(*map(changed, groups))))
