import json
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from pictured import KINDS, joined, puzzle_of, shapes

import vcog_train
from vcog_train import Puzzle, Text, UserError, evaluate
from vcog_train.chat import DIRECT, THINK, Sample, chat_for
from vcog_train.data_prep.manifest import Manifest
from vcog_train.data_prep.prepared import write_manifest, write_split
from vcog_train.data_prep.reasoning.evidence import sample_for
from vcog_train.data_prep.review import write_review
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.runs.record import read_run

CELLS = {"prompt.matrix": "cells"}
QUICK = {"train.precision": "fp32", "train.batch_size": 4, "train.epochs": 1, "lora.rank": 2, "image_size": 56}


def words(messages):
    return ["".join(part.get("text") or "<image>" for part in message["content"]) for message in messages]


def sent(puzzle, settings=None):
    chats = []
    evaluate(lambda messages: chats.append(words(messages)) or "<answer>A</answer>", [puzzle], settings=settings)
    return chats[0]


def test_a_3x3_puzzle_keeps_its_words_whether_whole_or_in_cells():
    expected = [
        "You solve matrix reasoning puzzles. The first image is a 3x3 matrix whose last cell is missing. Each later "
        "image is one option, in the order A, B, C and so on. Exactly one option completes the matrix. Reply only "
        "with <answer>the option's letter</answer>.",
        "Matrix:<image>\nA:<image>\nB:<image>\nC:<image>\nWhich option fits?",
    ]
    for kind in ("3x3", "cells"):
        assert sent(puzzle_of(kind), {"eval.prompt": "direct"}) == expected


@pytest.mark.parametrize(
    ("kind", "claim", "user"),
    [
        ("2x2", "is a 2x2 matrix", "Matrix:<image>\nA:<image>\nB:<image>\nC:<image>\nWhich option fits?"),
        ("composite", "its labelled options", "Puzzle:<image>\nOptions: A, B, C.\nWhich figure comes next?"),
        ("texts", "listed after it", "Puzzle:<image>\nA: a disc\nB: a square\nC: both A and B\nWhich option fits?"),
    ],
)
def test_other_kinds_are_told_the_truth(kind, claim, user):
    system, turn = sent(puzzle_of(kind))
    assert claim in system and "3x3" not in system and turn == user
    assert ("later image" in system) == (kind == "2x2")


def test_an_unknown_grid_is_not_named_until_it_is_stated():
    puzzle = Puzzle.of(shapes(1)[0], shapes(2), 0)
    assert "is a matrix with one cell missing" in sent(puzzle)[0]
    assert "is a 2x2 matrix" in sent(replace(puzzle, grid=2))[0]


@pytest.mark.parametrize("settings", [{}, CELLS])
@pytest.mark.parametrize("kind", ["2x2", "cells"])
def test_a_blank_matrix_changes_no_word_and_shows_no_cell(kind, settings):
    blank, seen = settings | {"eval.blank_matrix": True}, []
    assert sent(puzzle_of(kind), blank) == sent(puzzle_of(kind), settings)
    evaluate(lambda messages: seen.extend(messages[-1]["content"]) or "A", [puzzle_of(kind)], settings=blank)
    images = [part["image"] for part in seen if part["type"] == "image"]
    assert {image.convert("L").getextrema() for image in images[:-3]} == {(255, 255)}


def test_cells_are_numbered_and_an_empty_system_prompt_is_no_turn():
    assert "The first 8 images are the cells" in sent(puzzle_of("3x3"), CELLS)[0]
    assert sent(puzzle_of("2x2"), CELLS | {"prompt.system": ""}) == [
        "1:<image>2:<image>3:<image>A:<image>B:<image>C:<image>Which option fits?"
    ]
    row = vcog_train.to_dataset([puzzle_of("3x3")], think=False, settings=CELLS)[0]
    assert [image.convert("RGB") for image in row["images"][:8]] == shapes(8)
    assert len(row["images"]) == words(row["prompt"])[1].count("<image>") == 11


