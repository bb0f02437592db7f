"""The same command carries on an unfinished run, and nothing else may touch it."""

import json
import shutil
import signal

import pytest
from jobs import Job, distance, logged, record
from mishaps import signal_at

from vcog_train.files import file_digest
from vcog_train.runs.layout import checkpoints

# Ten puzzles, three to an update: step 5 ends in the middle of the second epoch, and step 7 ends the run.
SETTINGS = ["train.batch_size=3", "train.pack_tokens=1", "train.save_every=3", "lora.dropout=0.2"]


def snapshot(folder):
    return {path: (file_digest(path), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def words(train_words):
    return lambda run, *more: ["train", *train_words(run, *SETTINGS, *more)]


@pytest.fixture(scope="module")
def runs(words, tmp_path_factory):
    """One process's unbroken run, and the same stopped by Ctrl-C with checkpoints 3 and 5."""
    folder = tmp_path_factory.mktemp("runs")
    Job(words(folder / "unbroken")).ends_with(0)
    output = Job(words(folder / "stopped"), setup=signal_at(5, signal.SIGINT)).ends_with(130)
    assert "Stopped and saved at step 5" in output
    return folder / "unbroken", folder / "stopped"


def assert_identical(run, unbroken):
    assert distance(run, unbroken) == 0
    for name in ("loss", "grad_norm", "learning_rate", "puzzles"):
        assert logged(run, name) == logged(unbroken, name)


@pytest.mark.parametrize(
    ("backend", "precision"),
    [("single", "bf16"), ("ddp", "fp32"), ("zero2", "fp32"), ("zero3", "bf16")],
)
def test_resuming_in_the_second_epoch_is_exact(backend, precision, words, tmp_path):
    unbroken, run, setting = tmp_path / "unbroken", tmp_path / "run", f"train.precision={precision}"
    Job(words(unbroken, setting), backend).ends_with(0)
    last_rank = 0 if backend == "single" else 1
    output = Job(words(run, setting), backend, signal_at(5, signal.SIGTERM, only_rank=last_rank)).ends_with(143)
    assert output.count("Stopped and saved at step 5") == 1 and 1 < logged(run, "epoch")[-1] < 2
    assert not (run / "adapter").exists()
    if backend.startswith("zero"):
        assert f"backend was {backend} and is now single" in Job(words(run, setting)).ends_with(2)

    assert "Resuming from checkpoint-5" in Job(words(run, setting), backend).ends_with(0)
    assert_identical(run, unbroken)
    assert not list(run.glob("*/resume"))


def test_dropout_is_on(runs, words, vcog, tmp_path):
    vcog(*words(tmp_path / "run", "lora.dropout=0"))
    assert distance(tmp_path / "run", runs[0]) > 1e-5


def test_any_missing_or_changed_file_falls_back_to_the_checkpoint_before(runs, words, tmp_path):
    unbroken, stopped = runs
    files = [path.relative_to(stopped) for path in (stopped / "checkpoint-5").rglob("*") if path.is_file()]
    assert len(files) == 7
    harms = [(file, None) for file in files] + [("checkpoint-5/resume/optimizer.pt", b"cut short")]
    for number, (file, content) in enumerate(harms):
        run = shutil.copytree(stopped, tmp_path / str(number))
        (run / file).write_bytes(content) if content else (run / file).unlink()
        output = Job(words(run)).ends_with(0)
        assert "Cannot resume from checkpoint-5 (" in output and (run / file).name in output
        assert "Resuming from checkpoint-3" in output
        assert_identical(run, unbroken)


def test_a_run_with_no_whole_checkpoint_starts_again_and_says_so(runs, words, tmp_path):
    run = shutil.copytree(runs[1], tmp_path / "run")
    for checkpoint in checkpoints(run):
        (checkpoint / "complete.json").write_text('{"format": 1}')
    assert "training starts again" in Job(words(run)).ends_with(0)
    assert_identical(run, runs[0])


def test_the_run_the_model_and_the_data_may_move(runs, words, tiny_model, source, tmp_path):
    run, model, data = (shutil.copytree(old, tmp_path / old.name) for old in (runs[1], tiny_model(), source))
    moved = [f"model={model}", f"data.source={data}", "train.save_every=1"]
    assert "Resuming from checkpoint-5" in Job(words(run, *moved)).ends_with(0)
    assert_identical(run, runs[0])


def test_one_process_may_hand_over_to_ddp(runs, words, tmp_path):
    run = shutil.copytree(runs[1], tmp_path / "run")
    assert "Resuming from checkpoint-5" in Job(words(run), "ddp").ends_with(0)
    assert record(run)["world_size"] == 2
    assert logged(run, "loss") == pytest.approx(logged(runs[0], "loss"), rel=1e-3)  # the dropout masks differ


@pytest.mark.parametrize("finished", [False, True])
def test_changes_are_refused_by_name(finished, runs, words, tiny_model, source, vcog, tmp_path):
    run, data = runs[not finished], shutil.copytree(source, tmp_path / "data")
    first, second = sorted(data.glob("**/train/*/question/image/*"))[:2]
    shutil.copyfile(first, second)
    before = snapshot(run)
    for change, named in {
        "train.learning_rate=0.5": "train.learning_rate was 0.0003 and is now 0.5",
        "seed=1": "seed was 0 and is now 1",
        "train.epochs=3": "train.epochs was 2 and is now 3",
        f"data.source={data}": f"data.source={data} have changed",
        f"model={tiny_model(seed=1)}": f"the weights of model={tiny_model(seed=1)}",
    }.items():
        message = vcog(*words(run, change), fails=True)
        assert named in message and ("a finished run" if finished else "an unfinished run") in message
    assert snapshot(run) == before


def test_a_finished_run_is_left_alone(runs, words, vcog):
    before = snapshot(runs[0])
    assert "Nothing was changed" in vcog(*words(runs[0]))
    assert snapshot(runs[0]) == before


@pytest.mark.parametrize(("name", "named"), [("notes.txt", "is not empty"), ("run.json", "did not write it")])
def test_a_folder_that_is_not_a_run_is_left_alone(name, named, words, vcog, tmp_path):
    (tmp_path / name).write_text(json.dumps({"experiment": "of another tool"}))
    before = snapshot(tmp_path)
    assert named in vcog(*words(tmp_path), fails=True)
    assert snapshot(tmp_path) == before


def test_a_run_that_never_saved_starts_again_with_any_settings(runs, words, vcog, tmp_path):
    run = shutil.copytree(runs[1], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint-*"))
    (run / "notes.txt").write_text("mine")
    vcog(*words(run, "train.max_steps=1"))
    assert record(run)["steps"] == len(logged(run, "loss")) == 1 and (run / "notes.txt").exists()
