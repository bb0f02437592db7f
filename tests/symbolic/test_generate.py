import csv
import json
import os
import pickle
import subprocess
import sys
import textwrap
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import pytest

from vcog_train.config import Generator
from vcog_train.data_prep import generated
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.symbolic import templates
from vcog_train.symbolic.drawing import draw
from vcog_train.symbolic.generator.generate import generate, split_sizes
from vcog_train.symbolic.scenes import LAYOUTS, Rule, Symbols

GLYPHS = ("circle", "square", "triangle", "star", "cross", "heart")
EASY = {"layouts": ["single"], "attributes": ["colour", "shape"], "glyphs": GLYPHS, "palettes": ["basic"]}
# The smallest space there is: one feature with four values, so 96 matrices of 4 templates.
TINY = {"layouts": ["single"], "attributes": ["colour"], "glyphs": ["star"], "palettes": ["print"]}


def draw_many(count, split="train", **settings):
    generator = Generator(**settings)
    return [generate(generator, split, index) for index in range(count)]


def symbols(puzzle):
    return Symbols.from_json(puzzle.scenes)


def shapes(scenes):
    return {element["shape"] for scene in scenes for element in scene}


@pytest.mark.parametrize("distractors", ["balanced", "md", "pd"])
@pytest.mark.parametrize("options", [4, 8])
def test_one_option_fits_and_no_two_are_drawn_alike(distractors, options):
    puzzles = draw_many(150, distractors=distractors, options=options)
    for puzzle in puzzles:
        assert symbols(puzzle).fitting == [puzzle.key]
        assert len({option.digest for option in puzzle.options}) == len(set(puzzle.descriptions)) == options
        varying = [rule for rule in symbols(puzzle).rules if rule.varies]
        assert all(len(set(rule.values)) == 3 for rule in varying)
        assert puzzle.level == templates.level(puzzle.layout, len(varying))
    assert {puzzle.layout for puzzle in puzzles} == set(LAYOUTS)
    assert {puzzle.level for puzzle in puzzles} == {1, 2, 3, 4, 5}
    assert {puzzle.key for puzzle in puzzles} == set(range(options))


@pytest.mark.parametrize("distractors", ["balanced", "md", "pd"])
@pytest.mark.parametrize("settings", [TINY, {**EASY, "options": 8}, {"attributes": ["shape"], "options": 8}])
def test_restricted_attributes_hold_in_cells_and_options(settings, distractors):
    for puzzle in draw_many(60, distractors=distractors, **settings):
        found = symbols(puzzle)
        assert found.fitting == [puzzle.key]
        assert len(set(puzzle.descriptions)) == settings.get("options", 4)
        for rule in found.rules:
            values = {scene[rule.slot][rule.attribute] for scene in (*found.cells, *found.options)}
            assert len(values) == 1 or rule.attribute in settings["attributes"]


@pytest.mark.parametrize("hold_out_templates", [True, False])
@pytest.mark.parametrize("settings", [TINY, EASY, {"layouts": ["grid_double", "flower_double"], "levels": [2, 3]}])
def test_splits_share_no_matrix_even_across_seeds(settings, hold_out_templates):
    splits = [
        draw_many(300, split, seed=seed, hold_out_templates=hold_out_templates, **settings)
        for seed, split in enumerate(["train", "validation", "test"])
    ]
    for first, second in combinations(splits, 2):
        assert not {repr(symbols(each).cells) for each in first} & {repr(symbols(each).cells) for each in second}
        # Where only one colour varies, a template's matrices are recolourings of each other, and share its split.
        shares_templates = not hold_out_templates and settings is not TINY
        assert bool({each.template for each in first} & {each.template for each in second}) == shares_templates


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_table_of_option_sets_cannot_find_the_key(split):
    """In a space small enough to memorise, and with nothing for a rule of thumb to miss."""

    def accuracy(distractors):
        settings = {**EASY, "glyphs": GLYPHS[:3], "palettes": ["neon"], "hold_out_templates": False}
        puzzles = draw_many(2400, split, distractors=distractors, **settings)
        table = defaultdict(Counter)
        for puzzle in puzzles[:1200]:
            table[frozenset(puzzle.descriptions)][puzzle.descriptions[puzzle.key]] += 1
        guesses = [max(each.descriptions, key=table[frozenset(each.descriptions)].__getitem__) for each in puzzles]
        return sum(guesses[i] == puzzles[i].descriptions[puzzles[i].key] for i in range(1200, 2400)) / 1200

    assert abs(accuracy("balanced") - 0.25) < 0.04
    assert accuracy("md") > 0.35


@pytest.mark.parametrize("held_out", [("heart",), ("heart", "star", "cross")])
def test_held_out_layouts_and_glyphs_appear_only_out_of_domain(held_out):
    settings = {**EASY, "held_out_layouts": ["double"], "held_out_glyphs": held_out, "test_count": 7}
    assert split_sizes(Generator(**settings)) == {"train": 1000, "test": 7, "ood": 7}
    for puzzle in draw_many(60, **settings) + draw_many(60, "test", **settings):
        assert puzzle.layout == "single"
        assert shapes(symbols(puzzle).cells + symbols(puzzle).options).isdisjoint(held_out)
    ood = draw_many(60, "ood", **settings)
    assert {puzzle.layout for puzzle in ood} == {"single", "double"}
    assert all(puzzle.layout == "double" or shapes(symbols(puzzle).cells) <= set(held_out) for puzzle in ood)