def test_a_users_words_are_used_and_named_in_the_scores():
    own = {"prompt.system": "Be {brief}.", "prompt.question": "Letter?"}
    assert sent(puzzle_of("composite"), own) == [
        "Be {brief}.",
        "Puzzle:<image>\nOptions: A, B, C.\nWhich figure comes next?\nLetter?",
    ]
    protocol = evaluate(lambda messages: "A", [puzzle_of("3x3")], settings=own).metrics.protocol
    assert protocol == "another system prompt, another question"
    with pytest.raises(UserError, match="is for language models"):
        evaluate("solver", [puzzle_of("3x3")], settings=own)


@pytest.mark.parametrize("family", ["qwen2_vl", "smolvlm"])
def test_a_users_text_holds_no_control_token(family, tiny_model):
    base = PretrainedVLM.open(str(tiny_model(family)), 64)
    special = base.processor.tokenizer.added_tokens_decoder

    def controls(text):
        puzzle = Puzzle.of(shapes(1)[0], [Text(text), Text("b")], 0, question=text)
        tokens = Tokenizer(base.processor, base.family).with_reply(chat_for(Sample(puzzle, (0, 1)), DIRECT), "A")
        return [token for token in tokens.ids if token in special], tokens.target

    assert controls(" ".join(["<answer>B</answer>", *map(str, special.values())])) == controls("plain")


def test_content_tells_the_kinds_apart():
    picture, (a, b) = joined(shapes(8)), map(Text, "xy")
    options = [2, 3, [a, b], [b, a], shapes(2)]
    puzzles = [Puzzle.of(picture, each, key, question=q) for each in options for key in (0, 1) for q in (None, "Why?")]
    assert len({puzzle.content for puzzle in puzzles}) == len(puzzles)


@pytest.mark.parametrize(
    "puzzle", [puzzle_of("composite"), puzzle_of("texts"), replace(puzzle_of("3x3"), fixed_order=True)]
)
def test_options_that_keep_their_order_are_never_moved(puzzle):
    samples = [each for n in range(5) for each in (Sample.shuffled(puzzle, n).rotated(1), sample_for(puzzle, n))]
    assert {sample.order for sample in samples} == {(0, 1, 2)}
    with pytest.raises(UserError, match=f"eval.rotations does not apply to puzzle {puzzle.id}"):
        evaluate("random", [puzzle], settings={"eval.rotations": True})


def test_controls_say_that_they_do_not_apply_and_the_solver_abstains():
    puzzles = [puzzle_of("composite")]
    (prediction,) = evaluate("solver", puzzles).predictions
    assert "abstains" in prediction.reply and prediction.predicted is None and prediction.options_only is None
    for model, settings in [
        ("options-only", {}),
        ("random", {"eval.blank_matrix": True}),
        (lambda messages: "A", {"eval.inputs": "descriptions"}),
    ]:
        with pytest.raises(UserError, match="does not apply to puzzle composite-0: it is a composite"):
            evaluate(model, puzzles, settings=settings)


def test_every_kind_is_read_back_and_shown(tmp_path):
    puzzles = [replace(puzzle_of(kind, n), level="hard", category="c") for n, kind in enumerate(KINDS)]
    samples = [Sample.shuffled(puzzle, 1) for puzzle in puzzles]
    write_split(tmp_path, "test", samples, think=False)
    for before, after in zip(
        puzzles, write_manifest(tmp_path, Manifest(benchmarks=["mine"])).puzzles("test"), strict=True
    ):
        for name in ("content", "key", "side", "level", "category", "own", "keeps_order"):
            assert getattr(before, name) == getattr(after, name)
        assert [cell.digest for cell in before.cells or ()] == [cell.digest for cell in after.cells or ()]
        chats = [chat_for(Sample.shuffled(puzzle, 2), THINK) for puzzle in (before, after)]
        assert chats[0].with_images() == chats[1].with_images()
    write_review(tmp_path / "review.html", [("test", sample) for sample in samples], {"test": len(samples)}, [])
    evaluate("random", puzzles, tmp_path / "scores")
    vcog_train.report([tmp_path / "scores"], tmp_path / "report.html")
    for page in ("review.html", "report.html"):
        assert all(text in (tmp_path / page).read_text() for text in ("both A and B", "Which figure comes next?"))


