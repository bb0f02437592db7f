"""A user's own function as a responder."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from exams import scores
from PIL import Image

from vcog_train.chat import Reply
from vcog_train.errors import UserError
from vcog_train.puzzles.images import pixel_digest
from vcog_train.workflows.ask import ask
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.prepare import load_puzzles

MODULE = """
def reply(messages):
    return "<answer>B</answer>"

def nothing(messages):
    pass

def broken(messages):
    return helper()

def helper():
    return 1 / 0
"""


@pytest.fixture(scope="module")
def puzzles(source):
    return load_puzzles(source, "test")


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_responder.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    yield "py:my_responder"
    sys.modules.pop("my_responder", None)


def images(message):
    return [part["image"] for part in message["content"] if part["type"] == "image"]


def knowing(puzzles):
    keys = {puzzle.matrix.digest: puzzle.options[puzzle.key].digest for puzzle in puzzles}

    def reply(messages):
        matrix, *options = map(pixel_digest, [shown for shown in map(images, messages) if shown][-1])
        return f"So the answer is {'ABCD'[options.index(keys[matrix])]}." if matrix in keys else "I cannot tell."

    return reply


@pytest.mark.parametrize(
    ("settings", "correct", "turns"),
    [
        ({}, 7, 2),
        ({"eval.rounds": 2}, 7, 4),
        ({"eval.examples": 2}, 7, 6),
        ({"eval.rotations": True}, 28, 2),
        ({"eval": {"blank_matrix": True}}, 0, 2),
    ],
)
def test_it_follows_every_protocol(settings, correct, turns, puzzles, source):
    lengths, reply = [], knowing(puzzles)
    result = evaluate(lambda messages: lengths.append(len(messages)) or reply(messages), source, settings=settings)
    assert (result.metrics.benchmarks["generated"].correct, lengths[-1]) == (correct, turns)


def test_it_sees_neither_the_key_nor_a_name(puzzles):
    def sent(puzzle):
        chats = []
        evaluate(lambda messages: chats.append(messages) or "", [puzzle])
        return chats[0]

    messages = sent(puzzles[0])
    assert messages == sent(replace(puzzles[0], key=(puzzles[0].key + 1) % 4))
    assert [(type(image), image.info) for image in images(messages[1])] == [(Image.Image, {})] * 5
    assert ".png" not in repr(messages) and puzzles[0].id not in repr(messages)


def test_what_it_does_to_its_messages_reaches_no_later_round(puzzles):
    systems = []

    def reply(messages):
        systems.append(messages[0]["content"][0].pop("text"))
        return Reply("<answer>A</answer>", output_tokens=3)

    result = evaluate(reply, puzzles[:1], settings={"eval.rounds": 2})
    assert systems[0] == systems[1] and result.predictions[0].output_tokens == 6


def test_nothing_stored_passes_for_an_edited_functions(puzzles, tmp_path):
    def giving(*letters):
        waiting = list(letters)
        return lambda messages: f"<answer>{waiting.pop()}</answer>"

    with pytest.raises(UserError, match="IndexError"):
        evaluate(giving("A"), puzzles[:2], tmp_path)
    for letter in "BC":
        result = evaluate(giving(letter, letter), puzzles[:2], tmp_path)
        assert [p.predicted for p in result.predictions] == [letter] * 2
    (kept,) = tmp_path.glob("superseded/*/predictions.jsonl")
    assert kept.read_text().count('"predicted": "B"') == 2


def test_it_is_imported_from_the_working_folder(mine, puzzles, source, vcog, tmp_path):
    vcog("eval", f"model={mine}:reply", f"data.source={source}", "output=out")
    assert scores(tmp_path / "out")["letters"]["chosen"]["B"] == 7
    assert ask(f"{mine}:reply", puzzles[0].matrix, puzzles[0].options).choice == 1
    assert ask(knowing(puzzles), puzzles[0].matrix.load(), puzzles[0].options).choice == puzzles[0].key


def test_it_joins_a_study(mine, source, vcog, tmp_path):
    (tmp_path / "own.yaml").write_text("title: Mine\nmodels:\n  guess: {responder: random}\n")
    vcog("study", "own.yaml", f"also={mine}:reply", f"data.source={source}", "output=out")
    assert "my_responder:reply" in (tmp_path / "out" / "own.csv").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("py:my_responder", "write package.module:function"),
        ("py:absent_module:reply", "neither in the working folder nor installed"),
        ("py:my_responder:absent", "has no function absent"),
        ("py:my_responder:nothing", "returned NoneType"),
        ("py:my_responder:broken", r"(?s)ZeroDivisionError.*line 9, in broken.*line 12, in helper"),
    ],
)
def test_mistakes_are_named(name, message, mine, puzzles, tmp_path):
    with pytest.raises(UserError, match=message) as error:
        evaluate(name, puzzles, "out")
    assert not (tmp_path / "out").exists()
    assert isinstance(error.value.__cause__, ZeroDivisionError) == name.endswith("broken")


def test_a_record_cannot_name_a_function(mine, trained_run, puzzles, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    adapter = shutil.copytree(trained_run("qwen2_vl", "train.save_every=2") / "adapter", tmp_path / "adapter")
    config = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(config | {"base_model_name_or_path": f"{mine}:reply"}))
    with pytest.raises(UserError):
        evaluate(adapter, puzzles)
    assert "my_responder" not in sys.modules
