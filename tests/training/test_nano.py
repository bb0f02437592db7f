"""A model that is made here, fully trained, and then used like any other."""

import json
import multiprocessing
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
import torch
from jobs import Job, logged, record
from mishaps import signal_at
from PIL import Image
from safetensors.torch import load_file

from vcog_train.chat import THINK, Sample, chat_for, write_reply
from vcog_train.cli.main import main
from vcog_train.config import Generator, Nano, load_recipe
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.parallel import in_workers
from vcog_train.symbolic.generator.generate import generate
from vcog_train.training import batches
from vcog_train.training.nano import save_nano

SMALL = ["recipe=nano", "nano.width=32", "nano.layers=1", "nano.vision_width=32", "nano.vision_layers=1"]
SMALL += ["data.generator.validation_count=3", "data.generator.test_count=4", "train.precision=fp32"]
SMALL += ["train.batch_size=4", "train.max_steps=6", "train.save_every=2", "eval.max_new_tokens=6"]


def difference(one, other):
    first, second = (load_file(folder / "model.safetensors") for folder in (one, other))
    assert first.keys() == second.keys()
    return {name: (first[name] - second[name]).abs().max().item() for name in first}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    Job(["train", *SMALL, f"output={folder}"]).ends_with(0)  # jobs are offline
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return PretrainedVLM.open(str(save_nano(load_recipe("nano", {}), tmp_path_factory.mktemp("nano"))), None)


def test_it_is_a_qwen2_vl_of_about_25_million_parameters(base):
    assert load_recipe("nano", {}).nano == Nano() and base.config.model_type == "qwen2_vl"
    assert 23e6 < sum(parameter.numel() for parameter in base.meta_model.parameters()) < 27e6
    assert base.config.text_config.vocab_size < 1000


def test_each_value_is_one_token_and_any_text_survives(base):
    tokenizer = Tokenizer(base.processor, base.family)
    settings = Generator(seed=7, kinds=("cycles", "counts", "sets"), greyscale=0.3)
    for index in range(50):
        sample = Sample.shuffled(generate(settings, "test", index), 0)
        reply = write_reply(sample, think=True)
        tokens = tokenizer.with_reply(chat_for(sample, THINK), reply)
        assert tokenizer.decode(tokens.target[:-1]) == reply
        assert [image.length for image in tokens.images] == [9, 1, 1, 1, 1]
        if sample.puzzle.layout == "double":
            assert len(tokens.target) < 1.2 * len(re.findall(r"[\w-]+|[;,]", reply))
    foreign = "Größe: 五角星 🙂\n\n  done."
    assert tokenizer.decode(base.processor.tokenizer.encode(foreign, add_special_tokens=False)) == foreign


def test_every_weight_is_trained_and_the_loss_falls(run):
    start = PretrainedVLM.open(str(run / "initial"), None).load(torch.float32, torch.device("cpu")).state_dict()
    end = load_file(run / "model" / "model.safetensors")
    assert start.keys() == end.keys() and not any(torch.equal(start[name], end[name]) for name in end)
    assert logged(run, "validation_loss")[-1] < logged(run, "validation_loss")[0]
    assert record(run)["base"]["name"] == "nano" and not (run / "adapter").exists()


def test_resuming_is_exact_and_a_finished_run_is_left_alone(run, tmp_path):
    words = ["train", *SMALL, f"output={tmp_path / 'run'}"]
    Job(words, setup=signal_at(3, signal.SIGTERM)).ends_with(143)
    assert "Resuming from checkpoint-3" in Job(words).ends_with(0)
    assert max(difference(tmp_path / "run" / "model", run / "model").values()) == 0
    assert logged(tmp_path / "run", "loss") == logged(run, "loss")
    assert "Nothing was changed" in Job(words).ends_with(0)


