import os
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

from vcog_train.config import Generator
from vcog_train.symbolic.explain import describe, explain
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.scenes import Rule, Symbols


def single(*options):
    rules = (
        Rule(0, "colour", ("orange", "green", "purple"), 1, 2),
        Rule(0, "shape", ("star", "four dots", "square"), 1, 0),
        Rule(0, "size", ("large",), 0, 0),
    )
    scenes = tuple((dict(zip(("size", "colour", "shape"), each, strict=True)),) for each in options)
    return Symbols("single", rules, scenes)


def test_wording():
    reasoning = explain(single(("large", "green", "star"), ("large", "orange", "square"), ("large", "orange", "star")))
    assert reasoning.opening.splitlines() == [
        "Find the missing cell.",
        "Colours: orange green purple; purple orange green; green purple. One of each, so orange.",
        "Shapes: star four-dots square; star four-dots square; star four-dots. Same down, so square.",
        "Need orange square.",
    ]
    assert reasoning.verdicts == ("green star; wrong colour.", "orange square; fits.", "orange star; wrong shape.")


def test_a_constant_size_is_stated_when_an_option_breaks_it():
    reasoning = explain(single(("small", "orange", "square"), ("large", "orange", "square")))
    assert "Sizes: large large large; large large large; large large. All same, so large." in reasoning.opening
    assert reasoning.verdicts == ("small orange square; wrong size.", "large orange square; fits.")


def test_descriptions_place_each_element():
    star, ring = {"colour": "red", "shape": "star"}, {"colour": "blue", "shape": "ring"}
    assert describe("single", ({**star, "size": "small"},)) == "Small red star."
    assert describe("double", (star, ring)) == "Red star above and blue ring below."
    assert describe("grid_single", ({**star, "row": "top", "column": "left"},)) == "Red star at the top left."
    flower = (star, {**ring, "ray": "lower left"})
    assert describe("flower_single", flower) == "Red star in the centre and blue ring on the lower left ray."


def test_hidden_slot_numbers_do_not_change_the_reasoning():
    for index in range(30):
        symbols = Symbols.from_json(generate(Generator(layouts=["grid_triple"]), "train", index).scenes)
        rules = tuple(replace(rule, slot=2 - rule.slot) for rule in symbols.rules)
        assert explain(Symbols(symbols.layout, rules, tuple(each[::-1] for each in symbols.options))) == explain(
            symbols
        )


@pytest.mark.skipif("VCOG_REAL_DATA" not in os.environ, reason="needs VCOG_REAL_DATA")
def test_token_limits():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(Path(os.environ["VCOG_REAL_DATA"], "qwen2-vl/7b"))

    def lengths(count, **settings):
        reasonings = [generate(Generator(options=8, **settings), "train", index).reasoning for index in range(count)]
        thinks = ["\n".join([each.opening, *(f"A: {verdict}" for verdict in each.verdicts)]) for each in reasonings]
        return [
            len(ids) for ids in tokenizer([f"<think>{each}</think><answer>A</answer>" for each in thinks]).input_ids
        ]

    assert median(lengths(1000, levels=[3])) <= 300
    assert max(lengths(400, layouts=["grid_triple", "flower_double"])) <= 700
