"""Shape sets, spare values, jitter and mixed options."""

from dataclasses import replace

import numpy as np
import pytest

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.symbolic.drawing import glyphs
from vcog_train.symbolic.drawing.draw import draw_cell
from vcog_train.symbolic.generator.generate import generate, split_sizes
from vcog_train.symbolic.scenes import Symbols


def draw_many(count, split="train", **settings):
    generator = Generator(**settings)
    return [generate(generator, split, index) for index in range(count)]


def marks(puzzle):
    return puzzle.options[0].load.args[-1]


def shapes(scenes):
    return {element["shape"] for scene in scenes for element in scene}


def spares(puzzle, scenes):
    kit = marks(puzzle)
    return {
        value
        for scene in scenes
        for slot, element in enumerate(scene)
        for name, value in element.items()
        if (name, value) in (("size", "tiny"), ("ray", "bottom"))
        or any(mark.spare and mark.glyph == value for mark in kit[slot])
    }


@pytest.mark.parametrize(("shape_sets", "share"), [("own", 0), ("mixed", 0.5), ("mars", 1)])
def test_shape_sets_are_mixed_evenly(shape_sets, share):
    found = [marks(each) in glyphs.mars_shape_sets(each.layout) for each in draw_many(300, shape_sets=shape_sets)]
    assert np.mean(found) == pytest.approx(share, abs=0.08)


def test_spare_values_go_to_md_and_pd_distractors_only():
    puzzles = draw_many(900, shape_sets="mars", distractors="mixed", options="mixed", levels=[1, 2])
    seen = set()
    for puzzle in puzzles:
        found = Symbols.from_json(puzzle.scenes)
        assert found.fitting == [puzzle.key]
        assert not spares(puzzle, (*found.cells, found.missing))
        seen |= {(puzzle.distractors, value) for value in spares(puzzle, found.options)}
    assert {kind for kind, _ in seen} == {"md", "pd"}
    assert {value for _, value in seen} > {"tiny", "bottom", "dot"}
    assert {(each.distractors, len(each.options)) for each in puzzles} == {
        (kind, count) for kind in ("balanced", "md", "pd") for count in (4, 8)
    }


def test_no_element_is_hidden_by_another():
    settings = {"layouts": ["grid_triple"], "levels": [3], "attributes": ["shape"], "distractors": "md"}
    for puzzle in draw_many(250, shape_sets="mars", jitter=0.5, **settings):
        for scene in puzzle.scenes["options"]:
            if len({(each["row"], each["column"]) for each in scene}) < 3:
                channels = tuple({**element, "colour": slot} for slot, element in enumerate(scene))
                image = draw_cell(
                    puzzle.layout, channels, [(0, 255, 255), (255, 0, 255), (255, 255, 0)], 128, marks(puzzle)
                )
                assert (np.asarray(image) < 128).sum(axis=(0, 1)).min() > 20


def test_a_shape_set_that_cannot_meet_the_glyphs_is_left_out():
    held_out = {"held_out_glyphs": ["heart", "star", "cross"], "shape_sets": "mixed", "test_count": 1}
    assert "ood" in split_sizes(Generator(**held_out))
    for puzzle in draw_many(100, distractors="md", **held_out):
        assert shapes([*puzzle.scenes["cells"], *puzzle.scenes["options"]]).isdisjoint(held_out["held_out_glyphs"])
    assert all(shapes(each.scenes["cells"]) & {"heart", "star", "cross"} for each in draw_many(30, "ood", **held_out))

    narrow = {"layouts": ["single"], "glyphs": ["heart", "star", "cross"]}
    assert all(
        shapes(each.scenes["cells"]) <= set(narrow["glyphs"]) for each in draw_many(9, shape_sets="mixed", **narrow)
    )
    with pytest.raises(UserError, match=r"needs one of these glyphs.*shape_sets=mars"):
        split_sizes(Generator(shape_sets="mars", **narrow))


def test_mixed_options_need_room_for_eight():
    narrow = {"attributes": ["colour"], "palettes": ["basic"], "options": "mixed"}
    with pytest.raises(UserError, match="single has fewer than 8 different options"):
        split_sizes(Generator(layouts=["single"], **narrow))
    assert "single" not in {puzzle.layout for puzzle in draw_many(60, levels=[1], **narrow)}


def test_jitter_changes_the_picture_alone_and_stays_in_the_cell():
    settings = {"layouts": ["single", "grid_single"], "shape_sets": "mixed", "grid_lines": False}
    changed = 0
    for plain, shaken in zip(draw_many(60, **settings), draw_many(60, jitter=1, **settings), strict=True):
        assert replace(shaken, matrix=plain.matrix, options=plain.options) == plain
        changed += shaken.matrix.digest != plain.matrix.digest
        for scene in shaken.scenes["options"]:
            # At four times the size, the outermost pixel is a sliver that only a glyph cut by the edge would fill.
            image = np.asarray(draw_cell(shaken.layout, scene, {scene[0]["colour"]: (0, 0, 0)}, 512, marks(shaken)))
            assert min(image[[0, -1]].min(), image[:, [0, -1]].min()) > 0
    assert changed > 50
