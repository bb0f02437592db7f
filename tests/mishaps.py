"""What a test does to a `Job` from inside. It is not in the test files because the job's processes must import it."""

import os
import resource
import signal
import sys
from functools import partial

import torch

from vcog_train.model.feature_cache import FeatureCache
from vcog_train.training.monitor import Monitor


def at_step(step, action, only_rank=None):
    """A `setup` that calls `action(model)` as this update begins, counted from 1."""
    return partial(_at_step, step, action, only_rank)


def _at_step(step, action, only_rank, rank):
    def on_step_begin(self, args, state, control, model, **kwargs):
        if state.global_step + 1 == step and only_rank in (rank, None):
            action(model)

    Monitor.on_step_begin = on_step_begin


def signal_at(step, *numbers, only_rank=None):
    return at_step(step, partial(_send, numbers), only_rank)


def _send(numbers, model):
    for number in numbers:
        signal.raise_signal(number)


def lose_launcher(model):
    os.getppid = lambda: 0


def fill_disk(model):
    """From here on, writing fails for files larger than a tiny adapter but smaller than its optimiser's state."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (21_000, 21_000))


def spoil_loss(model):
    model.get_base_model().lm_head.register_forward_hook(lambda layer, inputs, logits: logits * torch.nan)


def spoil_gradient(model):
    def on_output(layer, inputs, logits):
        if logits.requires_grad:
            logits.register_hook(lambda gradient: gradient * torch.inf)

    model.get_base_model().lm_head.register_forward_hook(on_output)


def print_precision(model):
    weights = {parameter.dtype for parameter in model.parameters()}
    rotary = {buffer.dtype for name, buffer in model.named_buffers() if "inv_freq" in name}
    print(f"weights {weights}, rotary {rotary}", file=sys.stderr)


def note_encodings(notes, then, rank):
    """A `setup`, once given a file for the notes and another `setup` or None."""
    write = FeatureCache._write

    def noted(self, picture, features):
        with notes.open("a") as file:
            file.write(f"{rank} {picture.digest}\n")
        write(self, picture, features)

    FeatureCache._write = noted
    if then:
        then(rank)
