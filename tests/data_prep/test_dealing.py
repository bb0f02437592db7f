"""A puzzle's split is the one that its source states, or else follows from its own content."""

import shutil
from collections import Counter
from itertools import count, islice

import pytest
from drawn import COPIES, write_own, write_plain

from vcog_train.config import Data, Generator
from vcog_train.data_prep.recognition import rules_of
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.splits import deal_mars
from vcog_train.symbolic.generator.generate import generate, may_draw


def dealt(source, **settings):
    splits = select(Data(source=str(source), **settings)).splits
    return {puzzle.id: name for name, puzzles in splits.items() for puzzle in puzzles}


def test_a_stated_split_is_kept(tmp_path):
    stated = {"Train": "train", "DEV": "validation", "valid": "validation", "test": "test"}
    for place, folder in enumerate(stated):
        write_own(tmp_path / folder, range(5 * place, 5 * place + 5))
    assert dealt(tmp_path) == {f"p{number}": [*stated.values()][number // 5] for number in range(20)}


def test_adding_removing_and_renaming_move_no_other_puzzle(tmp_path):
    before = dealt(write_own(tmp_path / "one", range(60)))
    after = dealt(write_own(tmp_path / "two", range(7, 70), name="renamed{}"))
    assert all(before[f"p{number}"] == after[f"renamed{number}"] for number in range(7, 60))
    sizes = Counter(before.values())
    assert 12 <= sizes["test"] <= 28 and 28 <= sizes["train"] <= 46
    assert dealt(tmp_path / "one", split_seed=1) != before


def test_near_copies_share_a_split_and_never_take_a_puzzle_out_of_training(tmp_path):
    alone = dealt(write_own(tmp_path, range(20)))
    for kind, change in enumerate(COPIES):
        write_own(tmp_path, range(kind, 20, len(COPIES)), change, name="copy{}")
    found = dealt(tmp_path)
    assert all(found[f"p{number}"] == found[f"copy{number}"] for number in range(20))
    assert all(found[name] == "train" for name in alone if alone[name] == "train") and "test" in found.values()


def test_a_loose_copy_of_a_stated_test_puzzle_is_not_trained_on(tmp_path):
    write_own(tmp_path / "test", range(8))
    write_own(tmp_path / "extra", range(8), COPIES[0], name="copy{}")
    assert set(dealt(tmp_path).values()) == {"test"}


def test_a_users_puzzles_with_equal_rules_share_a_split(tmp_path):
    settings = Generator(layouts=("single",), levels=(1,), attributes=("colour", "shape"))
    puzzles = [generate(settings, "train", index) for index in range(24)]
    for index, puzzle in enumerate(puzzles):
        write_plain(tmp_path / f"p{index}", puzzle)
    found = dealt(tmp_path)
    pairs = {(puzzle.template, found[f"p{index}"]) for index, puzzle in enumerate(puzzles)}
    assert len(pairs) == len(dict(pairs)) < len(puzzles) and len(set(found.values())) > 1


def test_generated_puzzles_follow_the_mars_template_whose_rules_they_have(vcog, tmp_path):
    vcog(
        "generate",
        "count=60",
        "validation_count=20",
        "test_count=20",
        "levels=1",
        "layouts=double",
        f"output={tmp_path / 'generated'}",
    )
    drawn = generate(Generator(), "train", 0)
    for template in deal_mars(0):
        item = template.removeprefix("mars-")
        for part, picture in zip(["M", "T1", "T2", "T3", "T4"], drawn.pictures, strict=True):
            picture.load().resize((48, 48)).save(tmp_path / f"tf1_{item}_{part}_ss1.png")
    splits = select(Data(source=str(tmp_path))).splits
    places = {(rules_of(p.template), p.benchmark, name) for name, puzzles in splits.items() for p in puzzles}
    shared = {rules for rules, n in Counter(rules for rules, *_ in places).items() if n > 1}
    assert shared and len({(rules, name) for rules, _, name in places if rules in shared}) == len(shared)


def test_the_generator_keeps_a_matrix_in_one_split_in_any_colours():
    glyphs = ("circle", "square", "star")
    settings = Generator(layouts=("single",), levels=(1,), glyphs=glyphs, hold_out_templates=False)

    def colourless(puzzle):
        cells = [cell[0] for cell in puzzle.scenes["cells"]]
        colours = [cell["colour"] for cell in cells]
        return tuple((colours.index(cell["colour"]), cell["shape"], cell["size"]) for cell in cells)

    train, test = ({colourless(generate(settings, split, n)) for n in range(400)} for split in ("train", "test"))
    assert train.isdisjoint(test)


@pytest.mark.parametrize("kind", ["cycles", "progressions"])
def test_what_a_curriculum_may_draw_is_known_from_a_templates_name(kind):
    settings = Generator(kinds=(kind,))
    for split in ("train", "validation", "test"):
        templates = islice((generate(settings, split, index).template for index in count()), 60)
        assert {may_draw(settings, template) for template in templates} == {split == "train"}
    assert not may_draw(Generator(layouts=("double",)), generate(Generator(layouts=("single",)), "train", 0).template)


def test_a_published_puzzle_under_a_users_name_is_dealt_as_its_template(real_data, tmp_path):
    shutil.copytree(real_data / "mars-ib/set3", tmp_path / "published")
    published = select(Data(source=str(tmp_path / "published")))
    for index, puzzle in enumerate(published.all()):
        write_plain(tmp_path / "own" / f"p{index}", puzzle, "jpg")
    assert [*dealt(tmp_path / "own").values()] == [*dealt(tmp_path / "published").values()]
