import json
import shutil

import numpy as np
import pytest
from api_server import Refusal, serve
from exams import Oracle, metrics, rows, scores, served

from vcog_train.chat import DIRECT, THINK, read_answer, read_thought


@pytest.fixture(scope="module")
def oracle(source):
    return Oracle(source)


@pytest.fixture(scope="module")
def matcher(tmp_path_factory):
    from tiny_others import save_matcher

    return save_matcher(tmp_path_factory.mktemp("matcher"))


def held_out_annotations(source):
    folders = (path.parent for path in sorted(source.rglob("puzzle.json")) if "/test/" in path.read_text())
    return [folder / "choice" / "text" / "annotation.json" for folder in folders]


@pytest.mark.parametrize(
    ("setting", "prompt", "name"), [("auto", THINK, "default"), ("cot", THINK, "default"), ("direct", DIRECT, "direct")]
)
def test_a_served_model_is_asked_with_a_training_prompt(setting, prompt, name, oracle, source, vcog, tmp_path):
    with serve(oracle.right) as server:
        vcog(*served(server, source, tmp_path, f"eval.prompt={setting}"))
    assert {request.system for request in server.requests} == {prompt.system}
    assert metrics(tmp_path)["protocol"] == name and scores(tmp_path)["correct"] == 7


@pytest.mark.parametrize(("prompt", "provider"), [("cot", "openai"), ("direct", "anthropic")])
def test_examples_are_solved_training_puzzles(prompt, provider, oracle, source, vcog, tmp_path):
    settings = ["eval.examples=4", f"eval.prompt={prompt}", "data.limit=2"]
    with serve(oracle.right) as server:
        vcog(*served(server, source, tmp_path, *settings, provider=provider))
    assert len(server.requests) == scores(tmp_path)["correct"] == 2
    for request in server.requests:
        *examples, _ = oracle.questions(request)
        replies = [parts[0] for role, parts in request.turns if role == "assistant"]
        assert [puzzle.id for puzzle, _ in examples] == metrics(tmp_path)["data"]["examples"]
        assert all("/train/" in puzzle.id for puzzle, _ in examples) and {key for _, key in examples} == set("ABCD")
        for (_, key), reply in zip(examples, replies, strict=True):
            assert read_answer(reply, "ABCD") == key
            fitting = [line[0] for line in read_thought(reply).splitlines() if line.endswith("fits.")]
            assert fitting == ([key] if prompt == "cot" else [])


def test_examples_never_share_a_template_with_what_is_scored(oracle, source, vcog, tmp_path):
    with serve(oracle.right) as server:
        vcog(*served(server, source, tmp_path, "eval.examples=3", "eval.split=all", "data.limit=2"))
    shown = {puzzle.template for request in server.requests for puzzle, _ in [*oracle.questions(request)][:-1]}
    assert len(shown) == 3 and not shown & {row["template"] for row in rows(tmp_path)}