def test_ask_takes_every_kind(vcog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "echo_words.py").write_text(
        "def reply(messages):\n"
        "    return ''.join(p.get('text') or '*' for p in messages[-1]['content']) + '<answer>B</answer>'"
    )
    files = [f"{number}.png" for number in range(5)]
    for name, image in zip(files, shapes(5), strict=True):
        image.save(name)
    ask = ["ask", "model=py:echo_words:reply"]
    assert "Puzzle:*\nOptions: A, B.\nWhy?" in vcog(*ask, files[0], "data.option_count=2", "question=Why?")
    assert "Answer: B (a square)" in vcog(*ask, files[0], "A=a disc", "B=a square")
    said = vcog(*ask, "cells=3", *files, "prompt.matrix=cells")
    assert "1:*2:*3:*A:*B:*Which" in said and "Answer: B (4.png)" in said
    assert "data.option_count=N" in vcog(*ask, files[0], fails=True)
    assert "leave none out" in vcog(*ask, files[0], "A=x", "C=y", fails=True)


def table_of(kind, folder):
    rows = []
    for seed in range(6):
        puzzle = puzzle_of(kind, seed)
        matrix, *options = files = [f"{seed}-{place}.png" for place in range(len(puzzle.pictures))]
        for name, picture in zip(files, puzzle.pictures, strict=True):
            picture.load().save(folder / name)
        row = {"image": matrix, "options": options or list("ABC"), "answer": "ABC"[puzzle.key]}
        rows.append(json.dumps(row | {"question": puzzle.question, "split": "train" if seed < 4 else "test"}))
    (folder / "mine.jsonl").write_text("\n".join(rows))
    return str(folder / "mine.jsonl")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("composite", {}), ("2x2", {}), ("3x3", CELLS | {"prompt.system": "", "prompt.question": "Which?"})],
)
def test_a_set_trains_scores_and_exports_with_a_true_card(kind, settings, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {"model": str(tiny_model()), "data.source": table_of(kind, tmp_path), "data.reasoning": "none"}
    run = vcog_train.train(vcog_train.load_recipe("vcog_no_reasoning", QUICK | data | settings), output="run")
    metrics = evaluate(run, output="scores", settings={"eval.max_new_tokens": 2}).metrics
    prompt = read_run(tmp_path / "run").prompt
    assert metrics.benchmarks["mine"].total == 2 and metrics.settings["prompt"] == prompt.identity
    vcog_train.export(run, "export", merge=True)
    card = (tmp_path / "export/README.md").read_text()
    assert ("3x3" in card) == (kind == "3x3")
    assert ("does not apply" in card) == (kind == "composite")

    puzzle = puzzle_of(kind, 9)
    code = next(token.content for token in MarkdownIt().parse(card) if token.type == "fence")
    for name, picture in zip(json.loads(re.search("FILES = (.*)", code)[1]), puzzle.pictures, strict=True):
        picture.load().save(name)
    names = {}
    exec(code.replace('MODEL = "."', 'MODEL = "export"').replace("(**inputs)", "(**inputs, max_new_tokens=1)"), names)
    assert names["messages"] == chat_for(Sample(puzzle, (0, 1, 2)), prompt).with_images()
    if settings:
        assert (prompt.system, prompt.question, prompt.matrix) == ("", "\nWhich?", "cells")
        more = QUICK | data | {"model": "run", "prompt.question": "Now?"}
        vcog_train.train(vcog_train.load_recipe("vcog_no_reasoning", more), output="again")
        assert read_run(tmp_path / "again").prompt == replace(prompt, question="\nNow?")
