"""tests/reporting/test_in_a_browser.py opens the page."""

import base64

import pytest
from PIL import Image

from vcog_train.chat import Sample
from vcog_train.data_prep.review import write_review
from vcog_train.puzzles.images import Picture, png_bytes
from vcog_train.puzzles.puzzle import Puzzle, Reasoning

MARKUP = "</script><i>{{ 1 }}</i>"
PICTURES = [
    Picture.from_bytes(f"{colour}.png", png_bytes(Image.new("RGB", (8, 8), colour)))
    for colour in ("white", "red", "blue")
]


@pytest.fixture
def page(tmp_path):
    def sample(name, reasoning, level):
        puzzle = Puzzle(name, "custom", "t", PICTURES[0], tuple(PICTURES[1:]), 0, level, reasoning=reasoning)
        return Sample(puzzle, (1, 0))

    taught = sample("taught", Reasoning(MARKUP, ("fits", "fails"), "So [[0]]."), 1)
    samples = [("train", taught), ("test", sample("plain", None, 2))]
    left_out = [{"id": "lost", "split": "train", "reason": MARKUP}]
    write_review(tmp_path / "review.html", samples, {"train": 2500, "test": 1}, left_out)
    return tmp_path / "review.html"


def test_each_picture_is_embedded_once_and_text_stays_text(page):
    html = page.read_text(encoding="utf-8")
    assert [html.count(base64.b64encode(picture.png).decode()) for picture in PICTURES] == [1, 1, 1]
    assert "train: 1 shown of 2,500 · test: 1<" in html
    assert "<td>lost</td>" in html
    assert "<i>" not in html


def test_it_says_how_many_puzzles_are_never_shuffled(page):
    assert "keep the order" not in page.read_text(encoding="utf-8")
    fixed = Puzzle("fixed", "custom", "t", PICTURES[0], tuple(PICTURES[1:]), 0, fixed_order=True)
    write_review(page, [("train", Sample.shuffled(fixed, 0))], {"train": 1}, [])
    assert "1 of those shown, keep the order" in page.read_text(encoding="utf-8")
