"""`vcog train recipe=vcog_grpo`, with no feature cache."""

import json
import os
import random
from pathlib import Path

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command does

from grpo_clock import Clock
from timing import read_job, report

from vcog_train.cli.main import main
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.loading import PretrainedVLM
from vcog_train.training.grpo.rewards import Earned, WeightedRewards
from vcog_train.training.grpo.rollouts import Rollouts
from vcog_train.training.monitor import Monitor

if __name__ == "__main__":
    job, clock = read_job(), Clock()
    load, first_replies, end_step = PretrainedVLM.load, Rollouts.require_signal, Monitor.on_step_end
    PretrainedVLM.load = lambda *args, **kwargs: clock.watch(load(*args, **kwargs), job["vision"])
    Rollouts.require_signal = lambda self: clock.mark() or first_replies(self)
    Monitor.on_step_end = lambda *args, **kwargs: end_step(*args, **kwargs) or clock.mark()
    if not job["adapter"]:
        Decoder.stops = set()
        WeightedRewards.__call__ = lambda _, replies, *rest: [Earned(random.random(), {}, False, True) for _ in replies]
    if code := main(["train", "recipe=vcog_grpo", f"output={job['scratch']}", *job["settings"]]):
        raise SystemExit(code)
    log = [json.loads(line) for line in Path(job["scratch"], "log.jsonl").read_text().splitlines()]
    report(**clock.read(), **{name: [entry[name] for entry in log] for name in ("reward", "reply_tokens", "no_signal")})
