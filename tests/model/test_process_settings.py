"""Called from Python, loading, running and training a model leave the process as it was."""

import logging
import os
import threading
import warnings
from types import SimpleNamespace

import pytest
import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled

from vcog_train.chat import DIRECT, Sample, chat_for
from vcog_train.config import Generator
from vcog_train.distributed import Ranks, start_ranks
from vcog_train.errors import UserError
from vcog_train.model import allocator
from vcog_train.model.decoding.generate import GenerateDecoder
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.quiet import quiet_transformers
from vcog_train.model.tokens import Tokenizer
from vcog_train.process import owning_process
from vcog_train.symbolic.generator.generate import generate

CPU = torch.device("cpu")


def tqdm_hook():
    hook = transformers.logging.set_tqdm_hook(None)
    transformers.logging.set_tqdm_hook(hook)
    return hook


def process_settings():
    return {
        "levels": [logging.getLogger(name).level for name in ("", "transformers", "bitsandbytes")],
        "bars": (transformers.logging.is_progress_bar_enabled(), are_progress_bars_disabled(), tqdm_hook()),
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
    }


@pytest.fixture(autouse=True)
def mallopt_calls(monkeypatch, caplog):
    """Also undoes what commands that ran earlier in this process have set."""
    calls = []
    monkeypatch.setattr(allocator, "_GLIBC", SimpleNamespace(mallopt=lambda *given: calls.append(given)))
    monkeypatch.delenv("DS_ACCELERATOR", raising=False)
    caplog.set_level(logging.INFO, "transformers")
    hook = transformers.logging.set_tqdm_hook(None)
    start_ranks.cache_clear()
    yield calls
    transformers.logging.set_tqdm_hook(hook)


def test_loading_and_running_a_model(tiny_model, mallopt_calls, capsys):
    folder, chat = tiny_model(), chat_for(Sample.shuffled(generate(Generator(cell_size=40), "train", 0), 0), DIRECT)
    capsys.readouterr()
    before = process_settings()
    base = PretrainedVLM.open(str(folder), None)
    model, tokenizer = base.load(torch.float32, start_ranks().device), Tokenizer(base.processor, base.family)
    assert capsys.readouterr() == ("", "")
    prompt, features = tokenizer.prompt(chat), FeatureCache(model, base.processor, base.family)
    features.fill(prompt.images, Ranks())
    replies = [*Decoder(model, tokenizer, features, 1).generate([prompt], 3)]
    assert replies == [*GenerateDecoder(model, base.processor).generate([chat], 3)]
    assert process_settings() == before and not mallopt_calls


def test_training_a_model(tiny_model, source, mallopt_calls, tmp_path, monkeypatch):
    from vcog_train.workflows.train import train

    settings = {"model": str(tiny_model()), "data.source": str(source), "train.max_steps": 1, "train.batch_size": 2}
    train("vcog", tmp_path / "first", settings)  # the libraries add warnings filters of their own as they are imported
    transformers.logging.set_verbosity_info()
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    monkeypatch.setenv("ACCELERATE_GRADIENT_CLIPPING", "0.1")
    before = process_settings()
    train("vcog", tmp_path / "run", settings)
    assert process_settings() == before and not mallopt_calls
    assert "DS_ACCELERATOR" not in os.environ and tqdm_hook() is None


def test_a_model_that_cannot_be_loaded(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    before = process_settings()
    with pytest.raises(UserError, match="cannot load"):
        PretrainedVLM.open(str(tmp_path), None)
    assert process_settings() == before


def test_threads_that_leave_in_the_order_in_which_they_came():
    entered, may_leave, before = threading.Event(), threading.Event(), process_settings()

    def first():
        with quiet_transformers():
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=first)
    thread.start()
    entered.wait()
    with quiet_transformers():
        may_leave.set()
        thread.join()
        assert transformers.logging.get_verbosity() == logging.ERROR
    assert process_settings() == before


def test_the_command_line_sets_its_process_up_for_good(tiny_model, mallopt_calls):
    with owning_process():
        PretrainedVLM.open(str(tiny_model()), None).load(torch.float32, CPU)
    assert len(mallopt_calls) == 2 and transformers.logging.get_verbosity() == logging.ERROR
