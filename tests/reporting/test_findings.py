"""What a report leads with, and what it prints."""

import json
import random
import shutil

import pytest
from answered import answer

from vcog_train.evaluation.importers import read_predictions
from vcog_train.evaluation.predictions import write_predictions
from vcog_train.workflows.report import report
from vcog_train.workflows.score import score
from vcog_train.workflows.study import study

ABLATION = """
title: Does it help?
seeds: [0, 1]
by_level: true
models:
  guess: {responder: random, label: Guessing}
  control: {responder: options-only, label: '=Control'}
  solver: {responder: solver, label: Solver, against: control}
"""


@pytest.fixture(scope="module")
def written(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    (folder / "mine.yaml").write_text(ABLATION)
    return study(folder / "mine.yaml", folder / "out", {"data.source": source, "eval.split": "all"})


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written.folder, tmp_path / "deep" / "down" / "out")


def answers(comparison):
    return [finding.answer for question in comparison.questions for finding in question.findings]


def edit_record(folder, change):
    record = json.loads((folder / "mine.study.json").read_text())
    change(record)
    (folder / "mine.study.json").write_text(json.dumps(record))


ASKED = ['On Generated, "Solver" scores higher than "=Control".']


def test_a_study_leads_with_the_comparison_that_it_names(written):
    comparison, gap = report(written), written.rows[2].difference
    assert comparison.title == "Does it help?" and answers(comparison) == ASKED and not comparison.notices
    figures = f"{100 * gap.mean:+.1f} points ({100 * gap.interval[0]:+.1f} to {100 * gap.interval[1]:+.1f})"
    assert figures in comparison.questions[0].findings[0].evidence
    assert comparison.tables[0] == written.table


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"difference_low": -0.04}, ['no difference is shown between "Solver" and "=Control"', "includes zero"]),
        ({"difference_low": -0.3, "difference_high": -0.1}, ['"Solver" scores lower than "=Control".']),
        ({"no_answer": 0.1}, ['"Solver" gave no answer to 10.0%']),
        ({"difference_low": -0.3, "difference_high": -0.1, "no_answer": 1.0}, ["does not show better reasoning"]),
        ({"chance": 0.99}, ["Neither is shown to beat chance"]),
    ],
)
def test_a_finding_says_what_it_does_not_show(changes, said, folder):
    edit_record(folder, lambda record: record["table"]["records"][2].update(changes))
    (finding,) = report(folder).questions[0].findings
    assert all(words in f"{finding.answer} {finding.evidence}" for words in said)


def test_a_study_that_names_no_rival_asks_about_every_row(folder):
    edit_record(folder, lambda record: [each.update(against_stated=False) for each in record["table"]["records"]])
    assert len(answers(report(folder))) == 2


def test_a_study_asks_about_each_models_protocols(source, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "title: Mine\nseeds: [0]\nmodels: {a: {responder: random}, b: {responder: options-only, against: a}}\n"
        "protocols: {plain: {}, blank: {settings: {eval.blank_matrix: true}}}"
    )
    said = answers(report(study(tmp_path / "mine.yaml", tmp_path / "out", {"data.source": source})))
    pairs = [["a, blank", "a, plain"], ["b, plain", "a, plain"], ["b, blank", "b, plain"]]
    assert [sentence.split('"')[1::2] for sentence in said] == pairs


def test_changes_without_intervals_show_nothing(tmp_path):
    (tmp_path / "table6.csv").write_text(
        "task,metric,questions,label,seeds,score,seed_sd,change,paper,paper_label,paper_differs\n"
        "POPE,f1,9,Base,1,80.0,,,,,\nPOPE,f1,9,Tuned,1,75.0,,-5.0,88.71,Theirs,model\n"
    )
    comparison = report(tmp_path)
    (said,) = answers(comparison)
    assert said.startswith('"Tuned" is higher on 0 and lower on 1') and said.endswith("no difference is shown.")
    assert comparison.tables[0].rows[1][-2:] == ["-5.00", "88.71 (Theirs; not comparable: other model)"]


def test_a_record_of_the_first_release_gives_the_same_finding(folder):
    def age(record):
        record["format"] = 1
        for each in record["table"]["records"]:
            for key in ("against_stated", "seen", "all_seen", "including_seen", "in_format", "difference_basis"):
                del each[key]

    edit_record(folder, age)
    assert answers(report(folder)) == ASKED


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_study_without_its_record_is_read_from_its_table(is_flat, written, folder, vcog):
    (folder / "mine.study.json").unlink()
    for cell in list(folder.glob("evals/*")) if is_flat else ():
        cell.rename(folder / cell.name)
    comparison = report(folder)
    assert comparison.title == "Does it help?" and answers(comparison) == ASKED
    assert [table.markdown() for table in comparison.tables] == [table.markdown() for table in report(written).tables]
    assert "out/mine.study.json is missing" in vcog("report", folder)


def test_a_study_with_no_table_at_all_is_named(folder):
    for path in folder.glob("mine.*"):
        path.unlink()
    comparison = report(folder)
    assert len(comparison.entries) == 6 and "No study's table in out has control-seed0" in comparison.notices[0]


