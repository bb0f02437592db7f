import math
import re
from itertools import combinations, product

import numpy as np
import pytest

from vcog_train.symbolic.drawing.draw import draw_cell, draw_matrix
from vcog_train.symbolic.drawing.geometry import CELL, Place, in_pixels, outline, place
from vcog_train.symbolic.drawing.glyphs import GLYPHS, Mark, kit, pools
from vcog_train.symbolic.drawing.outlines import rasterise
from vcog_train.symbolic.drawing.palettes import NAMES, PALETTES, name_colours
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS

BASIC = PALETTES["basic"]
SHARING = {"flower_double": [(0, 2), (1, 3)], "grid_double": [(0, 1)], "grid_triple": [(0, 1), (0, 2), (1, 2)]}


def places(layout: str, slot: int) -> list[Place]:
    names = [name for name in LAYOUTS[layout][slot].attributes if name in FIXED_VALUES]
    values = product(*(FIXED_VALUES[name] for name in names))
    return [place(layout, slot, dict(zip(names, each, strict=True))) for each in values]


def coverage(mark: Mark, where: Place) -> np.ndarray:
    """On a canvas that has a cell's width to spare on every side."""
    drawn, left, top = rasterise(in_pixels(outline(mark, where), CELL))
    canvas = np.zeros((3 * CELL, 3 * CELL), np.float32)
    canvas[CELL + top :, CELL + left :][: drawn.shape[0], : drawn.shape[1]] = drawn / 255
    return canvas


def test_glyph_names_cannot_be_taken_for_other_words() -> None:
    reserved = {*NAMES, *(word for values in FIXED_VALUES.values() for value in values for word in value.split())}
    assert len(GLYPHS) >= 45
    for name in GLYPHS:
        assert re.fullmatch(r"[a-z]+( [a-z]+)?", name)
        assert not reserved.intersection(name.split())
    assert {name for layout in LAYOUTS for pool in pools(kit(layout)) for name in pool} == set(GLYPHS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_glyphs_differ_at_their_smallest_and_stay_in_the_cell(layout: str) -> None:
    for slot, pool in enumerate(kit(layout)):
        assert len(set(pools(kit(layout))[slot])) == len(pool) >= 6
        smallest, *_, last = places(layout, slot) * 2
        drawn = {mark.glyph: coverage(mark, smallest)[CELL:-CELL, CELL:-CELL] for mark in pool}
        for (one, first), (other, second) in combinations(drawn.items(), 2):
            assert np.abs(first - second).sum() > 0.12 * np.maximum(first, second).sum(), (one, other)
        for mark, where in product(pool, (smallest, last)):
            canvas = coverage(mark, where)
            assert canvas[CELL:-CELL, CELL:-CELL].sum() == pytest.approx(canvas.sum()), mark.glyph


@pytest.mark.parametrize("layout", SHARING)
def test_elements_in_one_place_do_not_hide_each_other(layout: str) -> None:
    for upper, lower in SHARING[layout]:
        assert not set(pools(kit(layout))[upper]) & set(pools(kit(layout))[lower])
        where = places(layout, upper)[0]
        above, below = ({mark.glyph: coverage(mark, where) for mark in kit(layout)[slot]} for slot in (upper, lower))
        for one, other in product(above, below):
            assert (above[one] * below[other]).sum() < 0.2 * below[other].sum(), (one, other)


@pytest.mark.parametrize("size", [64, 128, 200])
def test_a_cell_shows_its_element_where_it_says_with_smooth_edges(size: int) -> None:
    scene = ({"colour": "red", "shape": "circle", "row": "bottom", "column": "left"},)
    pixels = np.asarray(draw_cell("grid_single", scene, BASIC, size)).astype(int)
    assert pixels.shape == (size, size, 3)
    rows, columns = np.nonzero((pixels == BASIC["red"]).all(axis=2))
    assert (columns.mean() / size, rows.mean() / size) == pytest.approx((1 / 6, 5 / 6), abs=0.025)
    assert len(np.unique(pixels[pixels[..., 0] > pixels[..., 1]], axis=0)) > 5


def test_a_matrix_is_its_cells_with_the_last_blank() -> None:
    cells = [({"colour": "blue", "shape": shape, "size": "large"},) for shape in pools(kit("single"))[0][:8]]
    matrix = draw_matrix("single", cells, BASIC)
    for index, scene in enumerate(cells):
        left, top = index % 3 * CELL, index // 3 * CELL
        assert matrix.crop((left, top, left + CELL, top + CELL)) == draw_cell("single", scene, BASIC)
    assert np.asarray(matrix)[2 * CELL :, 2 * CELL :].min() == 255
    lined = np.asarray(draw_matrix("single", cells, BASIC, grid_lines=True))
    assert lined[CELL].max() == lined[:, 2 * CELL].max() == 0


def test_a_shape_outside_the_pool_is_refused() -> None:
    element = {"colour": "red", "shape": "ring", "row": "top", "column": "left"}
    with pytest.raises(ValueError, match="slot 1 of grid_double cannot take the shape 'ring'"):
        draw_cell("grid_double", (element, element), BASIC)


@pytest.mark.parametrize("palette", PALETTES)
def test_a_palette_is_distinguishable_and_named_as_it_is_read(palette: str) -> None:
    colours = list(PALETTES[palette].values())
    assert len(colours) >= 3
    assert min(math.dist(*pair) for pair in combinations([*colours, (255, 255, 255)], 2)) > 90
    assert name_colours(colours) == tuple(PALETTES[palette])


def test_near_colours_get_distinct_names() -> None:
    assert name_colours([(60, 190, 235), (25, 90, 230), (20, 20, 20)]) == ("cyan", "blue", "black")
    assert len(set(name_colours([(200, 0, 0)] * len(NAMES)))) == len(NAMES)
    with pytest.raises(ValueError, match="distinct names"):
        name_colours([(200, 0, 0)] * (len(NAMES) + 1))
