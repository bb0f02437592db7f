"""The report and the review page in Chromium, found on PATH. Without it, these tests skip."""

import base64
import csv
import io
import json
import re
import shutil
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from answered import answer
from markdown_it import MarkdownIt
from PIL import Image

from vcog_train.chat import Sample
from vcog_train.cli.main import main
from vcog_train.data_prep.review import write_review
from vcog_train.data_prep.sources import read_source
from vcog_train.evaluation.importers import read_predictions
from vcog_train.evaluation.predictions import write_predictions
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle, Reasoning
from vcog_train.workflows.report import report
from vcog_train.workflows.score import score

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> {{ 7 * 7 }} & \u2028 <b>bold</b>'
NAME = "=<i>tuned</i> \u00e9\u6a21 & $x_1$ | \\input{y}\x01"
PHONE, A4 = {"width": 390, "height": 700}, {"width": 703, "height": 1030}  # the latter within its margins
# Whatever reaches past the page's edge, or past its own cell's.
CUT_OFF = """() => [...document.querySelectorAll("th, td, pre, img, .chart svg")]
    .filter((part) => part.checkVisibility() && (part.getBoundingClientRect().right > innerWidth + 1
        || (part.matches("th, td, pre") && part.scrollWidth > part.clientWidth + 1)
        || (matchMedia("print").matches && part.matches("pre") && part.scrollHeight > part.clientHeight + 1)))
    .map((part) => part.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def evaluations(source, tmp_path_factory):
    """Two controls, a copy of one with a size, checkpoints and false claims, and replies that have no pictures."""
    root = tmp_path_factory.mktemp("evaluations")
    for seed, name in enumerate(("random", "solver")):
        words = [f"model={name}", f"data.source={source}", "eval.split=all", f"seed={seed}"]
        assert main(["eval", *words, f"output={root / name}"]) == 0

    def copy(origin, folder, **changes):
        shutil.copytree(root / origin, folder, ignore=shutil.ignore_patterns("puzzles"))
        metrics = json.loads((folder / "metrics.json").read_text())
        (folder / "metrics.json").write_text(json.dumps(metrics | changes))

    copy("random", root / "tuned", model=NAME, parameters=256_000_000)
    copy("solver", root / "tuned" / "checkpoint-100", step=100)
    copy("random", root / "tuned" / "checkpoint-20", step=20)
    reply = "<think>Find the missing cell.\nNeed a <b>walrus</b>.</think>" + "\nand so on" * 40
    wrong = {"error_kind": "rule", "reply": reply}
    predictions = [p if p.correct else p.model_copy(update=wrong) for p in read_predictions(root / "tuned")]
    write_predictions(root / "tuned" / "predictions.jsonl", predictions)
    replies = [
        {"id": f"md_tf1_{item}_M_ss1", "reply": MARKUP, "predicted": "AB"[item % 2], "answer": "A"}
        for item in (1, *range(10, 30))
    ]
    (root / "theirs.jsonl").write_text("\n".join(map(json.dumps, replies)))
    assert main(["score", str(root / "theirs.jsonl"), f"output={root / 'scored'}"]) == 0
    return root


@pytest.fixture(scope="module")
def everything(evaluations):
    return report(evaluations, evaluations / "report.html", title=MARKUP)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_page()


@pytest.fixture
def opened(browser):
    """A function from a file and an address in it to the tab, which all tests share since a new one is slow."""
    page, problems = browser, []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda r: r.url.startswith(("data:", "blob:", "file:")) or problems.append(r.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_default_timeout(120_000)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(media="screen")

    def open_page(path, address=""):
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not problems


def saved(page, holder, kind):
    with page.expect_download() as download:
        page.locator(f"{holder} .save:visible").first.get_by_text(kind, exact=True).click()
    return download.value.path().read_text(encoding="utf-8")


def names(page):
    return page.locator("article :is(h2, h4)").all_inner_texts()


def is_on_screen(locator):
    box, size = locator.bounding_box(), locator.page.viewport_size
    return 0 <= box["x"] <= size["width"] - box["width"] and 0 <= box["y"] <= size["height"] - box["height"]


def test_a_real_study_goes_through_to_its_page(opened, vcog, tiny_model, source, tmp_path):
    quick = ["seeds=0", "data.limit=4", "image_size=56", "eval.max_new_tokens=2", "train.max_steps=2"]
    quick += ["train.batch_size=2", "train.precision=fp32", "lora.rank=2"]
    vcog("study", "table4", f"model={tiny_model()}", f"data.source={source}", *quick, f"output={tmp_path / 'out'}")
    folder = shutil.move(tmp_path / "out", tmp_path / "moved")
    vcog("report", folder, f"output={tmp_path / 'report.html'}")
    page = opened(tmp_path / "report.html")
    assert page.title() == page.inner_text("h1") == "Table 4: does reasoning in the target help?"
    assert date.fromisoformat(page.inner_text("time")) <= date.today()
    (finding,) = page.locator(".finding").all()
    assert 'no difference is shown between "Tuned with reasoning" and "Tuned on answers"' in finding.inner_text()
    assert is_on_screen(finding) and "By letter likelihood: accuracy if" in page.inner_text("#scores")
    base, answers, reasoning = csv.DictReader(saved(page, "#responders", "CSV").splitlines())
    assert "no record of tuning" in base["what_it_is"] and answers["what_it_is"].startswith("tiny-qwen2_vl")
    assert (
        answers["recipe"].startswith("SFT without reasoning; LoRA of rank 2") and "4 puzzles" in answers["trained_on"]
    )
    assert (reasoning["settings_that_differ"], reasoning["protocol"]) == (
        "data.think=true",
        "asked to reason, at most 2 tokens",
    )
    assert page.locator("#training polyline").count() == 4 and page.locator("article").count() == 4
    assert saved(page, "#studies", "LaTeX") == (folder / "table4.tex").read_text()
    page.set_viewport_size(PHONE)
    assert not page.evaluate(CUT_OFF)
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    assert not page.evaluate(CUT_OFF) and page.locator("#studies th", has_text="Options only").is_visible()

    shutil.rmtree(folder / "runs")
    without_runs = report(folder, tmp_path / "report.html").read_text()
    assert "LoRA of rank 2" in without_runs and 'id="training"' not in without_runs
    assert str(tiny_model().parent) not in without_runs + (folder / "evals/vcog-seed0/training.json").read_text()


def test_a_study_is_pooled_over_seeds(opened, vcog, source, tmp_path):
    (tmp_path / "mine.yaml").write_text("title: <u>Mine</u>\nseeds: [0, 1]\nmodels: {guess: {responder: random}}")
    vcog("study", tmp_path / "mine.yaml", f"output={tmp_path / 'out'}", f"data.source={source}")
    page = opened(report(tmp_path / "out", tmp_path / "report.html"))
    assert page.inner_text("#studies h3") == "<u>Mine</u>" and "2 seeds" in page.inner_text(".scores")
    assert page.inner_text(".scores b") in page.inner_text("#studies table")
    assert page.locator("#run option").all_inner_texts() == ["all", "guess, seed 0", "guess, seed 1"]


def test_scores_and_charts_show_the_evaluations(opened, everything, evaluations):
    page = opened(everything)
    scores = json.loads((evaluations / "random" / "metrics.json").read_text())["benchmarks"]["generated"]
    guess = page.locator(".scores tbody tr").first
    assert guess.locator("b").inner_text() == f"{100 * scores['accuracy']:.1f}"
    axis, dot = (guess.locator(part).bounding_box() for part in (".interval", ".interval .mark"))
    assert dot["x"] + dot["width"] / 2 == pytest.approx(axis["x"] + scores["accuracy"] * axis["width"], abs=1)
    assert f"options only {100 * scores['options_only']['accuracy']:.1f}" in page.inner_text("#scores")
    early, late = page.locator("#steps .mark title").all_text_contents()
    assert f"update 20: {100 * scores['accuracy']:.1f}" in early and "update 100: 100.0" in late
    assert f"wrong rule: {scores['total'] - scores['correct']}" in page.locator("#errors title").all_text_contents()
    assert [page.locator(f"#{name} .chart").count() for name in ("groups", "people", "sizes")] == [2, 1, 1]
    for figure in page.locator("figure:has(.chart)").all():
        table = figure.locator("table").text_content()
        for tip in figure.locator("title").all_text_contents():
            assert tip.rpartition(": ")[2].partition(" on ")[0] in table


def test_the_reader_chooses_the_baseline(opened, everything, evaluations):
    scores = json.loads((evaluations / "random" / "metrics.json").read_text())["benchmarks"]["generated"]
    page = opened(everything)
    solver = page.locator(".scores tbody tr", has_text="symbolic solver").locator(".gap")
    assert solver.inner_text().startswith(f"{100 - 100 * scores['options_only']['accuracy']:+.1f}")
    page.select_option("#baseline", label="random")
    page.reload()
    assert solver.inner_text().startswith(f"{100 - 100 * scores['accuracy']:+.1f}")
    assert page.locator("th.gap").all_inner_texts() == ["Difference from random", "Difference from chance"]
    row = list(csv.DictReader(saved(page, "#scores", "CSV").splitlines()))[1]
    assert row["against"] == "random" and float(row["difference"]) == pytest.approx(1 - scores["accuracy"])


def test_every_chart_and_table_is_saved_and_text_stays_text(opened, everything, tmp_path):
    page, name = opened(everything), NAME.removesuffix("\x01")
    assert page.title() == " ".join(MARKUP.split()) and name in page.inner_text("#scores")
    assert everything.read_bytes().isascii()
    assert page.locator("table").count() == page.locator(".save:visible").count()
    assert f"'{name}" in [row["responder"] for row in csv.DictReader(saved(page, "#scores", "CSV").splitlines())]
    html = MarkdownIt().enable("table").render(saved(page, "#scores", "Markdown"))
    assert name in [cell.text for cell in ElementTree.fromstring(f"<p>{html}</p>").iter("td")]
    latex = saved(page, "#groups", "LaTeX")
    assert r"\& \$x\_1\$ \textbar{} \textbackslash{}input\{y\}" in latex and r"\input" not in latex
    drawings = [saved(page, f"#{section}", "SVG") for section in ("scores", "groups", "sizes", "steps", "errors")]
    for text in drawings:
        root = ElementTree.fromstring(text)
        assert root.tag == "{http://www.w3.org/2000/svg}svg" and "<i>tuned</i>" in "".join(root.itertext())
    (tmp_path / "chart.svg").write_text(drawings[1], encoding="utf-8")
    page = opened(tmp_path / "chart.svg")
    outside = """[...document.querySelectorAll("text, path")].map((part) => part.getBoundingClientRect())
        .filter((box) => box.left < 0 || box.right > document.documentElement.width.baseVal.value).length"""
    assert page.evaluate(outside) == 0
    assert page.evaluate("getComputedStyle(document.querySelector('.mark')).fill") == "rgb(0, 114, 178)"


def test_a_puzzle_is_shown_once_with_every_choice_on_the_same_pictures(opened, everything, evaluations, source):
    page = opened(everything)
    assert page.inner_text("#count") == "1–10 of 41" and page.is_disabled("#previous")  # noqa: RUF001
    page.select_option("#run", label="random")
    page.select_option("#group", "level 2")
    page.select_option("#outcome", "missed")
    wanted = [p for p in read_predictions(evaluations / "random") if p.level == 2 and not p.correct][:10]
    assert wanted and names(page) == [p.id for p in wanted]

    solved = {p.id: p for p in read_predictions(evaluations / "solver")}
    guess = next(p for p in wanted if p.answer != solved[p.id].answer)
    card = page.locator("article").nth(wanted.index(guess))
    puzzle = next(p for p in read_source(str(source)).puzzles if p.id == guess.id)
    options = np.array([np.asarray(option.load()) for option in puzzle.options], float)

    def order():
        sources = card.locator(".options img").evaluate_all("images => images.map((image) => image.src)")
        shown = [Image.open(io.BytesIO(base64.b64decode(each.partition(",")[2]))) for each in sources]
        return tuple(np.square(options - np.asarray(image)).sum(axis=(1, 2, 3)).argmin() for image in shown)

    assert order() == guess.order
    assert card.locator(".is-key figcaption").inner_text().split() == [guess.answer, "key", "3"]
    assert card.locator(".chosen figcaption").inner_text().split() == [guess.predicted, "1", "4"]
    assert all(verdict.endswith(f"key {guess.answer}") for verdict in card.locator(".verdict").all_inner_texts())
    card.get_by_text("solver", exact=True).click()
    card.locator(".reorder").click()
    assert order() == solved[guess.id].order


def test_false_claims_are_marked_and_replies_stay_text(opened, everything):
    page = opened(everything, "#browser?outcome=faults")
    reply = page.locator(".reply").first
    assert reply.locator("mark").all_inner_texts() == ["Need a <b>walrus</b>"] and "missing cell" in reply.inner_text()
    assert "Need " in reply.locator("details pre").text_content()
    page = opened(everything, "#browser?benchmark=MaRs")
    assert page.locator("article pre").first.text_content() == MARKUP
    assert page.locator("article img, pre b").count() == 0


@pytest.mark.parametrize(
    ("words", "items"),
    [("mars-1", [1]), ("MARS-21", [21]), ("tf1_1", [1]), ("tf1_2", []), ("_29_M", [29]), ("(", [])],
)
def test_search_finds_templates_and_whole_numbers(words, items, opened, everything):
    page = opened(everything)
    page.fill("#search", words)
    assert names(page) == [f"md_tf1_{item}_M_ss1" for item in items]
    assert items or page.inner_text("#count") == "No puzzle matches"


def test_the_view_survives_reload_back_and_a_link(opened, everything):
    def view():
        return [page.input_value(f"#{name}") for name in ("run", "group", "search")], names(page)

    page = opened(everything)
    start = view()
    page.select_option("#run", label="solver")
    page.click("#next")
    second_page = view()
    page.locator("#search").press_sequentially("generated")
    page.select_option("#group", "level 2")
    filtered = view()
    page.click("nav >> text=Scores")
    assert view() == filtered and is_on_screen(page.locator("#scores h2"))
    page.locator("article h4 a").nth(1).click()
    alone, address = view(), page.url
    assert alone == (["solver", "level 2", "generated"], filtered[1][1:2])
    page.reload()
    assert view() == alone
    page.goto("about:blank")
    page.go_back()
    assert view() == alone
    page.go_back()
    assert view() == filtered
    for _ in range(3):
        page.go_back()
    assert view() == second_page
    page.go_back()
    page.go_back()
    assert view() == start
    page = opened(everything, address[address.index("#") :])
    assert view() == alone and is_on_screen(page.locator("article h4"))
    page.click("#next")
    assert names(page) == filtered[1][2:3]
    page = opened(everything, "#browser?run=gone&outcome=constructor&page=999")
    assert page.inner_text("#count") == "41 of 41"


def test_a_filter_shows_its_first_result_and_the_last_page_keeps_the_focus(opened, everything):
    page = opened(everything, "#browser?page=4")
    page.locator("article").last.scroll_into_view_if_needed()
    page.select_option("#run", label="solver")
    assert is_on_screen(page.locator("article h4").first)
    page.focus("#next")
    for _ in range(2):
        page.keyboard.press("Enter")
    assert page.inner_text("#count").startswith("11") and page.is_disabled("#next")
    assert page.evaluate("document.activeElement.id") == "next"


def test_on_a_phone_names_stand_by_their_scores_and_options_enlarge(opened, everything):
    page = opened(everything)
    page.set_viewport_size(PHONE)
    for row in page.locator(".scores tbody tr").all():
        row.evaluate("row => row.scrollIntoView({block: 'center'})")
        assert all(is_on_screen(row.locator(part).first) for part in (".name", ".accuracy b", ".gap"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"] and not page.evaluate(CUT_OFF)
    option = page.locator(".options button").first
    option.click()
    enlarged = page.locator("dialog img")
    assert is_on_screen(enlarged) and enlarged.bounding_box()["width"] > 3 * option.bounding_box()["width"]
    page.keyboard.press("Escape")
    assert not enlarged.is_visible() and option.evaluate("option => option === document.activeElement")


def test_tables_and_the_chosen_puzzle_print_whole(opened, everything):
    page = opened(everything, "#browser?outcome=faults")
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    assert not page.is_visible("#browser")
    page.emulate_media(media="screen")
    page.locator("article h4 a").first.click()
    page.emulate_media(media="print")
    assert not page.evaluate(CUT_OFF)
    assert page.evaluate("[...document.querySelectorAll('table, pre, img')].every((part) => part.checkVisibility())")
    assert re.search(rb"/Subtype\s*/Image", page.pdf(format="A4"))


def test_every_column_and_long_names_fit_a_phone_and_a_sheet(opened, tmp_path):
    extras = {"order": range(4), "options_only": "B", "likeliest": "A", "in_format": True, "rotation": 0}
    groups = [{"category": f"a_category_with_a_long_name_{n % 12}", "seen": n < 3} for n in range(60)]
    results = [
        score([answer(str(n), str(n), n % step == 0, **extras, **group) for n, group in enumerate(groups)])
        for step in (1, 9)
    ]
    page = opened(report(results, tmp_path / "report.html", labels={"predictions": "W" * 90}))
    assert page.locator(".scores thead th").count() == 10
    for size, media in ((PHONE, "screen"), ({"width": 920, "height": 700}, "screen"), (A4, "print")):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        assert not page.evaluate(CUT_OFF) and page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_the_review_page_filters_and_keeps_its_view(opened, tmp_path):
    matrix, *options = (Picture.encoded(f"{c}.png", Image.new("RGB", (8, 8), c)) for c in ("white", "red", "blue"))
    reasoning = Reasoning(MARKUP, ("fits", "fails"), "So [[0]].")
    puzzles = [
        Puzzle(f"p{n}", "custom", f"mars-{n}", matrix, tuple(options), 0, 1 + n % 2, reasoning=reasoning)
        for n in range(50)
    ]
    write_review(tmp_path / "review.html", [("train", Sample(p, (1, 0))) for p in puzzles], {"train": 50}, [])
    page = opened(tmp_path / "review.html")
    assert page.text_content(".thought") == f"{MARKUP}\nA: fails\nB: fits\nSo B."
    assert page.inner_text(".key figcaption").split() == ["B", "(key)", "red.png"]
    page.focus("#more")
    page.wait_for_selector("article:nth-child(50)")
    assert page.evaluate("document.activeElement.textContent") == "p40"
    page.select_option("#level", "2")
    assert is_on_screen(page.locator("article h2").first)
    page.fill("#text", "mars-1")
    page.goto("about:blank")
    page.go_back()
    assert names(page) == ["p1"] and page.input_value("#text") == "mars-1"
    page.go_back()
    page.reload()
    assert page.inner_text("#found") == "25 of 50 puzzles" and page.input_value("#text") == ""
    page.click("text=p3")
    page.reload()
    assert names(page) == ["p3"] and page.input_value("#level") == "2"
