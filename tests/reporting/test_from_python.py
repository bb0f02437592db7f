import importlib

import pytest

from vcog_train.errors import UserError
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.report import report


def test_evaluations_are_reported_with_or_without_a_folder(source, tmp_path):
    guess, solver = evaluate("random", source), evaluate("solver", source, tmp_path / "solver")
    page = report([guess, solver, str(solver.folder), guess], str(tmp_path / "page.html")).read_text()
    assert f"{100 - 100 * guess.metrics.benchmarks['generated'].accuracy:+.1f}" in page
    assert page.count('"name":"random"') == page.count('"name":"solver"') == 1
    assert report(solver, tmp_path / "a.html").read_text() == report(solver.folder, tmp_path / "b.html").read_text()


def test_equal_names_without_folders_are_told_apart(source, tmp_path):
    results = [evaluate("random", source, settings={"seed": seed}) for seed in (0, 1)]
    page = report(results, tmp_path / "page.html").read_text()
    assert "random (evaluation 1)" in page and "random (evaluation 2)" in page and page.count('"matrix":') == 7


def test_nothing_to_report_is_refused(tmp_path):
    with pytest.raises(UserError, match="at least one"):
        report([], tmp_path / "page.html")


@pytest.mark.parametrize(("command", "name"), [("export", "export"), ("report", "write_report")])
def test_the_command_line_holds_no_function_of_the_interface(command, name):
    assert not hasattr(importlib.import_module(f"vcog_train.cli.{command}"), name)
