"""How a rank's process ends. Each test starts the real entry point, with a stand-in for the training."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import DEADLINE, LOCAL, free_port

SCRIPT = Path(__file__).parents[2] / "train.py"
ENTRIES = [f"run_path({str(SCRIPT)!r}, run_name='__main__')", "run_module('vcog_train', run_name='__main__')"]

# As on a busy machine, Gloo's thread does not get to free its message before the command is over.
LATE_MESSAGE = """
    import time, torch
    from vcog_train.distributed import start_ranks

    class SlowToFree:  # lets that thread run while Python is shutting down
        def __del__(self, sleep=time.sleep):
            sleep(1)

    ranks = start_ranks()
    ranks.wait()
    train.kept = SlowToFree(), ranks
    sys.setswitchinterval(1000)
    time.sleep(0.3 * ranks.rank)
    torch.distributed.all_gather([torch.zeros(1), torch.zeros(1)], torch.zeros(1), ranks.group, async_op=True)
    end = time.monotonic() + 1
    while time.monotonic() < end:
        pass
"""


def start(entry, training, **env):
    code = f"""
import atexit, runpy, sys, types
from vcog_train.errors import Stopped, UserError
train = sys.modules["vcog_train.cli.train"] = types.ModuleType("train")
def run(arguments):
    {training.strip()}
train.run = run
runpy.{entry}
"""
    env = {**os.environ, **LOCAL, "PYTHONUNBUFFERED": "", **env}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code, "train"], env=env, **pipes)


@pytest.mark.parametrize("entry", ENTRIES, ids=["script", "module"])
def test_a_message_that_gloo_frees_late_does_not_abort_a_finished_rank(entry):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    ranks = [start(entry, LATE_MESSAGE, RANK=rank, LOCAL_RANK=rank, **job) for rank in "01"]
    errors = [rank.communicate(timeout=DEADLINE)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], errors


@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        ("pass", 0, ""),
        ("raise UserError('no such source')", 2, "error: no such source"),
        ("raise Stopped('Stopped and saved.', 15)", 143, "Stopped and saved."),
        ("raise KeyError('a bug')", 1, "KeyError: 'a bug'"),
    ],
)
def test_a_rank_keeps_its_exit_code_its_output_and_the_libraries_clean_up(ending, code, said):
    rank = start(ENTRIES[0], f"print('trained'); atexit.register(print, 'cleaned up'); {ending}", RANK="0")
    output, errors = rank.communicate(timeout=DEADLINE)
    assert (rank.returncode, output) == (code, "trained\ncleaned up\n") and said in errors
