"""Watches training: the progress bar, the logs, a loss that is not finite, and requests to stop."""

import importlib.util
import json
import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, Protocol

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from vcog_train.config import Recipe
from vcog_train.distributed import under_accelerate
from vcog_train.errors import UserError, first_line
from vcog_train.files import digest_of, write_text
from vcog_train.model.allocator import release_freed_memory
from vcog_train.model.provenance import without_paths
from vcog_train.process import owns_process
from vcog_train.remote.public import stored_recipe
from vcog_train.runs.layout import LOG
from vcog_train.training.folder import RunFolder
from vcog_train.training.methods import method_of

_STEPS_BETWEEN_RELEASES = 50


class Progress(Protocol):
    """How much a stage trains on, in samples."""

    unit: ClassVar[str]  # what a sample shows: puzzles or cells

    @property
    def batch_size(self) -> int: ...
    @property
    def total(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def steps(self) -> int: ...


def require_wandb() -> None:
    if not importlib.util.find_spec("wandb"):
        raise UserError("train.wandb=true needs wandb: pip install wandb")
    import wandb

    try:
        if wandb.setup().settings.mode == "online":
            wandb.login()
    except wandb.Error as error:
        raise UserError(
            f"cannot use wandb ({first_line(error)}). Run `wandb login`, or set WANDB_MODE=offline"
        ) from None


def _cut_log(path: Path, step: int) -> None:
    def kept(line: str) -> bool:
        return line.endswith("}\n") and json.loads(line)["step"] <= step  # a kill can tear the last line

    path.touch()
    with path.open(encoding="utf-8") as file:
        write_text(path, "".join(takewhile(kept, file)))


class Monitor(TrainerCallback):
    def __init__(self, folder: RunFolder, recipe: Recipe, stream: Progress, started: str) -> None:
        self.folder, self.recipe, self.stream, self.started = folder, recipe, stream, started
        is_perception = stream.unit == "cells"
        self.of_stage = " of the perception stage" if is_perception else ""
        self.rate_setting = "perception.learning_rate" if is_perception else "train.learning_rate"
        self.stop_signal = 0
        self.head_start = 0.0  # seconds of the first update's work that were done before training began
        self._signal = 0
        self._measures = method_of(recipe).shown(recipe)
        self._shown: dict[str, str] = {}
        self._wandb: Any = None
        self._bar: Any = None
        # A launcher that was killed outright leaves its processes running, and they would keep the folder locked.
        self._launcher = os.getppid() if under_accelerate() else None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A signal stops the command line after a save. Any other program keeps its own handlers."""

        def note(number: int, frame: FrameType | None) -> None:
            if number == self._signal == signal.SIGINT:  # a second Ctrl-C does not wait for the save
                raise KeyboardInterrupt
            self._signal = self._signal or number

        heeded = (signal.SIGINT, signal.SIGTERM) if owns_process() else ()
        before = {number: signal.signal(number, note) for number in heeded}
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()
            if self._wandb:
                self._wandb.finish()
            for number, handler in before.items():
                signal.signal(number, handler)

    def pending_signal(self) -> int:
        """One that came with the last step or after it, and so stopped nothing."""
        return max(self.folder.ranks.gather(self._signal))

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: object
    ) -> None:
        state.save_steps, state.eval_steps = args.save_steps, args.save_steps  # a resumed state has the old ones
        main = self.folder.ranks.is_main
        if self.folder.is_writer:  # steps after the checkpoint will be done again
            _cut_log(self.folder.path / LOG, state.global_step)
        if main and self.recipe.train.wandb:
            import wandb

            self._wandb = wandb.init(
                project=self.recipe.train.wandb_project,
                name=self.folder.path.name,
                id=digest_of([self.folder.path.name, self.started])[:16],
                resume="allow",
                dir=self.folder.path,
                config=without_paths(stored_recipe(self.recipe)) | {"output": None, "base": None},
                # It would also send the command line and the console, where a server's address can carry credentials.
                settings=wandb.Settings(x_disable_meta=True, console="off", disable_git=True),
            )
        self._bar = tqdm(total=state.max_steps, initial=state.global_step, desc="Training", disable=not main)
        self._since = time.perf_counter() - self.head_start

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: object
    ) -> None:
        if self.folder.ranks.device.type == "cpu" and state.global_step % _STEPS_BETWEEN_RELEASES == 0:
            release_freed_memory()
        if self._launcher is not None and os.getppid() != self._launcher:
            self._signal = self._signal or signal.SIGTERM
        self.stop_signal = max(self.folder.ranks.gather(self._signal))
        if state.global_step == state.max_steps:
            self.stop_signal = 0
            control.should_evaluate = True
        elif self.stop_signal:
            control.should_save = control.should_training_stop = True
            control.should_evaluate = False

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: object) -> None:
        self._since = time.perf_counter()  # validating and saving are not counted as training

    def log(self, state: TrainerState, values: dict[str, float]) -> None:
        """Takes the place of `Trainer.log`."""
        step = state.global_step
        for name in ("loss", "grad_norm", "validation_loss"):
            if not math.isfinite(values.get(name, 0)):
                raise UserError(
                    f"the {name} is not finite at step {step}, so nothing more was saved. Lower {self.rate_setting} "
                    "or try train.precision=fp32, with another output="
                )
        entry = {"step": step, **values}
        if "loss" in values:
            seen = min(step * self.stream.batch_size, self.stream.total)
            now = time.perf_counter()
            entry |= {"epoch": seen / self.stream.epoch, self.stream.unit: seen, "seconds": now - self._since}
            self._since = now
        # A checkpoint holds only the totals, so that neither it nor memory grows with the length of the run.
        totals = state.log_history[-1] if state.log_history else {"seconds": 0}
        state.log_history = [totals | entry | {"seconds": totals["seconds"] + entry.get("seconds", 0)}]
        self._shown |= {name: f"{values[name]:.4g}" for name in self._measures if name in values}
        self._bar.set_postfix(self._shown, refresh=False)
        self._bar.update(step - self._bar.n)
        if self.folder.is_writer:
            with (self.folder.path / LOG).open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
        if self._wandb:
            self._wandb.log(entry, step=step)
