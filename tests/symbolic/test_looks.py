import json
import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import vcog_train as library
from vcog_train.chat import Sample, write_thought
from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.controls import most_typical
from vcog_train.symbolic.check import check, error_kind
from vcog_train.symbolic.explain import Form, explain
from vcog_train.symbolic.generator.generate import generate, split_sizes
from vcog_train.symbolic.labels import labelled
from vcog_train.symbolic.scenes import Rule, Symbols, table_of
from vcog_train.symbolic.templates import labelled_name, template_name

SETTINGS = Generator(kinds=["looks"] * 5 + ["looks_2x2"], options="mixed", cell_size=96)


@pytest.fixture(scope="module")
def drawn():
    return [generate(SETTINGS, "train", index, contrast=True) for index in range(1500)]


def symbols(puzzle):
    return Symbols.from_json(json.loads(json.dumps(puzzle.scenes)))


def thought(reasoning):
    return "\n".join([reasoning.opening, *(f"{a}: {b}" for a, b in zip("ABCDEFGH", reasoning.verdicts, strict=False))])


def test_values_are_labelled_in_order_of_appearance():
    def option(colour, shape):
        return {"colour": colour, "shape": shape}, {"colour": "red", "shape": "ring"}

    rules = (
        Rule(0, "colour", ("red", "blue", "green"), 1, 1),
        Rule(0, "shape", ("star",), 0, 0),
        Rule(1, "colour", ("red",), 0, 0),
        Rule(1, "shape", ("ring",), 0, 0),
    )
    puzzle = Symbols("double", rules, (option("red", "star"), option("blue", "star"), option("blue", "cross")))
    written = thought(explain(puzzle, True, Form(labels=True)))
    assert written.splitlines()[1:] == [
        "First colours: a b c; b c a; c a. One of each, so b.",
        "First shapes: a a a; a a a; a a. All same, so a.",
        "Need b a.",
        "A: a (not b) a; wrong first colour.",
        "B: b a; fits.",
        "C: b other (not a); wrong first shape.",
    ]
    assert check(written, puzzle, range(3)).score == 1
    assert check(written.replace("First", "Second").replace("first", "second"), puzzle, range(3)).score == 1
    assert error_kind(written.replace("c a. One", "c b. One"), puzzle, range(3)) == "perception"
    assert error_kind(written.replace("so b.", "so c."), puzzle, range(3)) == "rule"


@pytest.mark.parametrize("kind", ["cycles", "progressions", "sets", "raven"])
def test_any_puzzle_can_be_told_in_labels(kind):
    for index in range(12):
        named = symbols(generate(Generator(kinds=[kind]), "train", index))
        assert labelled(named).fitting == named.fitting and labelled(labelled(named)) == labelled(named)
        assert check(thought(explain(named, True, Form(labels=True))), named, range(4)).score == 1
        if kind == "cycles":
            own = labelled(named)
            assert labelled_name(template_name(named.layout, named.rules)) == template_name(own.layout, own.rules)


def test_looks_have_every_abstraction(drawn):
    found = {(rule["attribute"], rule["pattern"]) for puzzle in drawn for rule in puzzle.scenes["rules"]}
    assert {("parts", each) for each in ("union", "intersection", "xor")} <= found
    assert {("size", "rising"), ("turn", "columns"), ("number", "sum"), ("position", "union"), ("ray", "rows")} <= found
    assert {"rising_downward", "falling_outward"} <= {pattern for _, pattern in found}
    assert {len(puzzle.options) for puzzle in drawn} == {4, 5, 6, 7, 8}
    assert {puzzle.side for puzzle in drawn} == {2, 3} and {puzzle.level for puzzle in drawn} == {1, 2, 3, 4, 5}
    assert len({puzzle.matrix.size for puzzle in drawn[:40]}) > 10


def test_one_option_fits_and_the_reasoning_is_true(drawn):
    assert all(symbols(puzzle).fitting == [puzzle.key] for puzzle in drawn)
    for puzzle in drawn[:80]:
        sample = Sample.shuffled(puzzle, 0)
        assert check(write_thought(sample), symbols(puzzle), sample.order).score == 1


