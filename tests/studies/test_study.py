import csv
import gc
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from tiny_others import save_matcher

from vcog_train.config import Data, bundled, load_recipe
from vcog_train.data_prep.selection import select
from vcog_train.evaluation.paired import difference
from vcog_train.studies.formats import Table
from vcog_train.studies.specification import load_study

SCORING = ["seeds=0", "data.limit=2", "image_size=56", "eval.max_new_tokens=2", "eval.likelihood=false"]
TRAINING = ["train.max_steps=1", "train.batch_size=2", "train.precision=fp32", "lora.rank=2"]


def read_table(output, name):
    with (output / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Studies in one folder share their runs."""
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def study(vcog, tiny_model, source):
    def run(name, output, *more, **options):
        quick = SCORING if name in ("table3", "table8") else SCORING + TRAINING
        words = [f"output={output}", f"model={tiny_model()}", f"data.source={source}", *quick, *more]
        return vcog("study", name, *words, **options)

    return run


ROWS = {"table2": 2, "table3": 7, "table4": 3, "table5": 8, "table8": 1, "leakage": 2, "vision": 2}


def test_every_bundled_study_is_tested():
    assert set(bundled("study")) == {*ROWS, "table6", "grpo"}  # in test_forgetting.py and test_grpo.py


@pytest.mark.parametrize("name", ROWS)
def test_a_bundled_study_runs(name, study, shared, tmp_path):
    printed = study(name, shared, *([f"eval.matcher={save_matcher(tmp_path)}"] if name == "table5" else []))
    rows = read_table(shared, name)
    assert len({row["row"] for row in rows}) == ROWS[name]
    assert all(row["chance"] == "0.25" and row["options_only"] for row in rows)
    assert sum(not row["against"] for row in rows) == len({row["test"] for row in rows})
    assert (shared / f"{name}.md").read_text() in printed and (shared / f"{name}.tex").exists()
    cells = json.loads((shared / f"{name}.study.json").read_text())["cells"]
    settings = [json.loads((shared / cell["folder"] / "metrics.json").read_text())["settings"] for cell in cells]
    asked = [{key: value for key, value in each.items() if key != "adapter"} for each in settings]
    assert len({json.dumps(each) for each in settings}) == len(cells)
    if name == "leakage":
        assert asked[0] == asked[1]
    if name == "table5":
        assert "Descriptions cannot decide" in printed
    if name == "table8":
        assert any("level" in row["test"] for row in rows)


def test_a_finished_run_is_reused_and_no_model_stays_loaded(study, vcog, tiny_model, source, tmp_path):
    from transformers import PreTrainedModel

    def loaded():
        gc.collect()
        return sum(issubclass(type(thing), PreTrainedModel) for thing in gc.get_objects())

    words = [f"model={tiny_model()}", f"data.source={source}", *SCORING[1:-1], *TRAINING]
    vcog("train", *words, f"output={tmp_path / 'own'}")
    output = tmp_path / "study"
    run = shutil.copytree(tmp_path / "own", output / "runs" / "vcog-seed0")
    assert "train.max_steps was 1 and is now 2" in study("table4", output, "train.max_steps=2", fails=True)
    assert not (output / "evals").exists()
    before = loaded()
    assert study("table4", output).count("Finished:") == 1
    assert loaded() <= before
    assert (run / "run.json").read_text() == (tmp_path / "own" / "run.json").read_text()
    written = {path: path.stat().st_mtime_ns for path in output.glob("evals/*/predictions.jsonl")}
    assert "Finished:" not in study("table4", output)
    assert len(written) == 3 and written == {path: path.stat().st_mtime_ns for path in written}


def test_the_ablation_is_the_two_bundled_recipes():
    trained = {cell.row.name: cell.training for cell in load_study("table4", {"seeds": "0"})[1] if cell.training}
    assert trained == {name: load_recipe(name, {}) for name in ("vcog", "vcog_no_reasoning")}


def test_a_users_study_has_means_differences_and_its_own_test_sets(vcog, source, tmp_path):
    (tmp_path / "small.yaml").write_text("extends: vcog\ndata: {generator: {count: 6, cell_size: 64}}")
    (tmp_path / "mine.yaml").write_text(
        "title: Mine\nrecipe: small.yaml\nseeds: [3, 4]\n"
        "models: {guess: {responder: random, label: '=guess'}, solver: {responder: solver}}\n"
        "tests: {own: {}, fresh: {settings: {data.source: generated}}}\n"
        "paper: [{label: Theirs, model: other, beside: solver, scores: {generated: 50}}]\n"
    )
    output = tmp_path / "out"
    printed = vcog("study", tmp_path / "mine.yaml", f"output={output}", f"data.source={source}", "also=options-only")
    guess, solver, control, fresh, *_ = read_table(output, "mine")
    seeds = [json.loads((output / f"evals/guess-own-seed{n}/metrics.json").read_text()) for n in (3, 4)]
    scores = [found["benchmarks"]["generated"]["accuracy"] for found in seeds]
    assert (guess["label"], guess["puzzles"], fresh["puzzles"], solver["accuracy"]) == ("'=guess", "7", "3", "1.0")
    assert float(guess["accuracy"]) == pytest.approx(np.mean(scores), abs=1e-6)
    assert float(guess["seed_sd"]) == pytest.approx(np.std(scores, ddof=1), abs=1e-6)
    assert float(solver["difference"]) == pytest.approx(1 - np.mean(scores), abs=1e-6)
    assert control["accuracy"] == control["options_only"]
    assert "50.00 (Theirs; not comparable: other model, puzzles)" in printed


@pytest.mark.parametrize(
    ("name", "words", "cause"),
    [
        ("table7", [], "neither a file nor one of"),
        ("table4", ["train.max_step=1"], "Did you mean train.max_steps"),
        ("table4", ["seeds=0,0"], "twice"),
        ("table4", ["seeds=a"], "seeds.0 is not valid"),
        ("table4", ["seed=1"], "seeds=0,1,2"),
        ("table4", ["only=vcg"], "no model 'vcg'"),
        ("table4", ["data.think=true"], "the same experiment"),
        ("leakage", ["data.split=paper"], "the same experiment"),
        ("leakage", ["data.source=generated"], "vcog generate"),
        ("table4", ["model=openai:gpt-4o"], "also=openai:gpt-4o"),
        ("table4", ["data.reasoning=file"], "data.annotations"),
        ("table4", ["also=/no/model"], "no model folder"),
        ("table4", ["lmms_eval.limit=1"], "does not use lmms-eval"),
        ("table3", ["model=solver"], "is for language models"),
        ("table3", ["train.epochs=2"], "trains no model"),
        ("table3", ["data.reasoning=none"], "trains no model"),
        ("table3", ["eval.checkpoints=all"], "no cell that takes it"),
        ("table8", ["data.split=paper"], "no cell that takes it"),
        ("table4", ["grpo.group_size=2"], "needs recipe=vcog_grpo"),
    ],
)
def test_a_bad_cell_stops_the_study_before_any_work(name, words, cause, study, tmp_path):
    assert cause in study(name, tmp_path / "out", *words, fails=True)
    assert not (tmp_path / "out").exists()


def test_another_folder_is_left_alone(study, tmp_path):
    (tmp_path / "table4.md").write_text("mine")
    assert "not empty" in study("table4", tmp_path, fails=True)


@pytest.mark.parametrize("limit", [None, 3])
def test_the_leakage_arms_differ_only_in_their_templates(limit, source):
    leaked, held_out, usual = (
        select(Data(source=str(source), split=split, limit=limit)).splits
        for split in ("recoloured_test", "recoloured_train", "templates")
    )
    tested = {puzzle.id: puzzle for puzzle in usual["test"]}
    assert [p.id for p in leaked["test"]] == [p.id for p in held_out["test"]] == list(tested)
    assert len(leaked["train"]) == len(held_out["train"]) == (limit or 2 * len(tested))
    assert {p.id.partition("/")[2] for p in leaked["train"]} == set(tested)
    assert not {p.template for p in held_out["train"]} & {p.template for p in tested.values()}
    for copy in leaked["train"]:
        new, old = (np.asarray(p.matrix.load()) for p in (copy, tested[copy.id.partition("/")[2]]))
        assert (new != old).any() and (np.sort(new) == np.sort(old)).all()


def test_the_published_puzzles_give_arms_of_the_same_levels(real_data):
    arms = [
        select(Data(source=str(real_data / "vcog-bench" / "marsvqa"), split=split)).splits["train"]
        for split in ("recoloured_test", "recoloured_train")
    ]
    assert [(len(arm), len({p.template for p in arm})) for arm in arms] == [(324, 27)] * 2
    assert Counter(p.level for p in arms[0]) == Counter(p.level for p in arms[1])


def test_a_difference_is_a_paired_test_over_templates():
    scores = np.random.default_rng(0).integers(0, 2, (2, 12, 6))
    ours, theirs = ({f"{t}/{n}": (str(t), side[t, n]) for t, n in np.ndindex(12, 6)} for side in scores)
    found, expected = difference(ours, theirs), stats.ttest_rel(*scores.mean(axis=2))
    assert (*found.interval, found.p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    same = difference(ours, ours)
    assert same.p is None and same.interval[0] < same.mean == 0 < same.interval[1]
    assert difference(ours, dict(list(theirs.items())[1:])) is None


def test_text_stays_text_in_every_format():
    text = "=1|2\n<b>[a](b) *x* \\input{c} 5% & $d_e$"
    table = Table.of("T", [{"Name": text, "Empty": ""}], [], [{"name": text, "change": -0.5}])
    assert list(csv.reader(table.csv().splitlines(keepends=True)))[1] == [f"'{text}", "-0.5"]
    assert r"| =1\|2 \<b\>\[a\](b) \*x\* \\input{c} 5% \& \$d_e\$ |" in table.markdown()
    assert r"\textbackslash{}input\{c\} 5\% \& \$d\_e\$ \\" in table.latex()
    assert table.header == ["Name"]
    odd = Table.of("T", [{"Name": "a\x1b[2J\x00b"}], ["# one", "2. two", "- three", "8-shot"], [{"name": ""}])
    assert odd.markdown().endswith("- \\# one\n- 2\\. two\n- \\- three\n- 8-shot\n")
    assert not {"\x1b", "\x00"} & set(odd.markdown() + odd.latex())
