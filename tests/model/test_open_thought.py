"""Both decoders read on past a draft, also where the chat template has opened the thought."""

import pytest
import torch
from tiny_others import save_other_model

from vcog_train.answers import find_answer
from vcog_train.chat import DIRECT, THINK, Sample, chat_for, read_answer, write_answer, write_reply
from vcog_train.config import Eval, Generator
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.local import LocalModel
from vcog_train.model.decoding import greedy
from vcog_train.model.decoding.generate import GenerateDecoder
from vcog_train.model.families import FAMILIES
from vcog_train.runs.resolving import resolve_model
from vcog_train.symbolic.generator.generate import generate

SAMPLE = Sample.shuffled(generate(Generator(cell_size=40), "train", 0), 0)
CHAT = chat_for(SAMPLE, DIRECT)
OPENS = "{% if add_generation_prompt %}<think>{{ '\\n' }}{% endif %}"


@pytest.fixture(scope="module")
def folders(tiny_model, tmp_path_factory):
    return {"packed": tiny_model(), "generate": save_other_model("internvl", tmp_path_factory.mktemp("internvl"))}


@pytest.fixture(params=["packed", "generate"])
def model(request, folders):
    return LocalModel(resolve_model(str(folders[request.param])), None, Eval(precision="fp32"))


def reply_to(model, script, monkeypatch, budget=90):
    """The reply of a model that would write this script, and never end its turn."""
    ids = model.base.processor.tokenizer.encode(script + " and on" * 90, add_special_tokens=False)

    def dictate(module, inputs, logits):
        logits[0, -1, ids.pop(0)] = 1e4

    if model.base.config.model_type not in FAMILIES:
        model._model.lm_head.register_forward_hook(dictate)
    else:
        monkeypatch.setattr(greedy, "greedy_tokens", lambda logits: torch.tensor([ids.pop(0)]))
    return dict(model.replies([CHAT], budget))[0]


def test_a_draft_in_a_thought_that_the_template_opened_is_not_the_answer(model, monkeypatch):
    model.base.processor.chat_template += OPENS
    script = "Try <answer>A</answer>\nNo.</think><answer>B</answer>"
    reply = reply_to(model, script, monkeypatch)
    assert (reply.text, reply.truncated) == ("<think>\n" + script, False)
    assert read_answer(reply.text, "ABCD") == "B"


def test_a_thought_that_runs_out_of_tokens_has_no_answer(model, monkeypatch):
    model.base.processor.chat_template += OPENS
    reply = reply_to(model, "Try <answer>A</answer>", monkeypatch, budget=30)
    assert reply.truncated and find_answer(reply.text, "ABCD") is None


def test_a_thought_that_the_template_also_closes_changes_nothing(model, monkeypatch):
    model.base.processor.chat_template += OPENS.replace("{% endif", "</think>{% endif")
    assert reply_to(model, "<answer>B</answer>", monkeypatch).text == "<answer>B</answer>"


@pytest.mark.parametrize(
    "draft", ["<thinking>Try <answer>A</answer> no</thinking>", "I reply as <answer>letter</answer> here: "]
)
def test_other_drafts_do_not_end_a_reply(model, draft, monkeypatch):
    reply = reply_to(model, draft + "<answer>B</answer>", monkeypatch)
    assert (reply.text, find_answer(reply.text, "ABCD")) == (draft + "<answer>B</answer>", "B")


def test_letters_are_weighed_after_the_thought_is_closed(model):
    processor = model.base.processor
    processor.chat_template += OPENS
    if model.base.config.model_type not in FAMILIES:
        ids = GenerateDecoder(None, model.base.processor)._reply_ids(CHAT, write_answer("B"))
    else:
        ids = model.tokenizer.with_reply(CHAT, write_answer("B")).target[:-1]
    assert processor.tokenizer.decode(ids) == "\n</think>\n\n<answer>B</answer>"
    assert dict(model.likeliest([CHAT], ["ABCD"]))[0] in "ABCD"


def test_thoughts_are_not_trained_under_a_template_that_opens_its_own(folders):
    model = LocalModel(resolve_model(str(folders["packed"])), None, Eval(precision="fp32"))
    model.base.processor.chat_template += OPENS
    with pytest.raises(UserError, match="use an Instruct model"):
        model.tokenizer.with_reply(chat_for(SAMPLE, THINK), write_reply(SAMPLE, True))
