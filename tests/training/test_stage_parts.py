"""Cells, rearranged puzzles, the forms of a trace, and Muon on stacks."""

from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest
import torch

from vcog_train.chat import Sample, write_thought
from vcog_train.config import Generator, load_recipe
from vcog_train.data_prep.augment import augmented
from vcog_train.data_prep.cells import Cells
from vcog_train.data_prep.prepare import prepare_cached
from vcog_train.data_prep.rearranged import Rearranger
from vcog_train.data_prep.seen import Seen
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.runs.inheriting import inherit
from vcog_train.symbolic.arrangements import ARRANGEMENTS, rearranged_rules
from vcog_train.symbolic.check import check
from vcog_train.symbolic.explain import Form, explain
from vcog_train.symbolic.generator.cells import generate_cells
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.naming import name_cell, name_rows
from vcog_train.symbolic.scenes import Cell, Symbols
from vcog_train.symbolic.solve import solve
from vcog_train.symbolic.templates import template_name
from vcog_train.training.muon import BatchedMuon
from vcog_train.training.perception.trainer import marked
from vcog_train.training.stream import tokenise_naming
from vcog_train.workflows.training_data import select_for_training, training_data

MARS_LIKE = Generator(shape_sets="mars", grid_lines=False)
EVERY_KIND = Generator(kinds=("cycles", "cycles", "counts", "progressions", "arithmetic", "sets"), jitter=0.5)


def puzzles(count, split="train", settings=MARS_LIKE):
    return [generate(settings, split, index) for index in range(count)]


def test_generated_cells_have_independent_values_and_nothing_held_out():
    own = {"layouts": ("double", "double", "single", "triple"), "held_out_layouts": ("triple",), "levels": (1,)}
    settings = Generator(**own, glyphs=("circle", "star", "heart", "cross"), held_out_glyphs=("cross",), cell_size=32)
    scenes = [generate_cells(Random(number), settings, None, 1)[1][0].scene for number in range(900)]
    doubles = [scene for scene in scenes if len(scene) == 2]
    assert {len(scene) for scene in scenes} == {1, 2} and 540 < len(doubles) < 660
    pairs = Counter((upper["shape"], lower["shape"]) for upper, lower in doubles)
    assert set(pairs) == set(product(("circle", "star", "heart"), repeat=2)) and min(pairs.values()) > 40


def test_each_value_is_found_in_its_words():
    for number in range(40):
        layout, cells = generate_cells(Random(number), EVERY_KIND, None, 8)
        for naming, named in ((name_cell(cells[0]), cells[:1]), (name_rows(layout, cells), cells)):
            said = sorted((attribute, naming.text[place.start : place.stop]) for attribute, place in naming.values)
            values = (each for cell in named for element in cell.scene for each in element.items())
            expected = Counter((name, value.replace(" ", "-")) for name, value in values if name != "number")
            assert Counter(said) <= expected
            assert all(name == "size" and count % 8 == 0 for (name, _), count in (expected - Counter(said)).items())


def test_eight_cells_are_read_out_as_the_reasoning_reads_a_matrix():
    [puzzle] = puzzles(1, settings=Generator(layouts=("grid_double",)))
    symbols = Symbols.from_json(puzzle.scenes)
    lines = name_rows(symbols.layout, [*map(Cell, puzzle.cell_pictures, symbols.cells)]).text.splitlines()
    assert len(lines) == 8 and all(line in explain(symbols, form=Form(by_slot=True)).opening for line in lines)


def test_updates_hold_the_cells_that_the_stage_accounts_for():
    settings = {"count": 83, "source_share": 0.5, "rows_share": 0.5, "augment": 0}
    train = puzzles(30)
    cells = Cells.of(load_recipe("vcog", {"perception": settings}), train, [], 0)
    samples = [each for start in range(0, 83, 16) for each in cells.samples(range(start, min(start + 16, 83)))]
    assert {len(each.pictures) for each in samples} == {1, 8}
    pictures = [picture for each in samples for picture in each.pictures]
    cut = [picture for picture in pictures if picture.name != "a generated cell"]
    assert (len(pictures), len(cut)) == (83, cells.source_count)
    assert {*map(id, cut)} <= {id(picture) for puzzle in cells.puzzles for picture in puzzle.cell_pictures}


