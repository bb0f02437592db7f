"""The page is opened in Chromium, found on PATH. Without it, those tests skip."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from vcog_train.cli.main import main
from vcog_train.data_prep.sources import read_source
from vcog_train.evaluation.importers import read_predictions
from vcog_train.evaluation.predictions import write_predictions
from vcog_train.workflows.report import report

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> {{ 7 * 7 }} & \u2028 <b>bold</b>'


@pytest.fixture(scope="module")
def evaluations(source, tmp_path_factory):
    """Two controls, a copy of one with a size and checkpoints, and scored replies that have no pictures."""
    root = tmp_path_factory.mktemp("evaluations")
    for name in ("random", "solver"):
        assert main(["eval", f"model={name}", f"data.source={source}", "eval.split=all", f"output={root / name}"]) == 0

    def copy(origin, folder, **changes):
        shutil.copytree(root / origin, folder)
        metrics = json.loads((folder / "metrics.json").read_text())
        (folder / "metrics.json").write_text(json.dumps(metrics | changes))

    copy("random", root / "tuned", model="<i>tuned</i>", parameters=256_000_000)
    copy("solver", root / "tuned" / "checkpoint-100", step=100)
    copy("random", root / "tuned" / "checkpoint-20", step=20)
    wrong = {"error_kind": "perception"}
    predictions = [p if p.correct else p.model_copy(update=wrong) for p in read_predictions(root / "tuned")]
    write_predictions(root / "tuned" / "predictions.jsonl", predictions)
    replies = [
        {"id": f"md_tf1_{item}_M_ss1", "reply": MARKUP, "predicted": "AB"[item % 2], "answer": "A"}
        for item in range(10, 30)
    ]
    (root / "theirs.jsonl").write_text("\n".join(map(json.dumps, replies)))
    assert main(["score", str(root / "theirs.jsonl"), f"output={root / 'scored'}"]) == 0
    return root


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def opened(browser, tmp_path):
    page, problems, path = browser.new_page(), [], tmp_path / "report.html"
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or problems.append(r.url))

    def open_report(*folders):
        report(folders, path)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not problems


def test_scores_and_charts_show_the_evaluations(opened, evaluations):
    page = opened(evaluations)
    scores = json.loads((evaluations / "random" / "metrics.json").read_text())["benchmarks"]["generated"]
    guess, solver, _ = page.locator(".scores").first.locator("tr:has(circle)").all()
    assert guess.locator("b").inner_text() == f"{100 * scores['accuracy']:.1f}"
    assert f"{100 - 100 * scores['accuracy']:+.1f}" in solver.inner_text()
    axis, dot = (guess.locator(part).bounding_box() for part in (".interval", ".interval circle"))
    assert dot["x"] + dot["width"] / 2 == pytest.approx(axis["x"] + scores["accuracy"] * axis["width"], abs=1)
    assert f"options only {100 * scores['options_only']['accuracy']:.1f}" in page.inner_text("#scores")
    assert "256M parameters" in page.text_content("#sizes .plot")
    early, late = page.locator("#steps .plot circle title").all_text_contents()
    assert f"update 20: {scores['accuracy']:.1%}" in early and "update 100: 100.0%" in late
    assert page.get_attribute(".bar .perception", "title").endswith(f": {scores['total'] - scores['correct']}")
    assert page.locator("#groups .plot").count() == 2 and page.locator("#people .plot").count() == 1
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_browser_filters_and_shows_the_options_as_they_were_shown(opened, evaluations, source):
    page = opened(evaluations / "random", evaluations / "solver")
    assert page.inner_text("#count") == "1–10 of 40" and page.is_disabled("#previous")  # noqa: RUF001
    page.click("#next")
    assert page.inner_text("#count").startswith("11")
    page.select_option("#run", label="random")
    page.select_option("#group", "level 2")
    page.select_option("#outcome", "missed")
    wanted = [p for p in read_predictions(evaluations / "random") if p.level == 2 and not p.correct][:10]
    assert wanted and page.locator("article h4").all_inner_texts() == [p.id for p in wanted]

    card, first = page.locator("article").first, wanted[0]
    assert card.locator(".is-key").inner_text().strip() == f"{first.answer} key"
    assert card.locator(".chosen").inner_text().strip() == f"{first.predicted} chosen"
    puzzle = next(p for p in read_source(str(source)).puzzles if p.id == first.id)
    options = np.array([np.asarray(option.load()) for option in puzzle.options], float)
    for image, option in zip(card.locator(".options img").all(), first.order, strict=True):
        shown = Image.open(io.BytesIO(base64.b64decode(image.get_attribute("src").partition(",")[2])))
        assert np.square(options - np.asarray(shown)).sum(axis=(1, 2, 3)).argmin() == option
    assert card.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 192
    page.fill("#search", "no such words")
    assert page.inner_text("#count") == "No puzzle matches"


def test_replies_and_names_stay_text(opened, evaluations):
    page = opened(evaluations / "scored", evaluations / "tuned")
    assert page.locator("article pre").first.text_content() == MARKUP
    assert page.locator("article img, article b").count() == 0 and page.title() == "Matrix reasoning report"
    assert "<i>tuned</i>" in page.inner_text("#scores")


def test_a_study_is_pooled_over_seeds(opened, vcog, source, tmp_path):
    (tmp_path / "mine.yaml").write_text("title: <u>Mine</u>\nseeds: [0, 1]\nmodels: {guess: {responder: random}}")
    vcog("study", tmp_path / "mine.yaml", f"output={tmp_path / 'out'}", f"data.source={source}")
    page = opened(shutil.move(tmp_path / "out", tmp_path / "moved"))
    assert page.inner_text("#studies h3") == "<u>Mine</u>" and "2 seeds" in page.inner_text(".scores")
    assert page.inner_text(".scores b") in page.inner_text(".study")
    assert page.locator("#run option").all_inner_texts() == ["all", "guess, seed 0", "guess, seed 1"]


def test_equal_names_are_told_apart(evaluations, tmp_path):
    other = shutil.copytree(evaluations / "random", tmp_path / "again")
    report([evaluations / "random", other], tmp_path / "report.html")
    assert all(name in (tmp_path / "report.html").read_text() for name in ("random (random)", "random (again)"))


def test_bad_arguments_write_nothing_and_only_a_report_is_replaced(vcog, evaluations, tmp_path):
    page, scored = tmp_path / "page.html", evaluations / "scored"
    assert "holds no finished evaluation" in vcog("report", scored, tmp_path, f"output={page}", fails=True)
    assert "vcog score" in vcog("report", evaluations / "theirs.jsonl", f"output={page}", fails=True)
    assert ".html" in vcog("report", scored, f"output={tmp_path / 'page.pdf'}", fails=True)
    assert not list(tmp_path.iterdir())
    vcog("report", scored, f"output={page}")
    vcog("report", scored, f"output={page}")
    page.write_text("mine")
    assert "is not a report" in vcog("report", scored, f"output={page}", fails=True)
    assert page.read_text() == "mine"
