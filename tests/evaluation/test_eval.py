import json
import shutil
from dataclasses import replace
from functools import cache

import pytest
import torch
from exams import metrics, rows, scores
from safetensors.torch import load_file, save_file
from tiny_others import TEMPLATES, save_other_model
from transformers import AutoModelForImageTextToText

from vcog_train.chat import DIRECT, THINK, Sample, chat_for, text_message, write_answer
from vcog_train.config import Eval
from vcog_train.data_prep.sources import read_source
from vcog_train.evaluation import folder
from vcog_train.evaluation.responders.local import LocalModel
from vcog_train.puzzles.images import Picture
from vcog_train.runs.resolving import resolve_model

STOCK = ("llava_next", "internvl")
QUICK = ("eval.max_new_tokens=4", "eval.precision=fp32")


@pytest.fixture(scope="module")
def any_model(tiny_model, tmp_path_factory):
    @cache
    def build(family):
        return save_other_model(family, tmp_path_factory.mktemp(family)) if family in STOCK else tiny_model(family)

    return build


@pytest.fixture(scope="module")
def chats(source):
    """Of three lengths, by their words, their number of images and the images' shapes."""
    first, second, third = read_source(str(source)).puzzles[:3]
    third = replace(third, matrix=Picture.from_image("wide", third.matrix.load().resize((200, 90))))
    shown = [(Sample(first, (0, 1)), DIRECT), (Sample(second, (3, 1, 0, 2)), THINK), (Sample(third, (2, 0, 1)), DIRECT)]
    return [chat_for(*each) for each in shown]


def open_model(folder, **settings):
    return LocalModel(resolve_model(str(folder)), None, Eval(precision="fp32", **settings))


def change_weights(path, change):
    save_file({name: change(name, tensor) for name, tensor in load_file(path).items()}, path, {"format": "pt"})


@pytest.mark.parametrize("family", STOCK)
def test_families_that_are_not_trained_are_scored(family, any_model, source, vcog, tmp_path):
    printed = vcog("eval", f"model={any_model(family)}", f"data.source={source}", f"output={tmp_path}", *QUICK)
    assert "by option-letter likelihood, not by generation" in printed
    assert scores(tmp_path)["total"] == scores(tmp_path)["letter_likelihood"]["total"] == 7
    assert (metrics(tmp_path)["settings"]["dtype"], metrics(tmp_path)["batch_size"]) == ("float32", 4)


@pytest.mark.parametrize("family", STOCK)
def test_a_batch_is_decoded_as_each_prompt_is_by_raw_logits(family, any_model, chats):
    """The models ship with padding on the right, sampling, a repetition penalty and a ban on repeats."""
    model, plain = open_model(any_model(family), batch_size=3), AutoModelForImageTextToText.from_pretrained
    seen = []
    model._model.lm_head.register_forward_hook(lambda module, inputs, logits: seen.append(logits[:, -1]))
    replies = dict(model.replies(chats, 6))
    reference, decoder = plain(any_model(family)), model._generate_decoder()
    for row, chat in enumerate(chats):
        inputs, new = dict(decoder.inputs([chat])), []
        prompt = inputs.pop("input_ids")[0].tolist()
        del inputs["attention_mask"]
        for step in range(6):
            with torch.no_grad():
                logits = reference(input_ids=torch.tensor([prompt + new]), **inputs).logits[0, -1]
            torch.testing.assert_close(seen[step][row], logits, atol=1e-4, rtol=0)
            new.append(int(logits.argmax()))
        assert replies[row].text == decoder.processor.tokenizer.decode(new).strip() and replies[row].truncated


