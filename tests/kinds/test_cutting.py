from dataclasses import replace

import numpy as np
import pytest
from pictured import joined, puzzle_of, shapes
from PIL import Image, ImageDraw, ImageOps

import vcog_train as vcog
from vcog_train.puzzles.cutting import cut
from vcog_train.puzzles.images import load_image

CELLS, OPTIONS = shapes(8), shapes(4, seed=1)


def spaced(gutter, margin, colour="white"):
    side = 3 * 64 + 2 * gutter
    matrix = Image.new("RGB", (side, side), colour)
    for place, cell in enumerate([*CELLS, Image.new("RGB", (64, 64), "white")]):
        matrix.paste(cell, (place % 3 * (64 + gutter), place // 3 * (64 + gutter)))
    return ImageOps.expand(matrix, margin, colour)


def lined(border):
    matrix = joined(CELLS)
    for edge in (64, 128):
        ImageDraw.Draw(matrix).rectangle((edge - 1, 0, edge, 191), "black")
        ImageDraw.Draw(matrix).rectangle((0, edge - 1, 191, edge), "black")
    return ImageOps.expand(matrix, border, "white")


EXACT = {
    "clean": joined(CELLS),
    "margin": spaced(0, 10),
    "gutters": spaced(6, 0),
    "gutters and margin": spaced(6, 6),
    "grey gutters": spaced(5, 5, "grey"),
    "thin black gutters": spaced(1, 0, "black"),
    "lines": lined(0),
    "lines and an uneven margin": lined((3, 30, 17, 8)),
}


@pytest.mark.parametrize("name", EXACT)
def test_cells_come_out_pixel_for_pixel(name):
    assert cut(EXACT[name], OPTIONS) == [*CELLS, *OPTIONS]


@pytest.mark.parametrize("width", [150, 333, 1100])
def test_a_rescaled_matrix_with_a_margin_gives_cells_of_the_options_size(width):
    found = cut(spaced(0, 10).resize((width, width)), OPTIONS)
    for cell, true in zip(found, [*CELLS, *OPTIONS], strict=True):
        assert np.abs(np.asarray(cell, float) - np.asarray(true)).mean() < 7


def test_options_lose_a_margin_that_they_share_with_the_matrix():
    assert cut(spaced(0, 9), [ImageOps.expand(option, 3, "white") for option in OPTIONS]) == [*CELLS, *OPTIONS]


def test_options_of_unequal_sizes_are_padded_and_keep_their_scale():
    small = Image.new("RGB", (20, 20), "red")
    assert cut(joined(CELLS), [OPTIONS[0], small])[-1] == ImageOps.expand(small, 22, "white")


@pytest.mark.parametrize(("count", "side"), [(3, 2), (8, 3)])
@pytest.mark.parametrize("mark", ["", "?"])
def test_the_grid_is_recognised(count, side, mark):
    matrix = joined(CELLS[:count])
    ImageDraw.Draw(matrix).text((matrix.width - 40, matrix.height - 48), mark, "black", font_size=28)
    assert vcog.Puzzle.of(ImageOps.expand(matrix, 8, "white"), OPTIONS, 0).side == side


def test_other_pictures_have_no_known_grid():
    four = Image.new("RGB", (256, 256), "white")
    for place, cell in enumerate(shapes(15)):
        four.paste(cell, (place % 4 * 64, place // 4 * 64))
    elsewhere = joined(CELLS).transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    for picture in (four, elsewhere, Image.effect_noise((192, 192), 90), CELLS[0], Image.new("RGB", (8, 900))):
        assert vcog.Puzzle.of(picture, OPTIONS, 0).side is None


@pytest.mark.parametrize(
    ("puzzle", "why"),
    [
        (puzzle_of("composite"), "it is a composite"),
        (vcog.Puzzle.of(CELLS[0], OPTIONS, 0, id="one"), "not recognised.*data.grid"),
        (replace(puzzle_of("2x2"), grid=3), "does not divide into 3x3"),
    ],
)
def test_what_cannot_be_cut_is_refused_by_name_before_any_reply(puzzle, why):
    asked = []
    with pytest.raises(vcog.UserError, match=f"puzzle {puzzle.id} .*{why}"):
        vcog.evaluate(asked.append, [puzzle_of("3x3"), puzzle], settings={"prompt.matrix": "cells"})
    assert not asked


def test_real_matrices_are_cut_exactly_and_their_cells_make_them_again(real_data):
    for folder in sorted((real_data / "vcog-bench/marsvqa").glob("*/question"))[::12]:
        matrix, *options = map(load_image, [*folder.glob("image/*"), *folder.parent.glob("choice/image/*")])
        cells = [matrix.crop((x, y, x + 128, y + 128)) for y in (0, 128, 256) for x in (0, 128, 256)][:8]
        assert cut(matrix, options)[:8] == cut(ImageOps.expand(matrix, 19, "white"), options)[:8] == cells
        assert vcog.Puzzle.of(cells, options, 0).content == vcog.Puzzle.of(matrix, options, 0).content
