from PIL import Image

from vcog_train import Picture, Puzzle
from vcog_train.puzzles.images import pixel_digest, png_bytes


def test_a_very_large_picture_is_scaled_down_as_it_is_read_and_no_other_is(tmp_path):
    for size, loaded in {(4000, 3000): (1334, 1000), (2048, 2048): (2048, 2048), (600, 5000): (600, 5000)}.items():
        image = Image.new("RGB", size, "red")
        image.save(tmp_path / "picture.jpg")
        assert Picture.of(tmp_path / "picture.jpg").size == Picture.of(image).size == loaded


def test_a_large_picture_in_a_prepared_folder_keeps_the_size_that_its_digest_states():
    image = Image.new("RGB", (2100, 2100), "red")
    picture = Picture.from_stored("old", png_bytes(image), pixel_digest(image))
    assert picture.load().size == picture.size == image.size


def test_large_cells_make_a_matrix_that_is_not_very_large():
    cell = Image.new("RGB", (1000, 1000), "red")
    puzzle = Puzzle.of([cell] * 8, [cell, cell], 0)
    assert puzzle.matrix.size == (1500, 1500)
    assert {picture.size for picture in puzzle.cell_pictures} == {(1000, 1000)}
