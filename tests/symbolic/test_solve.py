import io
import os
from collections.abc import Callable
from itertools import permutations, product
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from vcog_train.config import Generator
from vcog_train.data_prep.sources import read_source
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.drawing.draw import draw_cell, draw_matrix
from vcog_train.symbolic.drawing.glyphs import Kit, mars_kits
from vcog_train.symbolic.drawing.palettes import PALETTES
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.perception.infer import infer_rules
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, SPARE_VALUES, Rule, Symbols
from vcog_train.symbolic.solve import Solution, solve

Images = list[Image.Image]

REAL = os.environ.get("VCOG_REAL_DATA", "")
needs_real_data = pytest.mark.skipif(not REAL, reason="VCOG_REAL_DATA is not set")
SUN = PALETTES["friendly_sun"]


def pictures(puzzle: Puzzle) -> Images:
    return [picture.load() for picture in puzzle.pictures]


def solved(images: Images) -> Solution:
    return solve(images[0], images[1:])


def generated(layout: str, index: int = 0, **settings: object) -> Puzzle:
    return generate(Generator.model_validate({"seed": 7, "layouts": [layout], **settings}), "train", index)


def assert_read(solution: Solution, truth: Symbols) -> None:
    assert solution.symbols, solution.reason
    assert solution.symbols.layout == truth.layout
    assert solution.symbols.cells == truth.cells
    assert solution.symbols.options == truth.options
    assert ([solution.choice], solution.reason) == (truth.fitting, "")


def drawn(symbols: Symbols, marks: Kit | None = None, colours: dict = SUN) -> Images:
    options = [draw_cell(symbols.layout, option, colours, marks=marks) for option in symbols.options]
    return [draw_matrix(symbols.layout, symbols.cells, colours, marks=marks), *options]


def in_kit(layout: str, marks: Kit, rng: Random) -> Symbols:
    """Random rules, with the key and one distractor for each spare glyph, size or ray."""
    rules, spares = [], []
    for slot, pool in enumerate(marks):
        domains = {**FIXED_VALUES, "colour": list(SUN), "shape": [mark.glyph for mark in pool if not mark.spare]}
        for attribute in LAYOUTS[layout][slot].attributes:
            rules.append(Rule(slot, attribute, tuple(rng.sample(domains[attribute], 3)), *rng.choices(range(3), k=2)))
            spares += [(slot, attribute, SPARE_VALUES[attribute])] if attribute in SPARE_VALUES and slot < 2 else []
        spares += [(slot, "shape", mark.glyph) for mark in pool if mark.spare]
    key = Symbols(layout, tuple(rules), ()).missing
    others = [(*key[:slot], {**key[slot], attribute: value}, *key[slot + 1 :]) for slot, attribute, value in spares]
    return Symbols(layout, tuple(rules), (*others, key))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_generated_puzzles_are_read_exactly(layout: str) -> None:
    for index in range(12):
        puzzle = generated(layout, index, options=8 if index % 2 else 4)
        assert_read(solved(pictures(puzzle)), Symbols.from_json(puzzle.scenes))


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if mars_kits(layout)])
def test_overlapping_mars_shape_sets_are_read_in_black_and_yellow(layout: str) -> None:
    rng = Random(layout)
    for marks in mars_kits(layout) * 4:
        symbols = in_kit(layout, marks, rng)
        assert_read(solved(drawn(symbols, marks)), symbols)


def compressed(kind: str) -> Callable[[Image.Image], Image.Image]:
    def compress(image: Image.Image) -> Image.Image:
        buffer = io.BytesIO()
        image.save(buffer, kind, quality=70, **({"speed": 10, "max_threads": 1} if kind == "AVIF" else {}))
        return Image.open(buffer)

    return compress


ALTERATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg": compressed("JPEG"),
    "avif": compressed("AVIF"),
    "smaller": lambda image: ImageOps.scale(image, 0.7),
    "larger": lambda image: ImageOps.scale(image, 2.3),
    "one size": lambda image: image.resize((300, 300)),
    "padded": lambda image: ImageOps.expand(image, (3, 1, 0, 2), "white"),
    "framed": lambda image: ImageOps.expand(image, 3, "black"),
    "cream": lambda image: Image.fromarray((np.asarray(image) * (0.98, 0.96, 0.9)).astype(np.uint8)),
    "transparent": lambda image: Image.fromarray(
        np.where((np.asarray(image) == 255).all(axis=2, keepdims=True), 0, image.convert("RGBA")).astype(np.uint8)
    ),
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_altered_pictures_are_read_alike(alteration: str) -> None:
    for layout in ("single", "triple", "flower_double", "grid_triple"):
        puzzle = generated(layout, palettes=["friendly_sky"])
        images = [ALTERATIONS[alteration](image) for image in pictures(puzzle)]
        assert_read(solved(images), Symbols.from_json(puzzle.scenes))


