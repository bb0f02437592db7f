import base64
import os
import shutil
import subprocess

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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_and_filters_the_puzzles(page, tmp_path):
    choose = "byId('level').value = 1; byId('level').dispatchEvent(new Event('input', {bubbles: true}))"
    html = page.read_text(encoding="utf-8").replace("</body>", f"<script>{choose}</script></body>")
    page.write_text(html, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    ).stdout
    shown = dom.partition("<main>")[2].partition("</main>")[0]
    assert "1 of 2 puzzles" in dom and "plain" not in shown
    assert "&lt;/script&gt;&lt;i&gt;{{ 1 }}&lt;/i&gt;\nA: fails\nB: fits\nSo B." in shown
    assert '<b class="">B (key)</b><small class="">red.png</small>' in shown


def test_it_says_how_many_puzzles_are_never_shuffled(page):
    assert "keep the order" not in page.read_text(encoding="utf-8")
    fixed = Puzzle("fixed", "custom", "t", PICTURES[0], tuple(PICTURES[1:]), 0, fixed_order=True)
    write_review(page, [("train", Sample.shuffled(fixed, 0))], {"train": 1}, [])
    assert "1 of those shown, keep the order" in page.read_text(encoding="utf-8")
