"""A perception stage and then puzzles, in one run that ends in one adapter."""

import json
import shutil
import signal

import pytest
import torch
from jobs import Job, distance, logged, record, weights
from mishaps import signal_at
from peft import PeftModel
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

from vcog_train import compat
from vcog_train.chat import Reply
from vcog_train.config import load_recipe
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model import recent_features
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.images import Picture
from vcog_train.runs.inheriting import inherit
from vcog_train.training import tunable
from vcog_train.training.grpo.policy import Policy
from vcog_train.training.monitor import Monitor
from vcog_train.training.workload import check_backend
from vcog_train.workflows.train import train

STAGE = {"enabled": True, "count": 12, "batch_size": 4, "validation_count": 5, "source_share": 0.5}


@pytest.fixture(scope="module")
def plain(tiny_model, source):
    steps = {"max_steps": 4, "batch_size": 2, "precision": "fp32", "save_every": 2, "learning_rate": 1e-2}
    data = {"model": str(tiny_model()), "data.source": str(source), "lora.rank": 2, "prompt.matrix": "cells"}
    return data | {f"train.{key}": value for key, value in steps.items()}


@pytest.fixture(scope="module")
def staged(plain):
    """Its puzzles are streamed, so that the tower's features are too."""
    stage = {f"perception.{key}": value for key, value in STAGE.items()}
    own = {"perception.learning_rate": 1e-2, "data.generator.cell_size": 64, "train.rearranged_share": 0.7}
    rehearsed = {"perception.rehearsals": 1, "perception.rehearsed_cells": 16, "train.first_cell": True}
    return plain | stage | own | rehearsed


@pytest.fixture(scope="module")
def unbroken(staged, tmp_path_factory):
    return train("vcog", tmp_path_factory.mktemp("staged"), staged).folder


def words(settings, output):
    return ["train", f"output={output}", *(f"{key}={value}" for key, value in settings.items())]


def changed(before, after):
    """The parts whose weights differ."""
    parts = {"language_model": "language", "blocks": "vision", "merger": "merger"}
    differing = [name for name in after if (before[name] != after[name]).any()]
    return {part for word, part in parts.items() if any(word in name for name in differing)}


def test_one_adapter_holds_both_stages_and_stock_peft_loads_it(unbroken, tiny_model):
    first, final = weights(unbroken / "perception"), weights(unbroken)
    assert first.keys() == final.keys() and changed(first, final) == {"language"}
    model = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(tiny_model()), unbroken / "adapter")
    ups = {name: weight for name, weight in model.named_parameters() if "lora_B" in name}
    assert len(ups) == len(final) // 2 and any("visual" in name for name in ups)
    assert all(weight.any() for weight in ups.values())


def test_rehearsals_join_the_second_stage_alone(staged, unbroken, tmp_path):
    without = {key: value for key, value in staged.items() if not key.startswith("perception.rehears")}
    run = train("vcog", tmp_path, without).folder
    assert distance(run / "perception", unbroken / "perception") == 0
    assert (
        logged(run, "puzzles") == logged(unbroken, "puzzles") and logged(run, "loss")[0] != logged(unbroken, "loss")[0]
    )


def test_accuracy_is_in_the_log_and_the_record(unbroken):
    result = record(unbroken)["perception"]
    assert (result["cells"], result["source_cells"], result["steps"]) == (12, 6, 3)
    assert logged(unbroken / "perception", "cells") == [4, 8, 12]
    for origin in ("generated", "source"):
        assert {"cell", "colour", "shape"} <= result["accuracy"][origin].keys()
        for name, share in result["accuracy"][origin].items():
            assert logged(unbroken / "perception", f"{origin}_accuracy/{name}")[-1] == share


@pytest.mark.parametrize(("unit", "step"), [("cells", 2), ("puzzles", 0), ("puzzles", 3)])
def test_resuming_is_exact_in_either_stage_and_between_them(unit, step, staged, unbroken, tmp_path, monkeypatch):
    def interrupt(self, args, state, control, **kwargs):
        if (self.stream.unit, state.global_step) == (unit, step):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "on_step_begin", interrupt)
        train("vcog", tmp_path, staged)
    with pytest.raises(UserError, match=r"perception\.count was 12"):
        train("vcog", tmp_path, staged | {"perception.count": 16})
    begun = []
    monkeypatch.setattr(Monitor, "on_step_begin", lambda self, *_, **__: begun.append(self.stream.unit))
    train("vcog", tmp_path, staged)
    assert begun == {2: ["cells"] + ["puzzles"] * 4, 0: ["puzzles"] * 4, 3: ["puzzles"] * 2}[step]
    assert distance(tmp_path, unbroken) == 0
    assert record(tmp_path)["perception"]["accuracy"] == record(unbroken)["perception"]["accuracy"]
    for folder in (".", "perception"):
        assert logged(tmp_path / folder, "loss") == logged(unbroken / folder, "loss")


