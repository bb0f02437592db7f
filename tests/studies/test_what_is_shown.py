"""What a study's tables and its report say of a responder, and which puzzles its rows are scored on."""

import csv
import json
import re

import pytest
from api_server import serve

from vcog_train.errors import UserError
from vcog_train.workflows.generate import generate
from vcog_train.workflows.report import report
from vcog_train.workflows.study import study

PRIVATE = "openai:/home/alice/secret_project/tuned"


def design(tmp_path, models):
    (tmp_path / "mine.yaml").write_text(f"title: Mine\nseeds: [0]\nmodels: {models}")
    return str(tmp_path / "mine.yaml")


def test_keeping_to_the_format_stands_beside_the_score(source, tmp_path):
    def respond(request):
        return "<answer>A</answer>" if request.body["model"] == "strict" else "The answer is A."

    mine = design(tmp_path, "{strict: {responder: 'openai:strict'}, loose: {responder: 'openai:loose'}}")
    with serve(respond) as server:
        result = study(mine, tmp_path / "out", {"data.source": source, "api": {"base_url": server.url("openai")}})
    strict, loose = (row.score for row in result.rows)
    assert strict.accuracy == loose.accuracy > 0 and (strict.in_format, loose.in_format) == (1, 0)
    column = result.table.header.index("In format")
    assert [row[column] for row in result.table.rows] == ["100.0", "0.0"] and "| In format |" in str(result)
    with (result.folder / "mine.csv").open() as file:
        assert [row["in_format"] for row in csv.DictReader(file)] == ["1.0", "0.0"]
    scores = report(result, tmp_path / "page.html").read_text().split('<table class="scores">')[1].split("</table>")[0]
    assert re.findall(r'"In format"><span class="figure">(.*?)<', scores) == ["100.0", "0.0"]


@pytest.mark.parametrize(
    ("models", "settings"),
    [
        ("{base: {}}", {"model": PRIVATE}),
        (f"{{served: {{responder: '{PRIVATE}'}}}}", {}),
        ("{guess: {responder: random}}", {"also": [PRIVATE, "openai:/home/alice/other/tuned"]}),
    ],
)
def test_a_served_models_path_is_in_no_table_name_or_report(models, settings, source, tmp_path):
    output = tmp_path / "out"
    with serve(lambda request: "<answer>A</answer>") as server:
        settings |= {"data.source": source, "data.limit": 2, "api.base_url": server.url("openai")}
        result = study(design(tmp_path, models), output, settings)
    page = report(result, output / "page.html")
    assert "openai:tuned" in str(result) and "openai:tuned" in page.read_text()
    for path in output.rglob("*"):
        found = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        assert not re.search(b"alice|secret_project", found), path


def test_a_path_that_the_first_release_stored_stays_out_of_a_new_report(source, tmp_path):
    output = study(design(tmp_path, "{guess: {responder: random}}"), tmp_path / "out", {"data.source": source}).folder
    record = json.loads((output / "mine.study.json").read_text())
    record["cells"][0]["label"] = record["table"]["rows"][0][1] = PRIVATE
    record["table"]["records"][0]["label"] = PRIVATE
    record["table"]["notes"].append(f"{PRIVATE}: {PRIVATE}.")
    (output / "mine.study.json").write_text(json.dumps(record | {"format": 1}))
    metrics = output / "evals" / "guess-seed0" / "metrics.json"
    metrics.write_text(json.dumps(json.loads(metrics.read_text()) | {"format": 1, "model": PRIVATE}))
    for folder in (output, metrics.parent):
        page = report(folder, tmp_path / "page.html").read_text()
        assert "openai:tuned" in page and "alice" not in page


def test_all_rows_answer_the_held_out_part_of_a_users_set_that_is_trained_on(tiny_model, tmp_path):
    for number, puzzle in enumerate(generate(count=12, cell_size=32)):
        folder = tmp_path / "mine" / f"p{number}"
        for part in ("question", "choice", "answer"):
            (folder / part / "image").mkdir(parents=True)
        puzzle.matrix.load().save(folder / "question" / "image" / "matrix.png")
        for letter, option in zip("abcd", puzzle.options, strict=True):
            option.load().save(folder / "choice" / "image" / f"{letter}.png")
        puzzle.options[puzzle.key].load().save(folder / "answer" / "image" / f"{'abcd'[puzzle.key]}.png")
    settings = {"model": tiny_model(), "data.source": tmp_path / "mine", "data.reasoning": "none", "image_size": 56}
    settings |= {"train.max_steps": 1, "train.precision": "fp32", "eval.max_new_tokens": 2, "also": "random"}
    result = study(design(tmp_path, "{base: {}, tuned: {train: true}}"), tmp_path / "out", settings)
    files = list(result.folder.glob("evals/*/predictions.jsonl"))
    (asked,) = {frozenset(json.loads(line)["content"] for line in path.read_text().splitlines()) for path in files}
    assert len(files) == 3 and 0 < len(asked) < 12
    assert all(row.difference for row in result.rows[1:]) and not any(row.score.seen for row in result.rows)


def test_rows_that_are_left_out_may_be_the_same_experiment(source, tmp_path):
    mine = design(tmp_path, "{a: {settings: {model: random}}, b: {settings: {model: options-only}}}")
    (row,) = study(mine, tmp_path / "out", {"model": "solver", "only": "a", "data.source": source}).rows
    assert row.score.accuracy == 1


def test_a_model_is_refused_where_every_row_has_its_own(source, tmp_path):
    with pytest.raises(UserError, match="model has no effect"):
        study(design(tmp_path, "{guess: {responder: random}}"), tmp_path / "out", {"model": "solver"})