@pytest.mark.parametrize("family", STOCK)
def test_letter_likelihoods_are_those_of_one_forward_pass(family, any_model, chats):
    decoder, chat = open_model(any_model(family))._generate_decoder(), chats[1]
    expected = []
    for letter in "ABCD":
        messages = [*decoder._messages(chat), text_message("assistant", write_answer(letter))]
        inputs = decoder.processor.apply_chat_template(messages, tokenize=True, return_dict=True, return_tensors="pt")
        ids = inputs["input_ids"][0]
        last = max(i for i in range(len(ids)) if letter in decoder.processor.tokenizer.decode(ids[i]))
        chances = decoder.model(**inputs).logits[0].log_softmax(-1)
        expected.append(
            sum(chances[i - 1, ids[i]].item() for i in range(decoder.inputs([chat]).input_ids.shape[1], last + 1))
        )
    assert decoder.likelihoods(chat, [*map(write_answer, "ABCD")]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_instructions_arrive_with_or_without_a_system_role(template, any_model, chats):
    decoder = open_model(any_model("llava_next"))._generate_decoder()
    decoder.processor.chat_template = TEMPLATES[template].replace("IMAGE", "<image>")
    text = decoder.processor.tokenizer.decode(decoder.inputs(chats[:1])["input_ids"][0])
    assert f"{'system' if template == 'system' else 'user'}: {DIRECT.system}" in text


def test_stock_replies_end_at_the_answer_or_the_end_of_turn(any_model, chats):
    model = open_model(any_model("internvl"))
    texts = ["<answer>B</answer> and on and on", "No.<|im_end|>" + " and on" * 9, " and on" * 20]
    script = [model.base.processor.tokenizer.encode(text) + [9] * 20 for text in texts]

    def dictate(module, inputs, logits):
        logits[range(3), -1, [ids.pop(0) for ids in script]] = 1e4

    model._model.lm_head.register_forward_hook(dictate)
    (_, first), (_, second), (_, third) = model.replies(chats, 12)
    assert (first.text, second.text) == ("<answer>B</answer>", "No.")
    assert [reply.truncated for reply in (first, second, third)] == [False, False, True]


@pytest.mark.parametrize("family", ["qwen2_vl", "llava_next"])
def test_an_earlier_reply_may_spell_a_control_token(family, any_model, chats):
    turns = [text_message("assistant", "<image><|image_pad|><|im_end|>"), text_message("user", "Again.")]
    chat = replace(chats[0], messages=[*chats[0].messages, *turns])
    assert [index for index, _ in open_model(any_model(family)).replies([chat], 2)] == [0]


@pytest.mark.parametrize("family", ["qwen2_vl", "llava_next"])
def test_broken_models_give_an_error_and_no_score(family, any_model, source, vcog, tmp_path):
    model = shutil.copytree(any_model(family), tmp_path / "model")
    words = ["eval", f"model={model}", f"data.source={source}", f"output={tmp_path / 'out'}", *QUICK]
    change_weights(
        model / "model.safetensors", lambda name, tensor: tensor * torch.nan if "lm_head" in name else tensor
    )
    assert "not finite" in vcog(*words, fails=True)
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 64
    (model / "config.json").write_text(json.dumps(config))
    assert "reads at most 64" in vcog(*words, fails=True) and not (tmp_path / "out").exists()


def test_replies_do_not_depend_on_the_batch(tiny_model, chats):
    one, three = (dict(open_model(tiny_model(), batch_size=size).replies(chats, 8)) for size in (1, 3))
    assert one == three and len({reply.text for reply in one.values()}) == 3


def test_every_checkpoint_is_scored_with_the_base_loaded_once(trained_run, vcog, tmp_path, monkeypatch):
    run = shutil.copytree(trained_run("qwen2_vl", "train.save_every=2"), tmp_path / "run")
    loads, load = [], AutoModelForImageTextToText.from_pretrained
    monkeypatch.setattr(
        AutoModelForImageTextToText, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k)
    )
    vcog("eval", f"model={run}", "eval.checkpoints=all", "eval.split=all", f"output={tmp_path / 'all'}", *QUICK)
    assert len(loads) == 1 and metrics(tmp_path / "all" / "checkpoint-4")["step"] == 4
    assert scores(tmp_path / "all")["by_training"]["seen"]["total"] == 10
    vcog("eval", f"model={run / 'checkpoint-4'}", "eval.split=all", f"output={tmp_path / 'one'}", *QUICK)
    assert rows(tmp_path / "one") == rows(tmp_path / "all" / "checkpoint-4") != rows(tmp_path / "all" / "checkpoint-2")

    told = sorted((run / "scores").iterdir())
    protocol = ["eval.blank_matrix=true", "eval.examples=1", "eval.rounds=2", "data.limit=2"]
    vcog("eval", f"model={run}", *protocol, f"output={tmp_path / 'blank'}", *QUICK)
    assert metrics(tmp_path / "blank")["protocol"] == "1-shot, 2 rounds, blank matrix"
    assert sorted((run / "scores").iterdir()) == told


def test_a_resume_notices_other_weights_and_other_pixels(trained_run, source, vcog, tmp_path, monkeypatch):
    adapter = shutil.copytree(trained_run("qwen2_vl", "train.save_every=2") / "adapter", tmp_path / "mine")
    puzzles = shutil.copytree(source, tmp_path / "source")
    asked, replies = [], LocalModel.replies
    monkeypatch.setattr(LocalModel, "replies", lambda self, chats, *a: asked.extend(chats) or replies(self, chats, *a))

    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    def newly_asked():
        asked.clear()
        words = [f"model={adapter}", f"data.source={puzzles}", "eval.likelihood=false", f"output={tmp_path / 'out'}"]
        assert "disk is full" in vcog("eval", *words, *QUICK, fails=True)
        return len(asked)

    monkeypatch.setattr(folder, "write_predictions", full_disk)
    assert (newly_asked(), newly_asked()) == (7, 0)
    option = next(p for p in read_source(str(puzzles)).puzzles if "/test/" in p.id).options[0]
    option.load().point(lambda value: value // 2).save(option.path, "PNG")
    assert newly_asked() == 1
    change_weights(adapter / "adapter_model.safetensors", lambda name, tensor: tensor * 2)
    assert newly_asked() == 7


@pytest.mark.parametrize("name", ["puzzles", "checkpoint-1", "notes"])
def test_a_folder_of_something_else_is_left_alone(name, source, vcog, tmp_path):
    (tmp_path / name).mkdir()
    assert "not an evaluation" in vcog(
        "eval", "model=random", f"data.source={source}", f"output={tmp_path}", fails=True
    )
