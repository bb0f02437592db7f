"""Commands as real processes on this machine, for the tests and benchmarks that stop, kill or distribute them.

Importing the libraries takes far longer than a tiny run, so `Job` forks its ranks from a server that has imported
them, and gives each the environment that `accelerate launch` would. `launch` uses the launcher itself.
"""

import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache, partial
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import psutil
from safetensors.numpy import load_file

DEADLINE = 240  # seconds: shorter than the collectives' own timeout, so that a hang is a failure
LOCAL = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
_PRELOADED = ["vcog_train.cli.train", "vcog_train.training.job", "vcog_train.training.grpo.trainer"]
_PRELOADED += ["bitsandbytes", "deepspeed"]
_PRELOADED += ["deepspeed.module_inject.auto_ep_layer", "peft.utils.transformers_weight_conversion"]
_PRELOADED += [f"transformers.models.qwen2_vl.{part}_qwen2_vl" for part in ("modeling", "processing")]


class Job:
    """`setup(rank)` runs in each process before the command. With `machines`, each rank has one of these folders
    as its working folder and cache."""

    def __init__(self, words, backend="single", setup=None, machines=None, size=2, env=None):
        size = 1 if backend == "single" else size
        shared = {**os.environ, **LOCAL, **(env or {})}
        if backend != "single":
            shared |= {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
            shared |= {"ACCELERATE_MIXED_PRECISION": "no", "LOCAL_WORLD_SIZE": str(1 if machines else size)}
        if backend.startswith("zero"):
            shared |= {"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_DEEPSPEED_ZERO_STAGE": backend[-1]}
        self._logs = tempfile.TemporaryDirectory()
        self.ranks = []
        for rank in range(size):
            own = {} if backend == "single" else {"RANK": str(rank), "LOCAL_RANK": str(0 if machines else rank)}
            own |= {"VCOG_CACHE": str(machines[rank] / "cache")} if machines else {}
            folder, log = machines[rank] if machines else Path.cwd(), Path(self._logs.name) / str(rank)
            arguments = ([*map(str, words)], shared | own, folder, log, setup, rank)
            self.ranks.append(_context().Process(target=_run_rank, args=arguments))
            self.ranks[-1].start()

    @property
    def output(self):
        return "".join(path.read_text() for path in sorted(Path(self._logs.name).iterdir()))

    @property
    def running(self):
        return any(rank.is_alive() for rank in self.ranks)

    def kill(self):
        for rank in self.ranks:
            rank.kill()
        for rank in self.ranks:
            rank.join()

    def wait(self):
        """The ranks' exit codes."""
        try:
            wait_for(lambda: not self.running)
        except TimeoutError:
            raise TimeoutError(self.output) from None
        finally:
            self.kill()
        return [rank.exitcode for rank in self.ranks]

    def ends_with(self, *codes):
        """What the job printed. One code stands for all ranks."""
        found, output = self.wait(), self.output
        assert found == list(codes) * (len(found) // len(codes)) and "Traceback" not in output, f"{found}\n{output}"
        return output


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with patch.dict(os.environ, LOCAL, DS_ACCELERATOR="cpu", TQDM_MININTERVAL="10"):
        forkserver.ensure_running()
    return context


def _run_rank(words, env, folder, log, setup, rank):
    from vcog_train.cli import main

    gc.freeze()  # a collection would copy every page that the server's imports filled
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    main._SECONDS_FOR_FIRST_RANK = 0  # no launcher is there to end the wait
    if setup:
        setup(rank)
    sys.exit(main.main(words))


@contextmanager
def launch(command, folder, env=None):
    """A command of this Python environment, started in `folder`. What it prints is in `folder / "output.txt"`."""
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    # Accelerate looks for a saved default configuration under HF_HOME.
    env = {**os.environ, **LOCAL, "PATH": path, "HF_HOME": str(folder / "hf"), **(env or {})}
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with (folder / "output.txt").open("w") as log:
        process = psutil.Popen(
            [*map(str, command)], cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT, preexec_fn=heed_ctrl_c
        )
    try:
        yield process
    finally:
        for each in [*process.children(recursive=True), process] if process.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                each.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, pause=0.02):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)


def weights(run, name="adapter"):
    return load_file(run / name / "adapter_model.safetensors")


def distance(one, other):
    """The largest difference between two runs' final weights."""
    first, second = weights(one), weights(other)
    assert first.keys() == second.keys()
    return max(float(abs(first[name] - second[name]).max()) for name in first)


def logged(run, name):
    entries = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [entry[name] for entry in entries if name in entry]


def record(run):
    return json.loads((run / "run.json").read_text())
