import re
from dataclasses import replace
from random import Random

import pytest

from vcog_train.chat import Sample, write_thought
from vcog_train.config import Generator
from vcog_train.symbolic.check import check, error_kind
from vcog_train.symbolic.explain import explain
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.scenes import Rule, Symbols

SYMBOLS = Symbols(
    "clockwork3_single",
    (
        Rule(0, "colour", ("red", "green", "blue"), 0, 1),
        Rule(0, "shape", ("star", "four dots", "ring"), 1, 1),
        Rule(0, "ray", ("lower left",), 0, 0),
    ),
    tuple(
        ({"colour": colour, "shape": shape, "ray": "lower left"},)
        for colour, shape in [("blue", "four dots"), ("red", "ring"), ("blue", "ring")]
    ),
)
ORDER = (1, 0, 2)
THINK = """Find the missing cell.
Colours: red red red; green green green; blue blue. Same across, so blue.
Shapes: star four-dots ring; four-dots ring star; ring star. One of each, so four-dots.
Rays: lower-left lower-left lower-left; lower-left lower-left lower-left; lower-left lower-left.
All same, so lower-left.
Need blue four-dots at lower-left.
A: red ring at lower-left; wrong colour.
B: blue four-dots at lower-left; fits.
C: blue ring at lower-left; wrong shape."""


def written(symbols, order):
    reasoning = explain(symbols)
    verdicts = [f"{letter}: {reasoning.verdicts[index]}" for letter, index in zip("ABCDEFGH", order, strict=False)]
    return "\n".join([reasoning.opening, *verdicts])


def cases(count, **settings):
    for index in range(count):
        symbols = Symbols.from_json(generate(Generator(**settings), "train", index).scenes)
        yield symbols, Random(index).sample(range(len(symbols.options)), len(symbols.options))


@pytest.mark.parametrize("settings", [{}, {"options": 8}, {"distractors": "pd"}])
def test_every_written_claim_holds_in_any_order(settings):
    for symbols, order in cases(150, **settings):
        result = check(written(symbols, order), symbols, order)
        assert [claim.topic for claim in result.claims if claim.holds] == list(result.expected)
        assert result.score == 1
        assert check(written(symbols, order), symbols, order[1:] + order[:1]).score < 1


def test_any_changed_word_is_caught():
    rng = Random(0)
    for symbols, order in cases(100):
        parts = re.split(r"([\w-]+)", written(symbols, order))
        places = [index for index in range(1, len(parts), 2) if parts[index] != "at"][4:]  # past the task
        for index in rng.sample(places, 4):
            other = rng.choice([parts[each] for each in places if parts[each].lower() != parts[index].lower()])
            assert check("".join([*parts[:index], other, *parts[index + 1 :]]), symbols, order).score < 1


@pytest.mark.parametrize(
    ("old", "new", "topic", "kind"),
    [
        ("ring star;", "star ring;", "shape cells", "perception"),
        ("A: red", "A: green", "option A", "perception"),
        ("A: red ring", "A: ring", "option A", "perception"),
        ("Same across", "Same down", "colour rule", "rule"),
        ("so four-dots", "so ring", "shape rule", "rule"),
        ("Need blue", "Need red", "missing cell", "rule"),
        ("wrong shape", "fits", "verdict C", "choice"),
        ("wrong shape", "wrong shape and colour", "verdict C", "choice"),
        ("fits", "wrong shape", "verdict B", "choice"),
        ("fits", "fits wrong shape", "verdict B", "choice"),
    ],
)
def test_a_false_claim_is_located(old, new, topic, kind):
    think = THINK.replace(old, new)
    assert [claim.topic for claim in check(think, SYMBOLS, ORDER).claims if not claim.holds] == [topic]
    assert error_kind(think, SYMBOLS, ORDER) == kind


def test_the_earliest_failed_stage_is_blamed():
    assert error_kind(THINK.replace("so blue", "so red").replace("C: blue", "C: red"), SYMBOLS, ORDER) == "perception"
    assert error_kind(THINK, SYMBOLS, ORDER) == "choice"
    assert error_kind(THINK.partition("Need")[0], SYMBOLS, ORDER) == "unreadable"


@pytest.mark.parametrize(
    "think",
    [
        THINK.upper(),
        THINK.replace("\n", " "),
        THINK.replace(".\n", "\n\n"),
        THINK.replace(": ", " :\n  ").replace("-", " "),
        THINK.replace("olour", "olor"),
        THINK.replace("wrong colour", "wrong shape and colour"),
        THINK.replace(" at lower-left", ""),
        f"<think>{THINK}</think>",
    ],
)
def test_harmless_differences_pass(think):
    assert check(think, SYMBOLS, ORDER).score == 1


@pytest.mark.parametrize(("layout", "free"), [("flower_double", True), ("double", False)])
def test_only_numbered_elements_may_change_places(layout, free):
    for symbols, order in cases(20, layouts=[layout], levels=[3]):
        count = len(symbols.missing)
        moved = [(slot + count // 2) % count for slot in range(count)]
        rules = tuple(replace(rule, slot=moved[rule.slot]) for rule in symbols.rules)
        swapped = Symbols(layout, rules, tuple(tuple(each[slot] for slot in moved) for each in symbols.options))
        assert (check(written(swapped, order), symbols, order).score == 1) == free


def test_repeats_omissions_and_padding_are_visible():
    lines = THINK.splitlines()
    repeated = check("\n".join([*lines, lines[1]]), SYMBOLS, ORDER)
    omitted = check("\n".join(lines[:-1]), SYMBOLS, ORDER)
    padded = check(f"{THINK} Nice puzzle. {lines[0]}", SYMBOLS, ORDER)
    hedged = check(f"{THINK} Need red ring.", SYMBOLS, ORDER)
    assert (repeated.repeated, repeated.score) == (2, 13 / 15)
    assert (omitted.omitted, omitted.score) == (("option C", "verdict C"), 11 / 13)
    assert (padded.unread, padded.score) == (("Nice puzzle", "Find the missing cell"), 13 / 15)
    assert hedged.score == 12 / 14


@pytest.mark.parametrize(
    "think",
    ["", ":", "Z: fits", "A:", "Need", "Colours:", "so", "\x00\ud800 İ: ß", "A: wrong", "a " * 10**5, ":\n" * 10**5],
    ids=range(11),
)
def test_nonsense_earns_nothing(think):
    assert check(think, SYMBOLS, ORDER).score == 0
    assert error_kind(think, SYMBOLS, ORDER) in ("perception", "rule", "choice", "unreadable")


def test_contrasts_are_checked_with_their_verdict():
    settings = Generator(kinds=("cycles", "counts", "progressions", "arithmetic", "sets"), distractors="mixed")
    for index in range(100):
        sample = Sample.shuffled(generate(settings, "train", index, contrast=True), 0)
        symbols, thought = Symbols.from_json(sample.puzzle.scenes), write_thought(sample)
        assert thought.count("(not ") == sum(len(symbols.faults(option)) for option in symbols.options)
        assert check(thought, symbols, sample.order).score == 1
        false = check(re.sub(r"\(not [^)]+\)", "(not mauve)", thought, count=1), symbols, sample.order)
        assert [claim.kind for claim in false.claims if not claim.holds] == ["choice"]
