"""Differences are between answers to the same puzzles, and headlines leave out what was trained on."""

import json
import shutil

import pytest
from answered import answer

from vcog_train.evaluation.importers import read_predictions
from vcog_train.evaluation.predictions import write_predictions
from vcog_train.reporting import charts
from vcog_train.reporting.baselines import baselines
from vcog_train.reporting.entries import gather
from vcog_train.reporting.headlines import headline
from vcog_train.reporting.panels import panels
from vcog_train.workflows.report import kept_puzzles
from vcog_train.workflows.score import score


@pytest.fixture
def compared(tmp_path):
    """The panels of evaluations with these predictions."""

    def run(*evaluations):
        for number, predictions in enumerate(evaluations):
            score(predictions, tmp_path / str(number))
        return panels(gather([tmp_path], kept_puzzles).entries)

    return run


def from_first(panel):
    return next(baseline for baseline in baselines(panel) if baseline.name == panel.series[0].label).gaps


def gaps(found):
    return [gap.mean for panel in found for gap in from_first(panel) if gap]


MARS, RAVEN = "md_tf1_1_M_ss1", "center_single_RAVEN_7_val"


@pytest.mark.parametrize(
    ("first", "second", "pairs"),
    [
        (("1", "x"), ("1", "y"), False),
        (("1", "x"), ("2", "x"), True),
        (("1", None), ("1", None), False),
        (("1", "x"), ("1", None), False),
        ((MARS, "x"), (MARS, None), True),
        ((MARS, None), (MARS, None), True),
        ((MARS, "x"), (MARS, "y"), False),
        ((RAVEN, None), (RAVEN, "x"), True),
        (("RAVEN_7_val", None), ("RAVEN_7_val", None), False),
    ],
)
def test_what_pairs(first, second, pairs, compared):
    assert gaps(compared([answer(*first, correct=False)], [answer(*second)])) == ([1.0] if pairs else [])


def test_equal_pixels_under_several_names_all_count(compared):
    (panel,) = compared(
        [answer("a", "x"), answer("b", "x"), answer("c", "y", False)],
        [answer(name, content, benchmark="theirs") for name, content in ("dx", "ex", "fy")],
    )
    first, gap = headline(panel).rows[0], from_first(panel)[1]
    assert (first.score.puzzles, first.score.accuracy, gap.mean) == pytest.approx((3, 2 / 3, 1 / 3))


def test_predictions_without_content_take_it_from_their_puzzles(vcog, tmp_path):
    for seed in (1, 2):
        vcog("generate", "count=3", f"seed={seed}", "cell_size=64", f"output={tmp_path / f'set{seed}'}")
        output = tmp_path / "scores" / str(seed)
        vcog("eval", "model=random", f"data.source={tmp_path / f'set{seed}'}", "eval.split=all", f"output={output}")
        old = [p.model_copy(update={"content": None}) for p in read_predictions(output)]
        write_predictions(output / "predictions.jsonl", old)
    shutil.copytree(tmp_path / "scores" / "1", tmp_path / "scores" / "3")
    found = panels(gather([tmp_path / "scores"], kept_puzzles).entries)
    assert [[s.entries[0].folder.name for s in panel.series] for panel in found] == [["1", "3"], ["2"]]


def test_figures_are_of_unseen_puzzles(compared, vcog, tmp_path):
    def responder(right, seen):
        return [
            answer(n, n, n in right, seen=n in seen, level=level) for n, level in zip("abcd", (1, 2, 3, 3), strict=True)
        ]

    (panel,) = compared(responder("ac", seen="a"), responder("abcd", seen="b"), responder("a", seen="abcd"))
    (first, _, third), gap = headline(panel).rows, from_first(panel)[1]
    assert (first.score.accuracy, first.score.including_seen, third.score.accuracy) == pytest.approx(
        (1 / 3, 1 / 2, 1 / 4)
    )
    assert (gap.mean, gap.basis) == (0.5, "on the 2 puzzles that neither saw")
    assert [len(trace.points) for trace in charts.by_group(panel).traces] == [2, 2, 3]
    vcog("report", tmp_path, f"output={tmp_path / 'report.html'}")
    page = (tmp_path / "report.html").read_text()
    assert "on 3 unseen puzzles; 50.0 with the 1 seen" in page and "every puzzle was seen in training" in page


def test_a_studys_table_is_of_unseen_puzzles(vcog, source, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "title: Mine\nseeds: [0]\nby_level: true\nmodels: {guess: {responder: random}, solver: {responder: solver}}"
    )
    words = ["study", tmp_path / "mine.yaml", f"data.source={source}", f"output={tmp_path / 'out'}"]
    vcog(*words)
    folder = tmp_path / "out" / "evals" / "solver-seed0"
    seen = [p.model_copy(update={"seen": p.level == 1}) for p in read_predictions(folder)]
    write_predictions(folder / "predictions.jsonl", seen)
    guesses = [p.correct for p in read_predictions(folder.with_name("guess-seed0")) if p.level == 2]
    printed = vcog(*words, "only=guess")
    records = json.loads((tmp_path / "out" / "mine.study.json").read_text())["table"]["records"]
    solver = [record for record in records if record["row"] == "solver"]
    assert [record["test"] for record in solver] == ["Generated", "Generated, level 2"]
    assert solver[0]["difference"] == pytest.approx(1 - sum(guesses) / len(guesses))
    assert solver[0]["puzzles"] == len(guesses) and f"on the {len(guesses)} puzzles that neither saw" in printed


def test_ravens_variants_have_titles_and_configurations(compared):
    layouts = ("Center", "L-R")
    found = compared([answer(f"{n}/{v}", n + v, benchmark=v, layout=n) for v in ("i-raven", "theirs") for n in layouts])
    assert [panel.title for panel in found] == ["I-RAVEN", "theirs"]
    assert [[tick.text for tick in charts.by_group(panel).x_ticks] for panel in found] == [list(layouts)] * 2
