"""Another trainer's adapter, with tuned weights in a file beside it."""

import shlex
import shutil
import subprocess
import sys

import pytest
import torch
from hub_server import serve
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText

from vcog_train.chat import THINK, Sample, chat_for
from vcog_train.config import Eval, Generator
from vcog_train.data_prep.selection import GeneratedPuzzles
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.local import LocalModel
from vcog_train.model.adapters import adapter_digest
from vcog_train.model.decoding.generate import GenerateDecoder
from vcog_train.model.loading import PretrainedVLM
from vcog_train.runs.resolving import resolve_model

VIT = "vit.safetensors"


@pytest.fixture(scope="module")
def chats():
    puzzles = GeneratedPuzzles(Generator(cell_size=32), "train", 2)
    return [chat_for(Sample.shuffled(puzzle, 0), THINK) for puzzle in puzzles]


@pytest.fixture
def foreign(tiny_model, tmp_path):
    """As ms-swift saves: parameters go by their names in the PEFT model."""

    def build(name, tuned=None, family="qwen2_vl", **lora):
        torch.manual_seed(0)
        config = LoraConfig(r=2, target_modules=r".*(language|text)_model.*q_proj", init_lora_weights=False, **lora)
        model = get_peft_model(AutoModelForImageTextToText.from_pretrained(tiny_model(family)), config)
        for key, parameter in model.named_parameters():
            if "modules_to_save" in key:
                parameter.data = torch.randn_like(parameter)
        model.save_pretrained(tmp_path / name)
        model.config.save_pretrained(tmp_path / name)  # as Qwen-VL-Series-Finetune does
        if tuned:
            chosen = {key: p for key, p in model.named_parameters() if tuned in key and "lora_" not in key}
            save_file({key: p.detach() + torch.randn_like(p) for key, p in chosen.items()}, tmp_path / name / VIT)
        return tmp_path / name

    return build


def opened(adapter):
    return LocalModel(resolve_model(str(adapter)), None, Eval(precision="fp32"))


def replies(model, chats):
    return [reply.text for _, reply in sorted(model.replies(chats, 6))]


@pytest.mark.parametrize(
    ("family", "tuned"), [("qwen2_vl", ".visual."), ("qwen2_vl", ".language_model."), ("smolvlm", ".connector.")]
)
def test_replies_are_those_of_plain_peft_with_the_weights_loaded_by_hand(family, tuned, foreign, tiny_model, chats):
    plain, adapter = foreign("plain", family=family), foreign("tuned", tuned, family)
    before = replies(opened(plain), chats)  # also fills the shared cache of features
    reference = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(tiny_model(family)), adapter)
    assert not reference.load_state_dict(load_file(adapter / VIT), strict=False).unexpected_keys
    decoder = GenerateDecoder(reference.eval(), PretrainedVLM.open(str(tiny_model(family)), None).processor)
    expected = [reply.text for chat in chats for _, reply in decoder.generate([chat], 6)]
    model = opened(adapter)
    assert replies(model, chats) == expected != before
    model.use(plain)
    assert replies(model, chats) == before
    model.use(adapter)
    assert replies(model, chats) == expected and replies(opened(plain), chats) == before


def test_modules_that_peft_saved_whole_do_not_stay_in_the_base(foreign, chats):
    plain, model = foreign("plain"), opened(foreign("head", modules_to_save=["lm_head"]))
    tuned = replies(model, chats)
    model.use(plain)
    assert replies(model, chats) == replies(opened(plain), chats) != tuned


@pytest.mark.parametrize(
    ("now", "then"),
    [
        ("base_model.model.model.visual.", "base_model.model.visual."),
        ("base_model.model.model.visual.", "visual."),
        ("model.language_model.", "model."),
    ],
)
def test_old_names_give_the_same_replies(now, then, foreign, chats):
    adapter = foreign("tuned", now)
    expected = replies(opened(adapter), chats)
    save_file({key.replace(now, then): value for key, value in load_file(adapter / VIT).items()}, adapter / VIT)
    assert replies(opened(adapter), chats) == expected


def test_they_are_part_of_the_digest(foreign):
    folders = [foreign("plain"), foreign("tower", ".visual."), foreign("merger", ".merger.")]
    assert len(set(map(adapter_digest, folders))) == 3


@pytest.mark.parametrize(
    ("name", "tensors", "message"),
    [
        (VIT, {"base_model.model.score.weight": torch.ones(1)}, "names none of its weights"),
        (VIT, {"visual.merger.ln_q.weight": torch.ones(1)}, r"is \[1\] in the file"),
        ("model.safetensors", {"lm_head.weight": torch.ones(1)}, "merged"),
        ("non_lora_state_dict.bin", {"lm_head.weight": torch.ones(1)}, "never loaded"),
        ("non_lora_trainables.bin", {"lm_head.weight": torch.ones(1)}, "never loaded"),
        ("mm_projector.bin", {"lm_head.weight": torch.ones(1)}, "never loaded"),
        ("head.pth", {"lm_head.weight": torch.ones(1)}, "never loaded"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(name, tensors, message, foreign, monkeypatch):
    adapter = foreign("adapter")
    (save_file if name.endswith("safetensors") else torch.save)(tensors, adapter / name)
    monkeypatch.setattr(PretrainedVLM, "load", None)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        opened(adapter)


def test_the_command_in_the_refusal_converts_a_pickle(foreign, chats):
    adapter = foreign("tuned", ".visual.")
    expected = replies(opened(adapter), chats)
    torch.save(load_file(adapter / VIT), adapter / "non_lora_state_dict.bin")
    (adapter / VIT).unlink()
    with pytest.raises(UserError) as refusal:
        opened(adapter)
    command = shlex.split(str(refusal.value).split("in that folder: python ")[1])
    subprocess.run([sys.executable, *command], cwd=adapter, check=True)
    assert replies(opened(adapter), chats) == expected


def test_a_trainers_own_files_and_an_empty_state_dict_are_not_weights(foreign):
    adapter = foreign("adapter")
    digest = adapter_digest(adapter)
    (adapter / "global_step5").mkdir()
    names = ["optimizer.pt", "scheduler.pt", "rng_state_1.pth", "training_args.bin", "global_step5/rank_0.pt"]
    for name in names:
        torch.save({"state": torch.ones(1)}, adapter / name)
    torch.save({}, adapter / "non_lora_state_dict.bin")
    save_file({}, adapter / VIT)
    assert opened(adapter).identity["adapter"] == digest


def test_they_are_fetched_from_the_hub(foreign, chats, monkeypatch, tmp_path):
    adapter = foreign("tuned", ".visual.")
    torch.save({"state": torch.ones(1)}, adapter / "optimizer.pt")
    pickled = shutil.copytree(adapter, tmp_path / "pickled")
    torch.save(load_file(pickled / VIT), pickled / "non_lora_state_dict.bin")
    with serve(monkeypatch, tmp_path) as hub:
        hub.add("models/me/tuned", adapter)
        hub.add("models/me/pickled", pickled)
        assert replies(opened("me/tuned"), chats) == replies(opened(adapter), chats)
        with pytest.raises(UserError, match=r"non_lora_state_dict\.bin"):
            opened("me/pickled")
        assert "optimizer.pt" not in hub.downloads