@pytest.mark.parametrize("family", ["qwen2_vl", "smolvlm"])
def test_a_wrong_token_counts_against_its_own_attribute(family, tiny_model):
    base = PretrainedVLM.open(str(tiny_model(family)), None)
    tokenizer = Tokenizer(base.processor, base.family)
    cell = Cell(puzzles(1)[0].options[0], ({"colour": "red", "shape": "star", "row": "top", "column": "left"},))
    target = tokenise_naming(name_cell(cell), tokenizer).target
    last_of_shape = next(place for place in range(len(target)) if "star" in tokenizer.decode(target[: place + 1]))
    marks = dict(marked(name_cell(cell), target, [place != last_of_shape for place in range(len(target))], tokenizer))
    assert marks == {"colour": True, "shape": False, "row": True, "column": True, "cell": False}


def test_cells_of_the_source_come_from_training_puzzles_alone():
    train, validation = puzzles(6), puzzles(3, "validation")
    recipe = load_recipe("vcog", {"perception": {"count": 5, "source_share": 1, "augment": 0}})
    cells = Cells.of(recipe, train, validation, 0)

    def truths(some):
        symbols = ((puzzle, Symbols.from_json(puzzle.scenes)) for puzzle in some)
        return [
            (picture.digest, name_cell(Cell(picture, scene)).text)
            for puzzle, each in symbols
            for picture, scene in zip(puzzle.cell_pictures, (*each.cells, *each.options), strict=True)
        ]

    assert 0 < len(cells.puzzles) < 6 and all(puzzle.split == "train" for puzzle in cells.puzzles)
    assert all((each.pictures[0].digest, each.text) in truths(cells.puzzles) for each in cells.samples(range(5)))
    [(origin, held_out)] = cells.validation().items()
    assert origin == "source" and all((each.pictures[0].digest, each.text) in truths(validation) for each in held_out)


def test_augmenting_changes_pixels_but_little():
    image = puzzles(1)[0].options[0].load()
    for number in range(20):
        difference = np.abs(np.asarray(augmented(image, Random(number)), float) - np.asarray(image, float))
        assert 0 < difference.mean() < 20


def test_rearranged_rules_give_the_moved_cells():
    assert len(set(ARRANGEMENTS)) == 71
    for puzzle, arrangement in product(puzzles(6), ARRANGEMENTS):
        before = Symbols.from_json(puzzle.scenes)
        after = replace(before, rules=rearranged_rules(before, arrangement))
        assert [*after.cells, after.missing] == [(*before.cells, before.missing)[place] for place in arrangement]


def test_the_solver_agrees_with_a_rearranged_puzzle():
    originals = puzzles(6)
    rearranger = Rearranger.of(originals, [], frozenset(), 1, "", False)
    for number, original in enumerate(originals):
        puzzle = rearranger.puzzle(original, number)
        solution = solve(puzzle.matrix.load(), [option.load() for option in puzzle.options])
        assert solution.choice == puzzle.key and len({option.digest for option in puzzle.options}) == 4
        assert template_name(solution.symbols.layout, solution.symbols.rules) == puzzle.template
        assert {each.digest for each in puzzle.cell_pictures} <= {each.digest for each in original.cell_pictures}
        sample = Sample.shuffled(puzzle, 0)
        assert check(write_thought(sample), Symbols.from_json(puzzle.scenes), sample.order).score == 1


@pytest.mark.parametrize("by_template", [True, False])
def test_rearranging_reaches_nothing_held_out_and_counts_as_seen(by_template):
    small = {"count": 12, "test_count": 30, "levels": [1], "layouts": ["single"], "cell_size": 32}
    small |= {"glyphs": ["circle", "star", "heart"], "palettes": ["neon"], "hold_out_templates": by_template}
    small |= {"attributes": ["colour", "shape"], "grid_lines": False}
    settings = {"data": {"source": "generated", "generator": small}, "train.rearranged_share": 1}
    settled = inherit(load_recipe("vcog", settings))
    selection = select_for_training(settled)
    prepared = prepare_cached(selection)
    data, tests = training_data(settled.recipe, settled.parent, selection, prepared), prepared.puzzles("test")
    made = [data.variant(puzzle, number) for number, puzzle in enumerate([*data.train] * 30)]
    assert len({puzzle.matrix.digest for puzzle in made}) > 2 * len(data.train)
    assert not {puzzle.matrix.digest for puzzle in made} & {puzzle.matrix.digest for puzzle in tests}
    assert {puzzle.template for puzzle in made} <= set(data.seen(data.train).templates)
    if by_template:
        assert not any(Seen(frozenset(data.seen(data.train).templates)).among(tests))