def test_two_ranks_train_the_same_and_heed_a_signal_at_the_stages_last_step(staged, unbroken, tmp_path):
    output = Job(words(staged, tmp_path), "ddp", signal_at(3, signal.SIGTERM, only_rank=1)).ends_with(143)
    assert "Stopped and saved after the perception stage" in output
    assert "Right on new generated cells" in Job(words(staged, tmp_path), "ddp").ends_with(0)
    assert record(tmp_path)["wrapper"] == record(tmp_path / "perception")["wrapper"] == "DistributedDataParallel"
    for folder in (".", "perception"):  # Muon rounds to bf16
        for name in ("loss", "validation_loss"):
            assert logged(tmp_path / folder, name) == pytest.approx(logged(unbroken / folder, name), rel=2e-3)


@pytest.mark.parametrize("share", [0, 0.7], ids=["stored", "streamed"])
def test_the_merged_and_cached_tower_equals_the_plain_one(share, plain, unbroken, tmp_path, monkeypatch):
    settings = plain | {"model": str(unbroken / "perception"), "train.rearranged_share": share}
    fast = train("vcog", tmp_path / "fast", settings).folder
    freeze = tunable.freeze
    monkeypatch.setattr(tunable, "freeze", lambda model, layers, merged: freeze(model, layers, merged=()))
    slow = train("vcog", tmp_path / "slow", settings | {"train.feature_cache": False}).folder
    for name in ("loss", "grad_norm", "validation_loss"):
        assert logged(fast, name) == pytest.approx(logged(slow, name), rel=1e-4)
    assert changed(weights(unbroken / "perception"), weights(fast)) == {"language"}


def test_a_stage_that_leaves_the_tower_alone_learns_the_same_from_kept_features(staged, tmp_path):
    settings = staged | {"perception.targets": "language", "perception.optimizer": "adamw", "train.max_steps": 1}
    fast, slow = (
        train("vcog", tmp_path / str(cache), settings | {"train.feature_cache": cache}).folder / "perception"
        for cache in (True, False)
    )
    for name in ("loss", "validation_loss"):
        assert logged(fast, name) == pytest.approx(logged(slow, name), rel=1e-4)


def test_equal_cells_are_encoded_once_in_bounded_memory(tiny_model, monkeypatch):
    base = PretrainedVLM.open(str(tiny_model()), None)
    model, tokenizer = base.load(torch.bfloat16, torch.device("cpu")), Tokenizer(base.processor, base.family)
    red, green, blue = (Picture.of(Image.new("RGB", (56, 56), name)) for name in ("red", "green", "blue"))
    alone = recent_features.RecentFeatures(model, tokenizer).read([blue])
    encode, encoded = recent_features.encode, []
    monkeypatch.setattr(recent_features, "encode", lambda *each: encoded.append({*each[-1]}) or encode(*each))
    features = recent_features.RecentFeatures(model, tokenizer, most_bytes=2 * alone.nbytes)
    assert torch.equal(features.read([red, green, red, blue])[:, -alone.shape[1] :], alone)
    assert features.held_bytes == 2 * alone.nbytes
    features.read([green, blue])
    features.read([red, blue])
    assert encoded == [{red, green, blue}, {red}]
    del features  # no clean-up is left to the collector, which may have taken the model apart by then
    assert any(map(compat.is_forward_replaced, model.modules()))


def test_other_commands_take_the_adapter(unbroken, source, vcog, tmp_path):
    vcog("eval", f"model={unbroken}", "data.limit=1", "eval.max_new_tokens=2", f"output={tmp_path / 'scores'}")
    images = [*source.glob("test/0/question/image/*"), *source.glob("test/0/choice/image/*")]
    vcog("ask", f"model={unbroken}", *images, "eval.max_new_tokens=2")
    vcog("export", unbroken, f"output={tmp_path / 'export'}")
    assert (tmp_path / "export" / "config.json").exists()
    assert "12 cells in 3 updates" in (tmp_path / "export" / "README.md").read_text()
    assert json.loads((tmp_path / "export" / "vcog.json").read_text())["perception"]["cells"] == 12


