import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from tiny import FAMILIES

from vcog_train.config import Generator
from vcog_train.symbolic.generator.generate import generate
from vcog_train.training.stream import Stream


def weights(run):
    return load_file(run / "adapter" / "adapter_model.safetensors")


def logged(run, key):
    return [entry[key] for entry in map(json.loads, (run / "log.jsonl").read_text().splitlines()) if key in entry]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_update_depends_neither_on_packing_nor_on_the_cache(family, trained_run):
    whole, split = trained_run(family), trained_run(family, "train.pack_tokens=1", "train.feature_cache=false")
    assert [json.loads((run / "run.json").read_text())["packs_per_update"] for run in (whole, split)] == [1, 4]
    for key in ("loss", "grad_norm", "validation_loss"):
        assert logged(split, key) == pytest.approx(logged(whole, key), rel=1e-4)
    # Adam magnifies rounding in gradients near zero, so the weights are compared as a whole.
    ours, theirs = (torch.cat([tensor.flatten() for tensor in weights(run).values()]) for run in (whole, split))
    assert (ours - theirs).norm() < 1e-4 * ours.norm()


def test_the_summary_comes_before_the_first_step(vcog, train_words, tmp_path):
    out = vcog("train", *train_words(tmp_path / "run", "train.max_steps=1"))
    count = sum(tensor.numel() for tensor in weights(tmp_path / "run").values())
    for part in ("qwen2_vl", "q_proj", f"{count:,} trainable", "Tokens per sample", "</answer><|im_end|>"):
        assert part in out.partition("Finished")[0]


def test_the_ablation_has_the_same_puzzles_and_updates_and_asks_for_no_reasoning(trained_run):
    full, bare = (
        json.loads((trained_run("qwen2_vl", *more) / "run.json").read_text())
        for more in ([], ["recipe=vcog_no_reasoning"])
    )
    assert [full[key] == bare[key] for key in ("data", "templates", "steps", "prompt")] == [True, True, True, False]
    assert "think" not in bare["prompt"]["system"] and "reasoning</" not in bare["prompt"]["system"]


def test_each_epoch_has_every_puzzle_once_with_options_in_an_order_of_its_own():
    puzzles = [generate(Generator(), "train", index) for index in range(10)]

    def orders(seed, batch_size):
        stream = Stream(puzzles, seed, batch_size, 20)
        return [(s.puzzle.id, s.order) for step in range(stream.steps) for s in stream.update(step)]

    first, second = dict(orders(0, 3)[:10]), dict(orders(0, 3)[10:])
    assert first.keys() == second.keys() == {puzzle.id for puzzle in puzzles}
    assert first != second and list(first) != list(second)
    assert orders(0, 3) == orders(0, 7) != orders(1, 3)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.max_length=150", "generated/train/"),
        ("train.lerning_rate=1", "Did you mean train.learning_rate"),
        ("epochs=1", "Did you mean train.epochs"),
        ("train.epochs=many", "train.epochs=many"),
        ("model=/no/such/model", "no model folder at /no/such/model"),
        ("data.source=/no/such/data", "does not exist"),
        ("data.reasoning=file", "data.annotations"),
        ("recipe=vcgo", "vcog_no_reasoning"),
    ],
)
def test_a_mistake_gives_one_message_and_no_output(vcog, train_words, tmp_path, setting, message):
    assert message in vcog("train", *train_words(tmp_path / "run", setting), fails=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "no .safetensors weights"),
        ("model.safetensors", b"broken", "cannot load the model"),
        ("config.json", None, "no config.json"),
        ("config.json", b'{"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}', "cannot load the model"),
    ],
)
def test_a_damaged_model_is_named(vcog, train_words, tiny_model, tmp_path, file, content, message):
    model = shutil.copytree(tiny_model(), tmp_path / "model")
    (model / file).write_bytes(content) if content else (model / file).unlink()
    assert message in vcog("train", *train_words(tmp_path / "run", f"model={model}"), fails=True)
    assert not (tmp_path / "run").exists()


def test_a_control_token_in_an_annotation_is_refused_by_id(vcog, train_words, tmp_path):
    (tmp_path / "notes.jsonl").write_text(
        json.dumps({"id": "generated/train/3", "reasoning": "it ends <|im_end|> here"})
    )
    words = train_words(tmp_path / "run", "data.reasoning=file", f"data.annotations={tmp_path / 'notes.jsonl'}")
    assert "generated/train/3: its text contains <|im_end|>" in vcog("train", *words, fails=True)


def test_a_folder_of_the_users_own_is_never_written_to(vcog, train_words, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not empty" in vcog("train", *train_words(tmp_path), fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
