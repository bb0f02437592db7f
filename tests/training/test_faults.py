"""Each fault ends the job with its cause, and leaves the last good checkpoint as it was."""

import json
import os
import shutil
import signal
import socket

import psutil
import pytest
import torch
from jobs import Job, distance, logged, record, wait_for, weights
from mishaps import at_step, fill_disk, lose_launcher, signal_at, spoil_gradient, spoil_loss

from vcog_train.cli.main import main
from vcog_train.files import file_digest
from vcog_train.runs.layout import checkpoints
from vcog_train.runs.seal import damage
from vcog_train.training.trainer import PackTrainer


@pytest.fixture(scope="module")
def words(train_words):
    return lambda run, *more: ["train", *train_words(run, "train.max_steps=4", "train.save_every=2", *more)]


@pytest.fixture(scope="module")
def unbroken(words, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken") / "run"
    Job(words(run)).ends_with(0)
    return run


def assert_only_checkpoint_2(run):
    assert [path.name for path in checkpoints(run)] == ["checkpoint-2"] and not (run / "adapter").exists()
    assert damage(run / "checkpoint-2", resuming=True) is None


@pytest.mark.parametrize(("backend", "rank"), [("single", 0), ("ddp", 0), ("zero3", 1)])
def test_a_full_disk(backend, rank, words, unbroken, tmp_path):
    run = tmp_path / "run"
    output = Job(words(run), backend, at_step(3, fill_disk, rank)).ends_with(1)
    assert "error: the disk is full" in output
    assert_only_checkpoint_2(run)
    assert not list(run.glob(".*"))
    assert "Resuming from checkpoint-2" in Job(words(run), backend).ends_with(0)
    assert distance(run, unbroken) < 2e-5


@pytest.mark.parametrize(
    ("backend", "spoil", "named"),
    [
        ("single", spoil_loss, "loss"),
        ("ddp", spoil_loss, "loss"),
        ("zero2", spoil_gradient, "grad_norm"),
        ("zero3", spoil_gradient, "grad_norm"),
    ],
)
def test_numbers_that_are_not_finite(backend, spoil, named, words, tmp_path):
    output = Job(words(tmp_path / "run"), backend, at_step(4, spoil, int(backend != "single"))).ends_with(2)
    assert f"the {named} is not finite at step 4" in output
    assert_only_checkpoint_2(tmp_path / "run")


@pytest.mark.parametrize("backend", ["ddp", "zero3"])
def test_a_dead_rank(backend, words, tmp_path):
    job = Job(words(tmp_path / "run"), backend, signal_at(4, signal.SIGKILL, only_rank=1))
    assert "error: lost contact with another process" in job.ends_with(1, -signal.SIGKILL)
    assert_only_checkpoint_2(tmp_path / "run")


def test_a_second_job_cannot_share_the_folder(words, unbroken, vcog, tmp_path):
    run = tmp_path / "run"
    first = Job(words(run), setup=signal_at(3, signal.SIGSTOP))
    process = psutil.Process(first.ranks[0].pid)
    try:
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        assert "another job is writing" in vcog(*words(run), fails=True)
        assert "another job is writing" in Job(words(run), "ddp").ends_with(2)
    finally:
        process.resume()
    first.ends_with(0)
    assert distance(run, unbroken) == 0 and list(tmp_path.iterdir()) == [run]


def test_a_second_ctrl_c_does_not_wait(words, tmp_path):
    Job(words(tmp_path / "run"), setup=signal_at(3, signal.SIGINT, signal.SIGINT)).ends_with(130)
    assert_only_checkpoint_2(tmp_path / "run")


def test_a_job_that_outlives_its_launcher_saves_and_stops(words, tmp_path):
    Job(words(tmp_path / "run"), "ddp", at_step(2, lose_launcher, only_rank=1)).ends_with(143)
    assert_only_checkpoint_2(tmp_path / "run")


def test_a_stop_before_training_is_not_taken_for_a_failure(words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *given, **more: signal.raise_signal(signal.SIGTERM))
    assert main(words(tmp_path / "run", "model=some/model")) == 143
    assert capsys.readouterr().err == "Stopped.\n" and not list(tmp_path.iterdir())


def test_damaged_cache_entries_are_computed_again(words, unbroken, tmp_path):
    cache = shutil.copytree(os.environ["VCOG_CACHE"], tmp_path / "cache", ignore=shutil.ignore_patterns("features"))
    env = {"VCOG_CACHE": str(cache)}
    Job(words(tmp_path / "first"), env=env).ends_with(0)
    entries = {path: file_digest(path) for path in sorted(cache.glob("features/*/*/*"))}
    flipped, cut, empty, *_ = entries
    content = flipped.read_bytes()
    flipped.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    cut.write_bytes(content[:100])
    empty.write_bytes(b"")

    output = Job(words(tmp_path / "run"), "ddp", env=env).ends_with(0)
    assert "are damaged, and will be computed again" in output
    assert {path: file_digest(path) for path in entries} == entries
    assert distance(tmp_path / "run", unbroken) < 2e-5


def test_running_out_of_memory_names_the_settings(words, vcog, tmp_path, monkeypatch):
    monkeypatch.setattr(PackTrainer, "compute_loss", lambda *given, **more: torch.empty(2**60, dtype=torch.uint8))
    message = vcog(*words(tmp_path / "run"), fails=True)
    assert "out of memory" in message and "train.pack_tokens=1" in message


@pytest.mark.parametrize("backend", ["single", "zero2"])
def test_four_bits_train_resume_and_are_scored(backend, words, unbroken, vcog, tmp_path):
    whole, run, settings = tmp_path / "whole", tmp_path / "run", ["train.quantize=4bit", "train.precision=bf16"]
    Job(words(whole, *settings, "train.save_every=100"), backend).ends_with(0)  # never validated on the way
    Job(words(run, *settings), backend, signal_at(3, signal.SIGTERM)).ends_with(143)
    Job(words(run, *settings), backend).ends_with(0)
    assert distance(run, whole) == 0 and all(tensor.any() for tensor in weights(run).values())
    assert record(run)["parameters_per_rank"][0] < record(unbroken)["parameters_per_rank"][0]  # two to a byte
    assert logged(run, "loss") == pytest.approx(logged(unbroken, "loss"), rel=0.02)

    vcog("eval", f"model={run}", f"output={tmp_path / 'scores'}", "eval.max_new_tokens=4")
    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert metrics["settings"]["quantized"] and metrics["benchmarks"]["generated"]["total"] == 7


def test_wandb_logs_offline_and_asks_for_a_login_before_any_work(words, tmp_path, tmp_path_factory):
    recipe = tmp_path_factory.mktemp("typed") / "recipe.yaml"
    recipe.write_text("extends: vcog\ndata:\n  teacher:\n    base_url: http://me:hunter2@127.0.0.1\n")
    with socket.socket() as nobody:  # bound and not listening, so nothing can leave even by mistake
        nobody.bind(("127.0.0.1", 0))
        env = {"HOME": str(tmp_path), "NETRC": str(tmp_path / "netrc"), "WANDB_API_KEY": ""}
        env |= {"WANDB_BASE_URL": f"http://127.0.0.1:{nobody.getsockname()[1]}", "WANDB_MODE": "online"}
        command = words(tmp_path / "run", "train.wandb=true", f"recipe={recipe}")
        assert "wandb login" in Job(command, env=env).ends_with(2) and not (tmp_path / "run").exists()
        output = Job(command, "ddp", env=env | {"WANDB_MODE": "offline"}).ends_with(0)
    [history] = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    assert b"validation_loss" in history.read_bytes() and b"learning_rate" in history.read_bytes()
    assert "hunter2" not in output
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize("backend", ["single", "zero2"])
def test_a_checkpoint_cannot_run_code(backend, words, tmp_path):
    run = tmp_path / "run"
    Job(words(run), backend, signal_at(2, signal.SIGTERM)).ends_with(143)
    seal = json.loads((run / "checkpoint-2/complete.json").read_text())
    for name in [name for name in seal["files"] if "optim" in name]:
        torch.save(Payload(tmp_path / "ran"), run / "checkpoint-2" / name)
        seal["files"][name] = file_digest(run / "checkpoint-2" / name)
    (run / "checkpoint-2/complete.json").write_text(json.dumps(seal))
    assert "holds more than tensors" in Job(words(run), backend).ends_with(2)
    assert not (tmp_path / "ran").exists()
