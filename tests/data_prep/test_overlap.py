import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from vcog_train.chat import Sample
from vcog_train.config import Generator
from vcog_train.data_prep import overlap
from vcog_train.data_prep.manifest import Manifest
from vcog_train.data_prep.prepared import write_manifest, write_split
from vcog_train.data_prep.sources import read_source
from vcog_train.puzzles.images import Picture
from vcog_train.symbolic.generator.generate import generate


@pytest.fixture(scope="module")
def puzzles():
    return [generate(Generator(grid_lines=False), "train", index) for index in range(12)]


def between(folder, **splits):
    for split, members in splits.items():
        write_split(folder, split, (Sample.shuffled(puzzle, 0) for puzzle in members), think=False)
    counts = {split: len(members) for split, members in splits.items()}
    return overlap.find_overlap(write_manifest(folder, Manifest(benchmarks=[], counts=counts)))


def altered(puzzle, change, name="other"):
    matrix = Picture.from_image("", change(puzzle.matrix.load()))
    return replace(puzzle, id=f"{name}/{puzzle.id}", template=name, matrix=matrix)


def recoloured(image):
    return Image.fromarray(np.asarray(image)[:, :, [1, 2, 0]])


def compressed(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return Image.open(buffer).convert("RGB")


def in_one_colour(image):
    return image.convert("L").point(lambda value: 255 * (value > 235)).convert("RGB")


def without_a_row(image):
    image.paste("white", (0, 0, image.width, image.height // 3))
    return image


@pytest.mark.parametrize(("change", "found"), [(recoloured, 6), (compressed, 6), (without_a_row, 0)])
def test_matrices_are_found_in_other_colours(change, found, puzzles, tmp_path):
    test = [altered(puzzle, change) for puzzle in puzzles[:6]] + puzzles[9:]
    (pair,) = between(tmp_path, train=puzzles[:9], test=test).pairs
    assert (pair.total, pair.matrix, pair.puzzle) == (9, found, 0)
    assert all(twin == f"other/{first}" for twin, first in pair.examples)


def test_equal_shapes_under_another_rule_of_colour_are_not_a_recolouring(tmp_path):
    puzzle = generate(Generator(attributes=("colour", "shape"), layouts=("double",), levels=(4,)), "train", 0)
    assert between(tmp_path, train=[puzzle], test=[altered(puzzle, in_one_colour)]).pairs[0].matrix == 0


def test_a_copy_under_another_name_is_found_in_any_order(puzzles, tmp_path):
    copy = replace(puzzles[0], id="copy", template="copy", options=puzzles[0].options[::-1])
    cousin = replace(puzzles[2], template=puzzles[1].template)
    result = between(tmp_path, train=puzzles[:2], validation=[cousin], test=[copy])
    counts = [(pair.earlier, pair.split, pair.template, pair.puzzle) for pair in result.pairs]
    assert counts == [("train", "validation", 1, 0), ("train", "test", 0, 1), ("validation", "test", 0, 0)]
    assert result.repeats == 1 and "and 1 every pixel" in overlap.describe_overlap(result)[1]


def test_prepare_prints_and_records_it(source, vcog, tmp_path):
    assert "Overlap: no template" in vcog("prepare", f"data.source={source}", f"output={tmp_path}")
    pairs = json.loads((tmp_path / "manifest.json").read_text())["overlap"]["pairs"]
    assert [pair["with"] for pair in pairs] == ["train", "train", "validation"]


def test_mars_ibs_other_palette_is_found(real_data, tmp_path):
    published = [p for p in read_source(str(real_data / "vcog-bench/marsvqa")).puzzles if int(p.template[5:]) <= 9]
    other = read_source(str(real_data / "mars-ib/set3")).puzzles
    (pair,) = between(tmp_path, train=published, test=other).pairs
    assert pair.matrix == pair.template == 6 and pair.puzzle == 0