def test_grpo_keeps_the_tower_frozen(unbroken, tmp_path, monkeypatch):
    (tmp_path / "varied_reward.py").write_text("def reward(completions, **_): return [*range(len(completions))]\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Policy, "_reply", lambda *_: Reply("ended"))  # a random model never ends its turn
    quick = {"grpo.group_size": 2, "grpo.max_new_tokens": 3, "train.max_steps": 1, "train.batch_size": 2}
    settings = quick | {"model": str(unbroken), "grpo.rewards": "varied_reward:reward", "train.precision": "fp32"}
    assert changed(weights(unbroken), weights(train("vcog_grpo", tmp_path / "run", settings).folder)) == {"language"}


@pytest.mark.parametrize(
    ("given", "targets", "frozen"),
    [
        ({}, ("language",), ("vision", "merger")),
        ({"lora.targets": "language,merger"}, ("language", "merger"), ("vision",)),
        ({"lora.frozen": "language"}, ("vision", "merger"), ("language",)),
    ],
)
def test_a_continued_run_chooses_what_stays_frozen(given, targets, frozen, unbroken):
    recipe = inherit(load_recipe("vcog", {"model": str(unbroken), **given})).recipe
    assert (recipe.lora.targets, recipe.lora.frozen, recipe.perception.enabled) == (targets, frozen, False)
    assert inherit(recipe).recipe == recipe


def test_a_stage_adds_its_parts_to_the_adapter_that_it_continues(plain, staged, tmp_path):
    parent = train("vcog", tmp_path / "parent", plain | {"train.max_steps": 1}).folder
    own = {"model": str(parent), "perception.targets": "merger", "train.max_steps": 1}
    first = weights(train("vcog", tmp_path / "run", staged | own).folder / "perception")
    assert not changed(first, weights(parent))
    assert all("merger" in name and first[name].any() for name in first.keys() - weights(parent).keys())
    assert len(first) > len(weights(parent))


@pytest.mark.parametrize("setting", [{"train.whole": True}, {"train.quantize": "4bit"}], ids=str)
def test_the_second_stage_starts_from_the_first(setting, staged, tmp_path):
    settings = {key: value for key, value in staged.items() if key != "lora.rank"} | setting
    still = {"train.max_steps": 1, "train.learning_rate": 1e-30, "perception.count": 4}
    run = train("vcog", tmp_path, settings | still)
    [first], [final] = (
        map(load_file, (folder / run.weights.name).glob("*.safetensors"))
        for folder in (tmp_path / "perception", tmp_path)
    )
    torch.testing.assert_close(first, final, atol=1e-20, rtol=0)


def test_a_stage_with_samples_of_eight_cells_scores_those_too(staged, tmp_path):
    eights = {"rows_share": 0.5, "batch_size": 8, "count": 32, "validation_count": 8}
    run = train("vcog", tmp_path, staged | {f"perception.{key}": value for key, value in eights.items()})
    assert run.record.perception.accuracy.keys() == {"generated", "source", "generated_rows", "source_rows"}
    assert "cells of validation puzzles, eight at a time: colour" in str(run.record.perception)


def test_a_damaged_stage_is_not_built_on(staged, unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path / "run")
    for saved in (tmp_path / "run" / "adapter", *(tmp_path / "run").glob("checkpoint-*")):
        shutil.rmtree(saved)
    (tmp_path / "run" / "perception" / "adapter" / "adapter_model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match=r"is damaged.*delete it"):
        train("vcog", tmp_path / "run", staged)


def test_a_dry_run_shows_both_stages_in_the_recipes_form(staged):
    report = train("vcog", settings=staged | {"train.shorten": "constants"}, dry_run=True)
    assert "6 generated, and 6 cut from training puzzles" in str(report) and "Updates: 3 of 4 cells" in str(report)
    assert "feature cache on" in str(report) and "s: all " in report.supervised_text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"perception.layouts": "nine", "data.generator.kinds": "counts"}, "needs training puzzles that the solver"),
        ({"perception.layouts": "triple", "data.generator.held_out_layouts": "triple"}, "does not draw for training"),
        ({"perception.enabled": False}, "needs perception.enabled=true"),
        ({"perception.rows_share": 0.5}, "make perception.batch_size a multiple"),
        ({"lora.frozen": "language"}, "among both"),
        ({"lora.frozen": "vision", "perception.targets": "merger"}, "neither a perception stage nor"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(setting, message, staged, tmp_path):
    with pytest.raises(UserError, match=message):
        train("vcog", tmp_path / "run", staged | setting)
    assert not (tmp_path / "run").exists()


def test_zero_is_refused(staged):
    with pytest.raises(UserError, match="cannot run under ZeRO"):
        check_backend(load_recipe("vcog", staged), Ranks(zero_stage=2))