def test_nothing_under_a_folder_is_dropped_in_silence(folder, tmp_path):
    cells = folder / "evals"
    shutil.copytree(cells / "guess-seed0", cells / "late-seed0")
    shutil.copytree(cells / "guess-seed0", cells / "solver-seed0" / "inner")
    shutil.rmtree(cells / "guess-seed1")
    (cells / "control-seed1" / "predictions.jsonl").unlink()
    for name in ("foreign/metrics.json", "other/run.json", "stopped/unfinished/0.jsonl", "raw/predictions.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("{}")
    (tmp_path / "loop").symlink_to(tmp_path)
    comparison = report(tmp_path)
    notices = " ".join(comparison.notices)
    assert all(name in notices for name in ("late-seed0", "guess-seed1", "foreign", "other", "stopped", "raw"))
    assert {"late-seed0", "inner"} < {entry.folder.name for entry in comparison.entries}
    assert comparison.unpaired.column("responder") == ["=Control, seed 1"] and answers(comparison)[:1] == ASKED
    assert str(tmp_path) not in report(tmp_path, tmp_path / "page.html").read_text()


def test_a_table_that_its_replies_no_longer_give_is_pointed_out(folder):
    cell = folder / "evals" / "solver-seed0"
    write_predictions(cell / "predictions.jsonl", read_predictions(folder / "evals" / "guess-seed0"))
    assert "Solver on Generated has 100.0% there" in report(folder).notices[0]


def test_without_a_study_each_responder_is_set_beside_the_control(written):
    cells = [written.folder / "evals" / f"{name}-seed0" for name in ("guess", "control", "solver")]
    comparison, predictions = report(cells), read_predictions(cells[0])
    (said,) = answers(comparison)
    assert said.startswith('On Generated, "solver" scores above the options-only control; "random" is not shown')
    guess, control, _ = comparison.tables[0].records
    expected = sum(p.correct - (p.options_only == p.answer) for p in predictions) / len(predictions)
    assert guess["difference"] == pytest.approx(expected) and control["difference"] is None


def test_where_the_control_does_not_apply_the_baseline_is_chance():
    comparison = report(score([answer(str(n), str(n), n > 0, option_count=5) for n in range(20)]))
    assert answers(comparison) == ['On custom, "predictions" scores above chance.']
    assert comparison.tables[0].records[0]["difference"] == pytest.approx(0.95 - 0.2)


def test_the_command_prints_the_comparison_and_writes_nothing(written, vcog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = vcog("report", written.folder)
    assert printed.index(ASKED[0]) < printed.index("| Responder") and "Difference from the options-only" in printed
    assert "Solver: the symbolic solver" in printed and not list(tmp_path.iterdir())


def test_rows_take_the_users_labels_everywhere(written, vcog):
    printed = vcog("report", written.folder, "title=Ours", "label.solver=The rules", "label.guess-seed0=A die")
    assert printed.startswith("Ours\n") and '"The rules" scores higher' in printed
    assert "Solver" not in printed and "| Guessing" not in printed and "from A die" in printed
    cell = written.folder / "evals" / "guess-seed0"
    assert "| A die" in vcog("report", cell, f"label.{cell}=A die")
    assert "The rows are: Guessing; =Control; Solver" in vcog("report", written.folder, "label.slver=x", fails=True)
    assert "is empty" in vcog("report", cell, "label.random=", fails=True)
    assert "unknown setting 'titel'" in vcog("report", cell, "titel=x", fails=True)


def test_only_a_bias_that_luck_cannot_explain_is_flagged():
    def bias(seed, choose):
        draw = random.Random(seed)
        pairs = [(choose(draw), draw.choice("ABCDEFGH")) for _ in range(35)]
        predictions = [
            answer(str(n), str(n), chosen == key, order=range(8), answer=key).model_copy(update={"predicted": chosen})
            for n, (chosen, key) in enumerate(pairs)
        ]
        table = report(score(predictions)).tables[0]
        assert ("Letter bias" in table.header) == any(note.startswith("Letter bias: ") for note in table.notes)
        return table.records[0]["letter_bias"], table.rows[0][-1] if "Letter bias" in table.header else None

    guesses = [bias(seed, lambda draw: draw.choice("ABCDEFGH")) for seed in range(20)]
    assert max(share for share, _ in guesses) > 0.25 and not any(flag for _, flag in guesses)
    assert bias(0, lambda draw: draw.choice("CCCF"))[1].endswith("towards C")


def test_equal_names_are_told_apart(written, tmp_path):
    cell = written.folder / "evals" / "guess-seed0"
    other = shutil.copytree(cell, tmp_path / "again")
    assert report([cell, other]).tables[0].column("responder") == ["random (guess-seed0)", "random (again)"]
    relabelled = report([cell, other], labels={"random (again)": "Again"})
    assert relabelled.tables[0].column("responder") == ["random", "Again"]


def test_bad_arguments_write_nothing_and_only_a_report_is_replaced(vcog, written, tmp_path):
    page, cell = tmp_path / "page.html", written.folder / "evals" / "guess-seed0"
    assert "holds no finished evaluation" in vcog("report", cell, tmp_path, f"output={page}", fails=True)
    assert "vcog score" in vcog("report", cell / "predictions.jsonl", f"output={page}", fails=True)
    assert ".html" in vcog("report", cell, f"output={tmp_path / 'page.pdf'}", fails=True)
    assert not list(tmp_path.iterdir())
    vcog("report", cell, f"output={page}")
    vcog("report", cell, f"output={page}")
    page.write_text("mine")
    assert "is not a report" in vcog("report", cell, f"output={page}", fails=True)
    assert page.read_text() == "mine"