@pytest.mark.parametrize("form", [Form(by_slot=True), Form(False, True, True), Form(True, True, True)])
def test_the_checker_reads_every_form(form):
    for index, puzzle in enumerate(puzzles(30, settings=EVERY_KIND)):
        symbols = Symbols.from_json(puzzle.scenes)
        sample = Sample.shuffled(replace(puzzle, reasoning=explain(symbols, index % 2 == 0, form)), 0)
        assert check(write_thought(sample), symbols, sample.order).score == 1


def test_short_forms_are_shorter_and_still_checked():
    [puzzle] = puzzles(1, settings=Generator(layouts=("grid_triple",), levels=(4,)))
    symbols = Symbols.from_json(puzzle.scenes)
    usual, short = (
        write_thought(Sample(replace(puzzle, reasoning=explain(symbols, form=form)), (0, 1, 2, 3)))
        for form in (Form(), Form(True, True, True))
    )
    assert len(short) < 0.6 * len(usual)
    assert f"Need {name_cell(Cell(puzzle.matrix, symbols.missing)).text}" in short
    assert check(short.replace(": all ", ": all not", 1), symbols, range(4)).score < 1
    key = next(line for line in short.splitlines() if line.endswith("fits."))
    assert check(short.replace(key, key.partition(",")[0] + "; fits."), symbols, range(4)).score < 1


def test_batched_muon_takes_the_steps_of_pytorchs():
    results = []
    for kind in (torch.optim.Muon, BatchedMuon):
        torch.manual_seed(0)
        parameters = [torch.nn.Parameter(torch.randn(shape) / 100) for shape in [(4, 24), (24, 4)] * 3]
        optimizer = kind(parameters, lr=0.1, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = torch.randn_like(parameter)
            optimizer.step()
        results.append((torch.cat([each.detach().flatten() for each in parameters]), optimizer.state_dict()["state"]))
    (expected, expected_state), (found, state) = results
    assert (found - expected).norm() < 0.03 * expected.norm()
    torch.testing.assert_close(state, expected_state, atol=0, rtol=0)


def test_rehearsals_read_a_few_recurring_cells_as_the_reasoning_would():
    settings = {"perception": {"rehearsals": 1, "rehearsed_cells": 40, "layouts": "double"}, "train.first_cell": True}
    cells = Cells.of(load_recipe("vcog", settings), [], [], 0)
    rehearsals = [cells.rehearsal(number) for number in range(30)]
    assert len({each.text for each in rehearsals}) == 30
    assert len({picture.digest for each in rehearsals for picture in each.pictures}) <= 40
    names = {cell.picture.digest: name_cell(cell).text for _, block in cells._rehearsed for cell in block}
    for each in rehearsals:
        said, lines = [names[picture.digest] for picture in each.pictures], each.text.splitlines()
        assert lines[0] == f"Cell 1: {said[0]}"
        assert lines[1].replace(";", "").rstrip(".").split()[2:] == [words.split()[0] for words in said[:8]]
        assert lines[-4:] == [f"{letter}: {words}" for letter, words in zip("ABCD", said[8:], strict=True)]


def test_the_first_cell_is_a_claim_like_any_other():
    [puzzle] = puzzles(1, settings=Generator(layouts=("grid_double",)))
    symbols, sample = Symbols.from_json(puzzle.scenes), Sample.shuffled(puzzle, 0)
    reasoning = explain(symbols, form=Form(by_slot=True, first_cell=True))
    thought = write_thought(replace(sample, puzzle=replace(puzzle, reasoning=reasoning)))
    line = f"Cell 1: {name_cell(Cell(puzzle.cell_pictures[0], symbols.cells[0])).text}"
    assert thought.splitlines()[1] == line and check(thought, symbols, sample.order).score == 1
    half = check(thought.replace(line, f"{line.partition(',')[0]}."), symbols, sample.order)
    assert [(claim.kind, claim.topic) for claim in half.claims if not claim.holds] == [("perception", "first cell")]