@pytest.mark.parametrize("backend", ["ddp", "zero2", "zero3"])
def test_ranks_train_the_model_of_one_process(backend, tmp_path):
    words = ["train", *SMALL, "train.optimizer=adamw", "train.max_steps=3"]
    words = [word for word in words if word != "train.max_steps=6"]
    Job([*words, f"output={tmp_path / 'one'}"]).ends_with(0)
    Job([*words, f"output={tmp_path / 'two'}"], backend).ends_with(0)
    for name in ("loss", "validation_loss"):
        assert logged(tmp_path / "two", name) == pytest.approx(logged(tmp_path / "one", name), rel=1e-4)
    gaps = difference(tmp_path / "one" / "model", tmp_path / "two" / "model")
    # Adam scales up the rounding noise of a gradient that is zero in theory, as a key's bias is.
    assert max(gap for name, gap in gaps.items() if not name.endswith("bias")) < 3e-4


def test_settings_that_cannot_work_are_refused(run, vcog, tmp_path):
    words = ["train", *SMALL, f"output={tmp_path / 'run'}"]
    assert "needs full matrices" in Job(words, "zero2").ends_with(2)
    assert "cannot be used for full fine-tuning" in vcog(*words, "train.quantize=4bit", fails=True)
    assert "only random weights" in vcog("eval", "model=nano", f"output={tmp_path / 'scores'}", fails=True)
    assert "no adapter" in vcog("export", run, "merge=false", f"output={tmp_path / 'export'}", fails=True)


def test_each_checkpoint_is_scored_with_its_own_weights(run, vcog, tmp_path):
    vcog("eval", f"model={run}", "eval.checkpoints=all", f"output={tmp_path / 'all'}")
    vcog("eval", f"model={run / 'checkpoint-2'}", f"output={tmp_path / 'alone'}")
    folders = [tmp_path / "all", tmp_path / "all" / "checkpoint-2", tmp_path / "alone"]
    final, second, alone = ((folder / "predictions.jsonl").read_text() for folder in folders)
    assert second == alone != final


def test_its_export_has_its_scores_and_the_example_runs(run, vcog, tmp_path, monkeypatch, capsys):
    vcog("eval", f"model={run / 'checkpoint-4'}", "data.limit=3", f"output={tmp_path / 'other'}")
    vcog("eval", f"model={run}", f"output={tmp_path / 'scores'}")
    export = tmp_path / "export"
    assert main(["export", str(run), f"output={export}"]) == 0
    card, facts = (export / "README.md").read_text(), json.loads((export / "vcog.json").read_text())
    assert {score["total"] for score in facts["export"]["scores"]} == {4}
    assert "random weights" in card and "LoRA" not in card and "adapter" not in card
    assert not any(str(run.parent).encode() in path.read_bytes() for path in export.iterdir())

    monkeypatch.chdir(export)
    for name, picture in zip(["matrix", *"ABCD"], generate(Generator(), "test", 0).pictures, strict=True):
        Image.Image.save(picture.load(), f"{name}.png")
    capsys.readouterr()
    exec(re.findall(r"```python\n(.*?)```", card, re.DOTALL)[0], {})
    printed = capsys.readouterr().out.strip()
    assert printed and printed in vcog("ask", f"model={run}", "matrix.png", *(f"{name}.png" for name in "ABCD"))


def test_a_pretrained_model_can_be_trained_whole(train_words, tiny_model, vcog, tmp_path):
    words = train_words(tmp_path / "run", "train.whole=true", "train.max_steps=2", family="smolvlm")
    assert "lora.rank would have no effect" in vcog("train", *words, fails=True)
    vcog("train", *(word for word in words if not word.startswith("lora.")))
    vcog("export", tmp_path / "run", f"output={tmp_path / 'export'}")
    start, end = (
        PretrainedVLM.open(str(folder), None).load(torch.float32, torch.device("cpu")).state_dict()
        for folder in (tiny_model("smolvlm"), tmp_path / "export")
    )
    assert not any(torch.equal(start[name], end[name]) for name in start if name.endswith("weight"))


def test_a_study_trains_it_from_scratch(vcog, tmp_path):
    printed = vcog("study", "table4", "only=vcog,vcog_no_reasoning", "seeds=0", *SMALL, f"output={tmp_path}")
    assert printed.count("a curriculum of 24 puzzles in 6 updates") == 2