def test_the_rules_lead_from_the_labels_to_the_answer(drawn):
    operations = {"union": set.union, "intersection": set.intersection, "xor": set.symmetric_difference}
    checked = Counter()
    for rule in (rule for puzzle in drawn for rule in symbols(puzzle).rules):
        cells, side = table_of(rule), rule.side
        if rule.pattern in ("rows", "columns"):
            assert cells[-1] == cells[-2 if rule.pattern == "rows" else -1 - side]
        elif rule.pattern.endswith("diagonals"):
            assert set(cells[-side:]) == set(cells[:side])
        elif rule.attribute == "parts" and rule.pattern in operations:
            assert all(operations[rule.pattern](*map(set, cells[n : n + 2])) == set(cells[n + 2]) for n in (0, 3, 6))
            assert "abcde".startswith("".join(dict.fromkeys("".join(cells))))
        else:
            continue
        checked[rule.pattern] += 1
    assert len(checked) == 7


def test_what_differs_in_symbols_differs_in_pixels(drawn):
    for puzzle in drawn[:150]:
        options = [np.asarray(option.load(), int) for option in puzzle.options]
        for one, other in combinations(options, 2):
            assert (np.abs(one - other).max(axis=2) > 12).sum() >= 6, puzzle.id
        assert len(puzzle.cell_pictures) == puzzle.side**2 - 1 + len(options)
        assert len({picture.size for picture in puzzle.cell_pictures}) == 1


def test_options_give_nothing_away():
    settings = Generator(kinds=["looks"], cell_size=48)
    puzzles = [generate(settings, "train", index) for index in range(300)]
    hits = sum(most_typical(puzzle)[0] == puzzle.key for puzzle in puzzles)
    assert 0.18 < hits / len(puzzles) < 0.32


def test_a_puzzle_is_the_same_in_any_process_and_order(drawn):
    for puzzle in drawn[:10]:
        sent = pickle.loads(pickle.dumps(puzzle))
        assert [each.digest for each in sent.pictures[::-1]] == [each.digest for each in puzzle.pictures][::-1]


def test_splits_share_no_template(drawn):
    tested = {generate(SETTINGS, split, index).template for split in ("validation", "test") for index in range(60)}
    assert tested.isdisjoint(puzzle.template for puzzle in drawn)


def test_families_of_glyphs_can_be_held_out(monkeypatch):
    from vcog_train.symbolic.looks import glyphs

    used = []
    for name, family in glyphs.FAMILIES.items():
        monkeypatch.setitem(glyphs.FAMILIES, name, lambda *rngs, n=name, f=family: used.append(n) or f(*rngs))
    settings = Generator(kinds=["looks"], held_out_glyphs=["tiles", "stars"], test_count=1, cell_size=48)
    for split, expected in (("train", set(glyphs.FAMILIES) - {"tiles", "stars"}), ("ood", {"tiles", "stars"})):
        used.clear()
        for index in range(20):
            generate(settings, split, index).matrix.load()
        assert set(used) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": ["looks"], "glyphs": ["star"]}, "families of glyphs"),
        ({"kinds": ["looks"], "attributes": ["shade"]}, "allow more attributes"),
        ({"kinds": ["raven"], "attributes": ["shade"]}, "whole grammar"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        split_sizes(Generator(**settings))


@pytest.mark.parametrize("name", ["folder", "table.parquet"])
def test_written_puzzles_come_back_with_their_cells(tmp_path, vcog, name):
    settings = {"kinds": ["looks", "looks_2x2", "raven"], "options": "mixed", "cell_size": 64}
    vcog(
        "generate",
        "count=12",
        "kinds=looks,looks_2x2,raven",
        "options=mixed",
        "cell_size=64",
        f"output={tmp_path / name}",
    )
    read = library.load_puzzles(tmp_path / name, split="train")
    assert len(read) == 12
    for puzzle in read:
        made = generate(Generator(**settings), "train", int(puzzle.id.rpartition("/")[2]))
        assert (puzzle.key, puzzle.side, puzzle.reasoning) == (made.key, made.side, made.reasoning)
        assert [each.digest for each in puzzle.cell_pictures] == [each.digest for each in made.cell_pictures]