def test_the_order_of_options_changes_nothing() -> None:
    puzzle = generated("grid_double")
    matrix, *options = map(compressed("JPEG"), pictures(puzzle))
    first = solve(matrix, options)
    for order in permutations(range(4)):
        solution = solve(matrix, [options[index] for index in order])
        assert order[solution.choice] == puzzle.key
        assert solution.symbols.options == tuple(first.symbols.options[index] for index in order)


def test_it_abstains_unless_exactly_one_option_fits() -> None:
    puzzle = generated("double")
    matrix, *options = pictures(puzzle)
    key = options.pop(puzzle.key)
    for shown, count in ((options, 0), ([key, *options, key], 2)):
        solution = solve(matrix, shown)
        assert (solution.choice, solution.reason) == (None, f"{count} options fit the rules, not one")
        assert len(solution.symbols.fitting) == count
    assert solve(matrix, []) == Solution(None, None, "there are no options")


def test_it_abstains_when_a_cell_breaks_the_rules() -> None:
    symbols = in_kit("grid_single", marks := mars_kits("grid_single")[0], Random(0))
    cells = list(symbols.cells)
    cells[4] = ({**cells[4][0], "colour": next(name for name in SUN if name != cells[4][0]["colour"])},)
    solution = solve(draw_matrix("grid_single", cells, SUN, marks=marks), drawn(symbols, marks)[1:])
    assert solution == Solution(None, None, "the only element's colour follows no known rule")


@pytest.mark.parametrize("picture", [0, 1])
def test_it_abstains_on_ink_that_it_cannot_explain(picture: int) -> None:
    images = pictures(generated("double"))
    assert solved(images).choice is not None
    # This also shows that the memo of matrices goes by their pixels: the image object stays the same.
    ImageDraw.Draw(images[picture]).ellipse((10, 10, 18, 18), "red")
    solution = solved(images)
    assert solution.choice is None and "explain" in solution.reason


def noise(share: float) -> Image.Image:
    rng = np.random.default_rng(0)
    pixels = np.where(rng.random((384, 384, 1)) < share, rng.integers(0, 256, (384, 384, 3)), 255)
    return Image.fromarray(pixels.astype(np.uint8))


STRANGE = {
    "blank": Image.new("RGB", (384, 384), "white"),
    "black": Image.new("L", (384, 384)),
    "clear": Image.new("RGBA", (384, 384)),
    "empty": Image.new("RGB", (0, 0)),
    "tiny": noise(0.2).resize((9, 9)),
    "strip": noise(0.2).resize((900, 200)),
    "photo": noise(1),
    "specks": noise(0.02).convert("P"),
    "frame": ImageOps.expand(Image.new("1", (380, 380), 1), 2, 0),
    "gradient": Image.linear_gradient("L").convert("F"),
}


@pytest.mark.parametrize("name", STRANGE)
def test_it_abstains_on_strange_pictures(name: str) -> None:
    matrix, *options = pictures(generated("flower_single"))
    for solution in (solve(STRANGE[name], options), solve(matrix, [*options, STRANGE[name]])):
        assert (solution.choice, solution.symbols) == (None, None)
        assert solution.reason


def test_every_rule_is_inferred() -> None:
    for steps in product(range(3), repeat=2):
        rules = tuple(Rule(0, name, ("a", "b", "c"), *steps) for name in LAYOUTS["single"][0].attributes)
        truth = Symbols("single", rules, ())
        assert Symbols("single", infer_rules("single", truth.cells), ()).missing == truth.missing


@needs_real_data
@pytest.mark.parametrize("folder", ["vcog-bench/marsvqa", "mars-ib/set1", "mars-ib/set3"])
def test_real_puzzles_are_solved(folder: str) -> None:
    puzzles = read_source(str(Path(REAL, folder))).puzzles
    assert puzzles
    for puzzle in puzzles:
        solution = solved(pictures(puzzle))
        assert solution.choice == puzzle.key, (puzzle.id, solution.reason)
        assert solution.symbols.layout == puzzle.layout


@needs_real_data
def test_real_names_are_true_to_the_picture() -> None:
    puzzles = {puzzle.template: puzzle for puzzle in read_source(str(Path(REAL, "mars-ib/set3"))).puzzles}
    assert solved(pictures(puzzles["mars-1"])).symbols.cells[:3] == tuple(
        ({"colour": colour, "shape": "triangle", "size": size},)
        for colour, size in (("black", "large"), ("orange", "medium"), ("blue", "small"))
    )
    assert solved(pictures(puzzles["mars-7"])).symbols.cells[1] == (
        {"colour": "blue", "shape": "four dots"},
        {"colour": "blue", "shape": "colon", "ray": "lower right"},
    )


@needs_real_data
def test_it_abstains_on_raven() -> None:
    puzzles = read_source(str(Path(REAL, "vcog-bench/raven"))).puzzles
    assert {solved(pictures(puzzle)).choice for puzzle in puzzles} == {None}