def test_an_adapter_on_it_is_scored_on_no_other_weights(run, source, vcog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "parent")
    quick = ["lora.rank=2", "train.max_steps=1", "train.batch_size=2", "eval.max_new_tokens=2"]
    vcog("train", "model=parent", f"data.source={source}", *quick, "output=child")
    assert record(tmp_path / "child")["recipe"]["data"]["contrast"] is True
    vcog("export", "child", "output=export")
    card = (tmp_path / "export" / "README.md").read_text()
    assert "random weights" in card and "BASE = 'parent-model'" in card

    shutil.move("parent", "moved")
    shutil.copytree("moved/checkpoint-2", "parent-model")
    assert "say where it is with base=" in vcog("eval", "model=child", "output=a", fails=True)
    assert "not those" in vcog("eval", "model=child", "base=moved/checkpoint-2", "output=a", fails=True)
    assert "not those" in vcog("eval", "model=export", f"data.source={source}", "output=a", fails=True)
    assert "generated: " in vcog("eval", "model=child", "base=moved", "output=a")

    # Others get the parent as its export, which has the same weights in other bytes.
    vcog("export", "moved", "output=published")
    assert "generated: " in vcog("eval", "model=child", "base=published", "output=b")
    assert (tmp_path / "a" / "predictions.jsonl").read_text() == (tmp_path / "b" / "predictions.jsonl").read_text()
    vcog("export", "moved", "precision=bf16", "output=rounded")
    shutil.copyfile("moved/checkpoint-2/model.safetensors", "published/model.safetensors")
    for other in ("rounded", "published"):
        assert "not those" in vcog("eval", "model=child", f"base={other}", "output=c", fails=True)


def test_real_puzzles_are_a_test_of_it_under_any_split(real_data, vcog, tmp_path):
    run = tmp_path / "run"
    vcog("train", *(word.replace("validation_count=3", "validation_count=0") for word in SMALL), f"output={run}")
    real = [f"data.source={real_data / 'vcog-bench'}", "eval.split=all", "data.limit=2"]
    vcog("eval", f"model={run}", *real, f"output={tmp_path / 'scores'}")
    vcog("export", run, f"output={tmp_path / 'export'}")
    card = (tmp_path / "export" / "README.md").read_text()
    assert "| mars |" in card and "not test scores" not in card and "includes the training split" not in card


def test_workers_change_no_bit(run, vcog, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(batches, "workers_for", lambda *_: 2)
    monkeypatch.setattr(batches, "in_workers", lambda *given: started.append(given) or in_workers(*given))
    vcog("train", *SMALL, f"output={tmp_path / 'run'}")
    assert len(started) == 1 and not multiprocessing.active_children()
    assert max(difference(tmp_path / "run" / "model", run / "model").values()) == 0


@pytest.mark.parametrize("recipe", ["nano_raven", "nano_general"])
def test_every_image_has_one_grid_and_each_word_is_known(recipe, tmp_path):
    recipe = load_recipe(recipe, {})
    base = PretrainedVLM.open(str(save_nano(recipe, tmp_path)), None)
    tokenizer, prompt = Tokenizer(base.processor, base.family), THINK.worded(recipe.prompt)
    for index in range(40):
        sample = Sample.shuffled(generate(recipe.data.generator, "test", index, contrast=True), 0)
        reply = write_reply(sample, think=True)
        tokens = tokenizer.with_reply(chat_for(sample, prompt), reply)
        assert {image.grid for image in tokens.images} == {(2, 2)}
        assert tokens.prompt_length <= 7 * len(tokens.images) + 8
        assert len(tokens.target) < 1.2 * len(re.findall(r"[\w-]+|[;,/+)]", reply))


@pytest.mark.parametrize(
    ("device", "cores", "drawn", "is_quick", "expected"),
    [
        ("cpu", 4, 10**5, True, 0),
        ("cpu", 8, 10**5, True, 2),
        ("cpu", 8, 10**5, False, 0),
        ("cuda", 8, 10**5, False, 3),
        ("cuda", 64, 10**5, False, 4),
        ("cuda", 64, 100, False, 0),
    ],
)
def test_workers_take_only_spare_cores(device, cores, drawn, is_quick, expected, monkeypatch):
    monkeypatch.setattr(batches, "available_cores", lambda: cores)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    ranks = SimpleNamespace(device=torch.device(device), on_this_machine=2)
    assert batches.workers_for(drawn, is_quick, ranks) == expected
