import json

import pytest
from exams import metrics, rows

from vcog_train.evaluation.importers import read_predictions

OURS = [
    {"id": "md_tf1_1_M_ss3", "order": [2, 0, 1, 3], "predicted": "B", "answer": "B", "reply": "Café"},
    {"id": "pd_tf1_2_M_ss1", "order": [0, 1, 2, 3], "reply": "<answer>C</answer>", "answer": "A", "correct": True},
    {"id": "pd_tf1_3_M_ss2", "predicted": "A", "answer": "A", "status": "truncated"},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in OURS)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "saved.jsonl"
        path.write_bytes((text if isinstance(text, str) else "\n".join(map(json.dumps, text))).encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        json.dumps(OURS, indent=2),
        LINES.replace("[2, 0, 1, 3]", '["2", "0", "1", "3"], "benchmark": "MaRs"'),
        LINES.replace('"B"', '" b "').replace('"A"', '"a"').replace("truncated", "Truncated"),
        LINES.replace('"predicted": "B"', '"Predicted": "(B)"').replace('"id"', '"level": "", "ID"'),
    ],
)
def test_files_are_read_as_people_save_them_and_marked_again(text, saved):
    assert {p.benchmark for p in read_predictions(saved(text))} == {"mars"}
    found = [(p.template, p.predicted, p.correct, p.status) for p in read_predictions(saved(text))]
    assert found == [("mars-1", "B", True, "ok"), ("mars-2", "C", False, "ok"), ("mars-3", None, False, "truncated")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": "E"}, "line 2: the answer 'E' is not among the options A to D"),
        ({"answer": None}, "'answer' is missing"),
        ({"order": []}, "'order' must list each option once"),
        ({"order": [1, 2, 3, 4]}, "counted from 0"),
        ({"predicted": 2}, "could count from 0 or 1"),
        ({"status": "fine"}, "'status' is not valid"),
        ({"format": 3}, "upgrade"),
        ({"id": OURS[0]["id"]}, "appears twice"),
        ({"protocol": "blank matrix"}, "no one score"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_written(change, message, saved, vcog, tmp_path):
    assert message in vcog("score", saved([OURS[0], OURS[1] | change]), f"output={tmp_path / 'out'}", fails=True)
    assert not (tmp_path / "out").exists()


def test_the_authors_files_name_options_by_file(saved):
    mars = {"id": "pd_tf2_78_M_ss1", "groundtruth": "tf2_78_T1_ss1_pd.jpeg", "answer": "x\\TF2_78_T1_ss1_pd.JPEG"}
    alien = {"id": "pd_tf2_7_M_ss1", "groundtruth": "tf2_7_T1_ss1_pd.jpeg", "answer": "tf2_78_T1_ss1_pd.jpeg"}
    raven = {"id": "center_single_RAVEN_7_val", "groundtruth": "3.jpeg", "answer": "2.jpeg"}
    found = [(p.benchmark, p.correct, p.status) for p in read_predictions(saved([mars, alien, raven]))]
    assert found == [("mars", True, "ok"), ("mars", False, "unparsed"), ("raven", False, "ok")]


def test_scoring_an_evaluation_again_gives_its_metrics(source, vcog, tmp_path):
    first, second = tmp_path / "random.v1", tmp_path / "again"
    vcog("eval", "model=random", f"data.source={source}", "eval.rotations=true", f"output={first}")
    vcog("score", first, f"output={second}")
    assert metrics(second)["benchmarks"] == metrics(first)["benchmarks"] and rows(second) == rows(first)
    assert (metrics(second)["model"], metrics(second)["protocol"]) == ("random.v1", "rotations")


def test_the_papers_table_8(real_data, vcog):
    printed = vcog("score", real_data / "tables" / "gpt4o-0shot-marsvqa.json")
    assert "145/480" in printed and "1: 52/90   2: 26/96   3: 23/84   4: 14/72   5: 30/138" in printed
