"""An evaluation that is repeated after its table was edited."""

import pytest
from api_server import serve
from exams import rows, served
from tabled import own_rows, write_rows

from vcog_train.errors import UserError
from vcog_train.workflows.evaluate import evaluate


@pytest.mark.parametrize("column", ["category", "level", "template", "question"])
def test_scores_follow_an_edited_column(column, tmp_path):
    table, output = tmp_path / "mine.csv", tmp_path / "scores"
    write_rows(table, own_rows(4, **{column: "one"}))
    before = evaluate("random", table, output=output)
    write_rows(table, own_rows(4, **{column: lambda n: f"kind {n}"}))
    again, fresh = evaluate("random", table, output=output), evaluate("random", table)
    assert again.predictions == fresh.predictions != before.predictions
    assert again.metrics.benchmarks == fresh.metrics.benchmarks


def test_a_set_takes_its_new_name(tmp_path):
    table, output = write_rows(tmp_path / "mine.csv", own_rows(2)), tmp_path / "scores"
    evaluate("random", table, output=output)
    renamed = evaluate("random", table, output=output, settings={"data.benchmark": "ours"})
    assert list(renamed.metrics.benchmarks) == ["ours"]


def test_an_unchanged_table_is_not_scored_again(tmp_path):
    table, output = write_rows(tmp_path / "mine.csv", own_rows(2, level="02", category=1)), tmp_path / "scores"
    evaluate("random", table, output=output)
    evaluate("random", table, output=output)
    assert not (output / "superseded").exists()


def test_other_puzzles_are_refused_in_plain_words(tmp_path):
    table, output = write_rows(tmp_path / "mine.csv", own_rows(2)), tmp_path / "scores"
    evaluate("random", table, output=output)
    with pytest.raises(UserError, match="another set or order of puzzles"):
        evaluate("random", write_rows(table, own_rows(3)), output=output)


def test_replies_are_bought_once_and_never_stand_for_another_question(vcog, tmp_path):
    table, output = write_rows(tmp_path / "mine.csv", own_rows(2, category="old")), tmp_path / "scores"
    with serve(lambda request: "<answer>A</answer>") as server:
        words = served(server, table, output)
        vcog(*words)
        write_rows(table, own_rows(2, category="new"))
        vcog(*words)
        assert [row["category"] for row in rows(output)] == ["new", "new"]
        write_rows(table, own_rows(2, category="new", question="Which does not fit?"))
        assert "another wording" in vcog(*words, fails=True)
    assert len(server.requests) == 2
