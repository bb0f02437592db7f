"""Predictions from other tools: tables, and joining them to their source."""

import csv
import json
from dataclasses import replace

import pytest
from exams import metrics, rows, scores

import vcog_train
from vcog_train.data_prep.sources import read_source
from vcog_train.errors import UserError
from vcog_train.evaluation.importers import read_predictions
from vcog_train.puzzles.options import Text, drawn
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.workflows.report import kept_puzzles

VLMEVALKIT = (
    "index,question,A,B,C,D,answer,category,prediction,hit\n"
    '1,Which?,ring,star,kite,,B,shape,"Each row turns.\nSo, the answer is B.",0\n'
    "2,Which?,ring,star,kite,moon,D,shape,moon,0\n"
    "3,Which?,one,two,,,A,count,,1\n"
    "4,Which?,one,two,,,A,,Failed to obtain answer via API. ,1\n"
)


@pytest.fixture(scope="module")
def puzzles(source):
    return vcog_train.load_puzzles(source, "test", {"data.reasoning": "none"})


@pytest.fixture
def table(tmp_path):
    def save(records, name="tool.csv"):
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]), delimiter="\t" if name.endswith("tsv") else ",")
            writer.writeheader()
            writer.writerows(records)
        return tmp_path / name

    return save


def right(puzzles, **more):
    return [{"id": puzzle.id, "prediction": LETTERS[puzzle.key], **more} for puzzle in puzzles]


@pytest.mark.parametrize(
    "text",
    [
        VLMEVALKIT,
        VLMEVALKIT.replace(",", "\t"),
        "\ufeffResults;;\r\n\r\n" + VLMEVALKIT.replace(",", ";").replace("index", " Index").replace("\n", "\r\n"),
    ],
)
def test_vlmevalkits_results_are_marked_again(text, tmp_path):
    (tmp_path / "tool.csv").write_bytes(text.replace("So,", "So").replace("So;", "So").encode())
    result = vcog_train.score(tmp_path / "tool.csv", settings={"data.benchmark": "mine"})
    found = [(p.id, p.predicted, p.status, p.option_count) for p in result.predictions]
    assert found == [("1", "B", "ok", 3), ("2", "D", "ok", 4), ("3", None, "unparsed", 2), ("4", None, "error", 2)]
    assert result.metrics.benchmarks["mine"].chance == pytest.approx((1 / 3 + 1 / 4 + 1) / 4)
    assert "category  count: 0/1   shape: 2/2   (none): 0/1" in str(result)


def test_numbers_need_to_be_told_where_they_start(table):
    path = table([{"id": 1, "prediction": 2, "answer": "2.0"}, {"id": 2, "prediction": 1, "answer": 3}])
    with pytest.raises(UserError, match=r"(?s)line 2.*data\.answer_base.*line 3"):
        vcog_train.score(path)
    result = vcog_train.score(path, settings={"data.answer_base": 1, "data.option_count": 5})
    assert [(p.predicted, p.answer) for p in result.predictions] == [("B", "B"), ("A", "C")]
    assert result.metrics.benchmarks["custom"].chance == 0.2


def test_our_own_predictions_come_back_from_a_spreadsheet(puzzles, table):
    settings = {"eval.samples": 2, "eval.rounds": 2}
    result = vcog_train.evaluate(lambda messages: "<answer>B</answer>", puzzles[:2], settings=settings)
    assert read_predictions(table([p.model_dump() for p in result.predictions])) == result.predictions


def test_a_source_gives_what_an_evaluation_has(source, table, vcog, tmp_path):
    first, second = tmp_path / "ours", tmp_path / "theirs"
    vcog("eval", "model=random", f"data.source={source}", f"output={first}")
    theirs = [{"index": p["id"], "order": p["order"], "prediction": p["predicted"]} for p in rows(first)]
    vcog("score", table(theirs, "tool.tsv"), f"data.source={source}", f"output={second}")
    assert scores(second) == {key: value for key, value in scores(first).items() if key != "in_format"}
    assert metrics(second)["data"] == metrics(first)["data"]
    assert [p.content for p in kept_puzzles(second)] == [p["content"] for p in rows(first)]
    vcog("report", second, f"output={tmp_path / 'page.html'}")
    assert "UklGR" in (tmp_path / "page.html").read_text()  # how a WebP picture begins


def test_without_an_order_letters_count_the_sources_own(source, puzzles, table):
    result = vcog_train.score(table(right(puzzles)), puzzles=source)
    assert result.metrics.benchmarks["generated"].correct == 7 and "source's own order" in str(result)
    numbered = [{"id": p.id, "answer": p.key + 1, "predicted": 1} for p in puzzles]
    assert {p.predicted for p in vcog_train.score(table(numbered), puzzles=source).predictions} == {"A"}


