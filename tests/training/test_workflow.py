"""Training from Python: threads, dry runs, and recipes that were saved and loaded again."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from jobs import distance

from vcog_train.config import Recipe, load_recipe
from vcog_train.errors import UserError
from vcog_train.model.memory import GIB, Memory
from vcog_train.runs.inheriting import inherit
from vcog_train.runs.record import RunRecord
from vcog_train.runs.run import Run
from vcog_train.training.monitor import Monitor
from vcog_train.workflows.prepare import prepare
from vcog_train.workflows.train import train


@pytest.fixture(scope="module")
def quick(tiny_model, source):
    steps = {"train.max_steps": 2, "train.batch_size": 2, "train.precision": "fp32", "train.save_every": 1}
    return {"model": tiny_model(), "data.source": source, "lora.rank": 2, **steps}


@pytest.fixture(scope="module")
def parent(quick, tmp_path_factory):
    own = {"image_size": 56, "data.split_seed": 3, "data.contrast": True}
    return train("vcog", tmp_path_factory.mktemp("parent"), quick | own)


def interrupt_second_step(patch):
    def on_step_begin(self, args, state, control, **kwargs):
        if state.global_step == 1:
            raise KeyboardInterrupt

    patch.setattr(Monitor, "on_step_begin", on_step_begin)


def test_training_works_in_a_thread_and_twice_in_one_process(quick, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(train, "vcog", tmp_path / "a", quick).result()
    second = train(load_recipe("vcog", quick), str(tmp_path / "b"))
    assert distance(Path(first), second.folder) == 0
    assert (second.weights.name, second.record.outcome.steps, second.recipe.lora.rank) == ("adapter", 2, 2)


def test_the_callers_signal_handlers_stay_and_the_same_call_resumes(quick, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(signal, "signal", lambda *_: pytest.fail("a signal handler was set"))
        interrupt_second_step(patch)
        train("vcog", tmp_path, quick)
    with pytest.raises(UserError, match="has not finished"):
        Run.open(tmp_path)
    assert train("vcog", tmp_path, quick).record.outcome.steps == 2


@pytest.mark.parametrize("setting", [{"eval.prompt": "direct"}, {"api.retries": 1}, {"grpo.beta": 1}])
def test_a_setting_that_training_does_not_read_is_refused(quick, tmp_path, setting):
    with pytest.raises(UserError, match="no effect"):
        train("vcog", tmp_path / "run", quick | setting)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["continued", "grpo", "prepared"])
def test_a_recipe_that_was_saved_behaves_as_the_typed_one(kind, parent, quick, source, tmp_path, monkeypatch):
    steps = {"train.max_steps": 1, "train.batch_size": 2, "train.precision": "fp32"}
    if kind == "continued":
        typed = load_recipe("vcog", steps | {"model": parent.folder, "data.source": source})
    elif kind == "grpo":
        monkeypatch.setattr("vcog_train.training.grpo.rollouts.Rollouts.require_signal", lambda self: None)
        typed = load_recipe(
            "vcog_grpo", steps | {"model": parent.folder, "grpo.group_size": 2, "grpo.max_new_tokens": 2}
        )
    else:
        prepare("vcog", tmp_path / "data", {"data.source": source, "data.split_seed": 3, "data.contrast": True})
        typed = load_recipe("vcog", quick | steps | {"data.source": tmp_path / "data", "image_size": 56})
    typed.save(tmp_path / "saved.yaml")
    run = train(typed, tmp_path / "run")
    recipe = run.recipe
    assert (recipe.image_size, recipe.lora.rank, recipe.data.split_seed, recipe.data.contrast) == (56, 2, 3, True)
    for again in (tmp_path / "saved.yaml", Recipe.model_validate(typed.model_dump()), run.record.recipe):
        assert train(again, run, dry_run=True).recipe == recipe
        assert train(again, run) == run


def test_a_parent_on_the_hub_passes_on_its_split(parent, monkeypatch, tmp_path):
    snapshot = shutil.copytree(parent.weights, tmp_path / ("0" * 40))
    fetched = []

    def snapshot_download(name, allow_patterns, **options):
        fetched.extend(allow_patterns)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    settled = inherit(load_recipe("vcog", {"model": "someone/tuned"}), loads_model=False)
    assert (settled.recipe.data.split_seed, settled.recipe.image_size, settled.parent.name) == (3, 56, "someone/tuned")
    assert "*.json" in fetched and "*.safetensors" not in fetched


def test_a_teacher_is_stored_under_its_public_name_and_its_run_resumes(quick, tmp_path, monkeypatch):
    from vcog_train.puzzles.puzzle import Reasoning

    monkeypatch.setattr(
        "vcog_train.data_prep.reasoning.teacher.teach",
        lambda puzzles, settings: {puzzle.id: Reasoning("It follows.", ()) for puzzle in puzzles},
    )
    settings = quick | TEACHER
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_second_step(patch)
        train("vcog", tmp_path, settings)
    assert train("vcog", tmp_path, settings).recipe.data.teacher.model == "openai:tuned"
    assert not any("/private" in path.read_text() for path in tmp_path.rglob("*.json"))
    with pytest.raises(UserError, match="was openai:tuned and is now openai:other"):
        train("vcog", tmp_path, settings | {"data.teacher.model": "openai:/private/other"})


TEACHER = {
    "data.reasoning": "teacher",
    "data.teacher.model": "openai:/private/tuned",
    "data.teacher.base_url": "http://teacher.invalid/v1",
}


def test_a_dry_run_needs_no_weights_no_teacher_and_no_room(quick, tmp_path, monkeypatch):
    model = shutil.copytree(quick["model"], tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.setattr("vcog_train.data_prep.reasoning.teacher.teach", lambda *_: pytest.fail("it was asked"))
    monkeypatch.setattr(Memory, "of", lambda *_: Memory(GIB / 100, GIB / 100, "memory"))
    shown = train("vcog", tmp_path / "run", quick | TEACHER | {"model": model}, dry_run=True)
    assert (shown.fits, shown.splits, shown.steps) == (False, {"train": 10, "validation": 3, "test": 7}, 2)
    assert "a smaller model" in shown.verdict and shown.memory_plan.checkpointing
    assert shown.prompt.count("<image>") == 5 and "teacher's reasoning" in shown.supervised_text
    assert "teacher.invalid" not in str(shown) and not (tmp_path / "run").exists()


def test_the_command_line_shows_a_dry_run(vcog, train_words, tmp_path):
    shown = vcog("train", *train_words(tmp_path / "run", "dry_run=true"))
    for part in ("rank: 4", "10 train", "Updates: 5 of 4", "It fits", "Which option fits?", "</think><answer>"):
        assert part in shown
    assert not (tmp_path / "run").exists()
    assert "true or false" in vcog("train", "dry_run=perhaps", fails=True)


def test_a_damaged_record_is_named(parent, tmp_path):
    assert RunRecord.model_validate(parent.record.stored()) == parent.record
    (tmp_path / "run.json").write_text((parent.folder / "run.json").read_text().replace('"fingerprint"', '"other"'))
    with pytest.raises(UserError, match=r"run\.json is damaged.*base\.fingerprint"):
        Run.open(tmp_path)