def test_a_puzzle_depends_on_seed_split_and_index_alone():
    script = (
        "from vcog_train.config import Generator; from vcog_train.symbolic.generator.generate import generate;"
        "print([generate(Generator(count=5, test_count=9), 'test', index).scenes for index in range(30)])"
    )
    env = {**os.environ, "PYTHONHASHSEED": "123"}
    elsewhere = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert elsewhere.stdout.strip() == str([puzzle.scenes for puzzle in draw_many(30, "test")])
    assert len({repr(puzzle.scenes) for seed in (0, 1) for puzzle in draw_many(30, seed=seed)}) == 60


def test_pictures_are_lazy_and_picklable(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(draw, "draw_matrix", lambda *_: pytest.fail("drawn too early"))
        patch.setattr(draw, "draw_cell", lambda *_: pytest.fail("drawn too early"))
        draw_many(1)
    copy = pickle.loads(pickle.dumps(draw_many(1, cell_size=64)[0]))
    assert [picture.load().size for picture in copy.pictures] == [(192, 192)] + [(64, 64)] * 4


def test_equal_structures_get_equal_names():
    def name(layout, slot, *steps):
        return templates.template_name(layout, [Rule(slot, "colour", ("red", "green", "blue"), *steps)])

    assert name("grid_double", 0, 1, 2) == name("grid_double", 1, 2, 1) == "grid_double/first-colour=diagonals"
    assert len({name("double", 0, 1, 2), name("double", 1, 1, 2), name("double", 0, 1, 1)}) == 3


@pytest.mark.skipif("VCOG_REAL_DATA" not in os.environ, reason="needs VCOG_REAL_DATA")
def test_levels_agree_with_mars():
    rows = list(csv.DictReader(Path(os.environ["VCOG_REAL_DATA"], "tables/templates.csv").read_text().splitlines()))
    wrong = []
    for row in rows:
        features = textwrap.wrap(row["code"], 4)  # digits: varies, start, column step, row step
        varying = sum(digits[0] == "1" and digits[2:] != "00" for digits in features)
        if templates.level(row["layout"], varying) != int(row["level"]):
            wrong.append(row["item"])
    # Item 1 counts a shape that is marked as varying but has no steps.
    assert (len(rows), wrong) == (80, ["1"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layouts": ["singel"]}, "layout 'singel'.*grid_triple"),
        ({"held_out_glyphs": ["dragon"]}, "glyph 'dragon'.*circle"),
        ({"palettes": ["mud"]}, "palette 'mud'.*basic"),
        ({"levels": [6]}, "level 6.*1, 2, 3, 4, 5"),
        ({"attributes": ["color"]}, "attribute 'color'.*colour"),
        ({"layouts": []}, "layouts is empty"),
        ({"layouts": ["double", "single"], "levels": [4]}, r"single has only levels \[1, 2\]"),
        ({"layouts": ["double"], "attributes": ["size"]}, "nothing can vary in layout double"),
        ({"layouts": ["single"], "attributes": ["size"]}, "fewer than 4 different options"),
        ({"layouts": ["single"], "held_out_layouts": ["single"]}, "no layout to train on"),
        ({**EASY, "held_out_layouts": ["grid_double"]}, "grid_double needs one of these glyphs"),
        ({**EASY, "held_out_glyphs": GLYPHS}, "single needs one of these glyphs"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        split_sizes(Generator(**settings))


@pytest.mark.parametrize("count", [3, 410])  # in this process, and in a pool
def test_the_folder_holds_the_puzzles(tmp_path, monkeypatch, count):
    monkeypatch.setattr("vcog_train.parallel.available_cores", lambda: 2)
    settings = Generator(count=count, test_count=2, held_out_layouts=["double"], cell_size=32)
    counts = generated.write_generated(settings, tmp_path)
    manifest = json.loads((tmp_path / "generated.json").read_text())
    assert counts == manifest["counts"] == {"train": count, "test": 2, "ood": 2}
    assert Generator(**manifest["settings"]) == settings
    for split, size in counts.items():
        assert len(list((tmp_path / split).glob("*/puzzle.json"))) == size
        puzzle, folder = generate(settings, split, size - 1), tmp_path / split / str(size - 1)
        record = json.loads((folder / "puzzle.json").read_text())
        assert (record["id"], Symbols.from_json(record["scenes"])) == (puzzle.id, symbols(puzzle))
        files = ["question/image/question.png", *(f"choice/image/{index}.png" for index in range(4))]
        assert [Picture.from_file(folder / name).digest for name in files] == [each.digest for each in puzzle.pictures]
        assert [path.name for path in (folder / "answer/image").iterdir()] == [f"{puzzle.key}.png"]
        assert json.loads((folder / "choice/text/annotation.json").read_text())["2.png"] == puzzle.descriptions[2]


def test_a_repeated_layout_is_drawn_more_often():
    settings = Generator(layouts=("single", "double", "double", "double"), levels=(1,))
    assert 260 < sum(generate(settings, "train", index).layout == "double" for index in range(400)) < 340