def test_puzzles_with_no_prediction_are_named_and_counted(source, puzzles, table, vcog, tmp_path):
    path = table(right(puzzles[2:]))
    printed = vcog("score", path, f"data.source={source}", f"output={tmp_path / 'out'}")
    assert "no prediction for 2 of its 7" in printed and "counted as wrong, it is 71.4%" in printed
    assert metrics(tmp_path / "out")["data"]["unanswered"] == [puzzle.id for puzzle in puzzles[:2]]
    assert "for 15 of its 20" in vcog("score", path, f"data.source={source}", "eval.split=all")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "nowhere"}, "the source has no puzzle 'nowhere'"),
        ({"answer": "Z"}, "but the source's key of"),
        ({"order": "1 0"}, "'order' lists 2 options"),
        ({"content": "other"}, "is another puzzle"),
    ],
)
def test_every_row_that_disagrees_with_the_source_is_named(change, message, source, puzzles, table, vcog, tmp_path):
    records = right(puzzles, answer="", order="", content="")
    path = table([records[0] | change, records[1], records[2] | change])
    error = vcog("score", path, f"data.source={source}", f"output={tmp_path / 'out'}", fails=True)
    assert error.count(message) == 2 and "line 2" in error and "line 4" in error
    assert not (tmp_path / "out").exists()


def test_letters_in_an_order_that_the_file_does_not_give_are_refused(source, puzzles, table):
    shuffled = [
        record | {"answer": LETTERS[(p.key + 1) % 4]} for record, p in zip(right(puzzles), puzzles, strict=True)
    ]
    with pytest.raises(UserError, match=r"(?s)7 rows cannot be used.*give that as 'order'"):
        vcog_train.score(table(shuffled), puzzles=source)


def test_a_setting_of_a_source_needs_one(puzzles, table, vcog):
    assert "needs data.source" in vcog("score", table(right(puzzles)), "eval.split=all", fails=True)
    assert "no effect" in vcog("score", table(right(puzzles)), "eval.samples=2", fails=True)
    assert "or the puzzles as data.source=" in vcog("score", table(right(puzzles)), fails=True)


def test_two_sets_may_share_ids_also_as_a_spreadsheet_saves_them(source, table):
    def own_set(name, part):
        fields = {"A": "ring", "B": "star", "C": "kite", "answer": "B", "category": name}
        return table([{"id": f"00{n}", "image": p.matrix.path, **fields} for n, p in enumerate(part)], f"{name}.csv")

    stored = read_source(str(source)).puzzles
    sets = [own_set("a", stored[:2]), own_set("b", stored[2:4])]
    records = [{"id": n, "benchmark": name, "prediction": name} for n in range(2) for name in "AB"]
    result = vcog_train.score(table(records), puzzles=sets)
    assert {name: score.correct for name, score in result.metrics.benchmarks.items()} == {"a": 0, "b": 2}
    assert [(p.id, p.category) for p in result.predictions[:2]] == [("000", "a"), ("000", "b")]
    with pytest.raises(UserError, match="could be '000' of a or '000' of b"):
        vcog_train.score(table([{"id": 0, "prediction": "A"}]), puzzles=sets)
    evaluated = vcog_train.evaluate("random", sets)
    assert vcog_train.score(evaluated.predictions, puzzles=sets).metrics.benchmarks == evaluated.metrics.benchmarks


def test_the_control_does_not_apply_to_composites_and_texts(puzzles, table):
    texts = tuple(map(Text, ["3", "1", "7"]))
    common = {"benchmark": "mine", "own_set": True, "key": 2, "descriptions": None, "scenes": None}
    mine = [replace(puzzles[0], options=drawn(6), **common), replace(puzzles[1], options=texts, **common)]
    path = table([{"id": mine[0].id, "prediction": "(F)"}, {"id": mine[1].id, "prediction": "7"}])
    result = vcog_train.score(path, puzzles=mine)
    assert [p.predicted for p in result.predictions] == ["F", "C"]
    assert result.metrics.benchmarks["mine"].chance == 0.25 and result.metrics.benchmarks["mine"].options_only is None
    assert "the options-only control does not apply: 2 of 2" in str(result)
    assert "does not apply to mine" in vcog_train.report(result, path.with_suffix(".html")).read_text()


def test_scores_are_broken_down_by_what_a_set_states(tmp_path):
    levels, templates = ["hard", "easy", "10", 2, "medium", "Easy."], ["t10", "t2", "t2", "t10", "t2", "t2"]
    records = [
        {"id": n, "answer": "A", "predicted": "AB"[n % 2], "level": levels[n], "template": templates[n]}
        | {"split": "test" if n else "validation", "category": "odd" if n % 2 else "even"}
        for n in range(6)
    ]
    (tmp_path / "tool.jsonl").write_text("\n".join(map(json.dumps, records)))
    result = vcog_train.score(tmp_path / "tool.jsonl")
    printed, page = str(result), vcog_train.report(result, tmp_path / "page.html").read_text()
    assert page.index("level medium") < page.index("level hard") and "category odd" in page
    assert "level  easy: 0/2   medium: 1/1   hard: 1/1   2: 0/1   10: 1/1" in printed
    assert "split  test: 2/5   validation: 1/1" in printed and "template  t2: 2/4   t10: 1/2" in printed