def test_raven_alone_has_no_examples(vcog, tmp_path):
    (tmp_path / "raven").mkdir()
    np.savez(tmp_path / "raven" / "RAVEN_1_train.npz", image=np.zeros((16, 32, 32), np.uint8), target=1)
    with serve(lambda request: "") as server:
        words = served(server, tmp_path / "raven", tmp_path / "out", "eval.examples=1")
        assert "RAVEN has no training templates" in vcog(*words, fails=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("eval.examples=1 eval.split=all", "the source has 0"),
        ("eval.examples=16", "needs that many training templates"),
        ("eval.inputs=matrix_only eval.rounds=2", "eval.rounds needs a model that sees the options"),
        ("eval.inputs=matrix_only eval.matcher=./absent", "no model folder"),
        ("eval.matcher=./absent", "only with eval.inputs=matrix_only"),
        ("eval.likelihood=true", "needs a local model"),
        ("model=random eval.rounds=2", "is for language models"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_request(settings, message, source, vcog, tmp_path):
    with serve(lambda request: "") as server:
        assert message in vcog(*served(server, source, tmp_path / "out", *settings.split()), fails=True)
    assert not server.requests and not (tmp_path / "out").exists()


def test_no_round_depends_on_whether_the_last_was_right(oracle, source, vcog, tmp_path):
    told = []
    for name, first in (("right", oracle.right), ("wrong", oracle.wrong)):
        with serve(lambda request, first=first: (first if len(request.turns) < 5 else oracle.right)(request)) as server:
            vcog(*served(server, source, tmp_path / name, "eval.rounds=3"))
        assert len(server.requests) == 21
        told.append({tuple(parts[0] for _, parts in request.turns[2::2]) for request in server.requests})
        assert all(parts == [first(r)] for r in server.requests for _, parts in r.turns[1::2])
    _, _, (second, third) = sorted(told[0])
    assert told[0] == told[1] and "eliminate" in second and "Reflect" in third
    assert [score["correct"] for score in scores(tmp_path / "wrong")["by_round"].values()] == [0, 0, 7]


def test_a_failed_round_alone_is_asked_again(oracle, source, vcog, tmp_path):
    def flaky(request):
        return (
            Refusal(500) if len(request.turns) == 3 and oracle.puzzle(request).id[-1] == "0" else "<answer>A</answer>"
        )

    with serve(flaky) as server:
        vcog(*served(server, source, tmp_path, "eval.rounds=3"))
        assert scores(tmp_path)["statuses"]["error"] == 1 and len(server.requests) == 20
        server.respond = oracle.right
        vcog(*served(server, source, tmp_path, "eval.rounds=3"))
    assert [len(request.turns) for request in server.requests[20:]] == [3, 5]


@pytest.mark.parametrize(("inputs", "images"), [("descriptions", 1), ("images_descriptions", 5)])
def test_descriptions_follow_the_shuffle(inputs, images, oracle, source, vcog, tmp_path):
    def reader(request):
        puzzle = oracle.puzzle(request)
        (line,) = (line for line in request.text.splitlines() if line[3:] == puzzle.descriptions[puzzle.key])
        return f"<answer>{line[0]}</answer>"

    with serve(reader) as server:
        vcog(*served(server, source, tmp_path, f"eval.inputs={inputs}"))
    assert scores(tmp_path)["correct"] == 7 and scores(tmp_path)["undecidable_by_descriptions"] == 0
    assert {(len(r.images), "later image" in r.system) for r in server.requests} == {(images, images > 1)}


def test_descriptions_that_cannot_decide_are_counted_and_changed_ones_are_noticed(source, vcog, tmp_path):
    path = held_out_annotations(shutil.copytree(source, tmp_path / "source"))[0]
    names = json.loads(path.read_text())
    with serve(lambda request: "<answer>A</answer>") as server:
        words = served(server, tmp_path / "source", tmp_path / "out", "eval.inputs=descriptions")
        path.write_text(json.dumps(dict.fromkeys(names, "A star.")))
        assert "cannot decide 1 of 7 puzzles" in vcog(*words)
        assert scores(tmp_path / "out")["where_descriptions_decide"]["total"] == 6
        path.write_text(json.dumps(dict.fromkeys(names, "A ring.")))
        assert "another wording" in vcog(*words, fails=True)
        path.write_text(json.dumps({name: f"See {name}" for name in names}))
        assert "names an option's file" in vcog(*words, fails=True)
        path.unlink()
        assert "has no option descriptions" in vcog(*words, fails=True)


def test_matrix_only_takes_the_option_nearest_to_the_description(matcher, oracle, source, vcog, tmp_path):
    import torch
    from transformers import AutoModel, AutoProcessor

    def describer(request):
        puzzle = oracle.puzzle(request)
        return "<answer>B</answer>" if puzzle.id[-1] == "0" else f"<answer>{puzzle.descriptions[0] * 9}</answer>"

    with serve(describer) as server:
        vcog(*served(server, source, tmp_path, "eval.inputs=matrix_only", f"eval.matcher={matcher}", "eval.examples=1"))
    assert {len(request.images) for request in server.requests} == {2}
    assert scores(tmp_path)["statuses"] == {"ok": 6, "unparsed": 1, "truncated": 0, "error": 0}
    assert str(matcher) not in (tmp_path / "metrics.json").read_text()
    model, processor = AutoModel.from_pretrained(matcher), AutoProcessor.from_pretrained(matcher)
    puzzles = {puzzle.id: puzzle for puzzle in oracle.puzzles.values()}
    for row in (row for row in rows(tmp_path) if row["predicted"]):
        puzzle = puzzles[row["id"]]
        text = processor.tokenizer([puzzle.descriptions[0] * 9], truncation=True, max_length=16, return_tensors="pt")
        pixels = processor.image_processor([puzzle.options[i].load() for i in row["order"]], return_tensors="pt")
        with torch.no_grad():
            assert row["predicted"] == "ABCD"[model(**text, **pixels).logits_per_text.argmax()]


def test_a_chat_model_is_no_matcher(tiny_model, source, vcog, tmp_path):
    with serve(lambda request: "") as server:
        words = served(server, source, tmp_path, "eval.inputs=matrix_only", f"eval.matcher={tiny_model()}")
        assert "not one like SigLIP or CLIP" in vcog(*words, fails=True)


def test_a_finished_folder_keeps_its_protocol(source, vcog, tmp_path):
    changes = "prompt=direct examples=1 rounds=2 inputs=descriptions blank_matrix=true rotations=true max_new_tokens=9"
    with serve(lambda request: "<answer>A</answer>") as server:
        words = served(server, source, tmp_path, "data.limit=1")
        vcog(*words)
        for change in changes.split():
            assert change.partition("=")[0] in vcog(*words, f"eval.{change}", fails=True)
        assert "already holds these results" in vcog(*words) and len(server.requests) == 1
