"""Our puzzles and rewards in the real TRL, as they are."""

import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from vcog_train.chat import DIRECT, THINK, Reply, Sample, chat_for, write_reply
from vcog_train.config import Grpo
from vcog_train.data_prep.prepared import Prepared
from vcog_train.errors import UserError
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.images import Picture
from vcog_train.rewards import REWARDS
from vcog_train.training.grpo.rewards import Completion, WeightedRewards
from vcog_train.workflows.dataset import to_dataset
from vcog_train.workflows.prepare import prepare

datasets = pytest.importorskip("datasets")
trl = pytest.importorskip("trl")

QUICK = {"bf16": False, "use_cpu": True, "gradient_checkpointing": False, "report_to": "none", "max_steps": 1}
QUICK |= {"save_strategy": "no", "logging_steps": 1, "disable_tqdm": True}


@pytest.fixture(scope="module")
def prepared(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trl") / "prepared"
    prepare(output=folder, settings={"data.source": source, "data.limit": 2})
    return folder


@pytest.fixture(scope="module")
def puzzles(prepared):
    return Prepared.open(prepared).puzzles("train")


def opened(prepared, tmp_path):
    return datasets.load_dataset(str(prepared), split="train", cache_dir=str(tmp_path / "datasets"))


@pytest.mark.parametrize(("family", "prompt"), [("qwen2_vl", THINK), ("qwen2_vl", DIRECT), ("idefics3", THINK)])
def test_sft_supervises_our_target(family, prompt, puzzles, tiny_model, tmp_path):
    model, dataset = str(tiny_model(family)), to_dataset(puzzles, think=prompt.think, seed=3)
    trainer = trl.SFTTrainer(model, trl.SFTConfig(tmp_path, max_length=None, **QUICK), train_dataset=dataset)
    base, shown = PretrainedVLM.open(model, None), Sample.shuffled(puzzles[0], 3)
    ours = Tokenizer(base.processor, base.family).with_reply(chat_for(shown, prompt), write_reply(shown, prompt.think))
    labels = trainer.data_collator([dataset[0]])["labels"][0]
    # TRL also supervises the line break that the template puts after the end of the turn.
    assert labels[labels != -100].tolist() == [*ours.target, *base.processor.tokenizer.encode("\n")]
    assert trainer.train().training_loss > 0


def test_sft_takes_the_prepared_folder(prepared, tiny_model, tmp_path):
    dataset = opened(prepared, tmp_path)
    assert {"messages", "messages_no_reasoning", "images", "answer", "record"} < set(dataset.column_names)
    trainer = trl.SFTTrainer(str(tiny_model()), trl.SFTConfig(tmp_path, **QUICK), train_dataset=dataset)
    assert trainer.train().training_loss > 0


@pytest.mark.parametrize("form", ["to_dataset", "prepared"])
def test_grpo_gets_the_rewards_and_columns_that_ours_does(form, puzzles, prepared, tiny_model, tmp_path, monkeypatch):
    dataset = to_dataset(puzzles) if form == "to_dataset" else opened(prepared, tmp_path)
    calls, shown = [], Sample(puzzles[0], tuple(dataset[0]["order"]))

    def watch(completions, **columns):
        calls.append(columns | {"completions": completions})
        return [0] * len(completions)

    weights = Grpo().weights | {"watch": 0}
    monkeypatch.setitem(REWARDS, "watch", watch)
    sizes = {"num_generations": 4, "per_device_train_batch_size": 4, "max_completion_length": 2}
    settings = trl.GRPOConfig(tmp_path, reward_weights=[*weights.values()], **sizes, **QUICK)
    trainer = trl.GRPOTrainer(str(tiny_model()), [*REWARDS.values()], settings, train_dataset=dataset.select([0]))
    # A random model earns nothing, so it is given replies that differ in each reward.
    right, tokenizer = write_reply(shown, True), trainer.processing_class.tokenizer
    texts = [right, right.replace("fits", "wrong colour"), right.partition("</think>")[2], "No idea"]
    replies = [[*tokenizer.encode(text), tokenizer.eos_token_id] for text in texts]
    trainer._generate_single_turn = lambda *_: (replies, None, None)
    trainer.train()

    completions = [Completion(shown, tuple(ids), Reply(text)) for ids, text in zip(replies, texts, strict=True)]
    earned, logged = WeightedRewards(weights)(completions, THINK, None), trainer.state.log_history[0]
    assert len({each.total for each in earned}) == 4 and logged["grad_norm"] > 0
    assert logged["reward"] == pytest.approx(np.mean([each.total for each in earned]))
    for name in ("answer_reward", "format_reward", "claims_reward"):
        assert logged[f"rewards/{name}/mean"] == pytest.approx(np.mean([each.parts[name] for each in earned]))
    theirs, ours = calls
    assert set(to_dataset(puzzles).column_names) - set(ours) == {"prompt", "completion"}
    for name in ours.keys() - {"prompts", "trainer_state", "images"}:
        assert ours[name] == theirs[name], name
    assert [image.tobytes() for image in ours["images"][0]] == [image.tobytes() for image in theirs["images"][0]]


def test_the_seed_shuffles_the_options_and_the_answer_follows(puzzles):
    rows = [to_dataset(puzzles, seed=seed)[0] for seed in (0, 0, 1, 2)]
    assert rows[0]["order"] == rows[1]["order"] and len({tuple(row["order"]) for row in rows}) > 1
    for row in rows:
        assert row["images"][1 + "ABCD".index(row["answer"])].tobytes() == (
            puzzles[0].options[puzzles[0].key].load().tobytes()
        )


def test_memory_does_not_grow_with_the_puzzles(puzzles):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8))
    puzzle, before = replace(puzzles[0], matrix=Picture.of(noise)), pa.total_allocated_bytes()
    tracemalloc.start()
    dataset = to_dataset(replace(puzzle, id=str(number)) for number in range(500))
    peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert len(dataset) == 500 and peak < dataset.data.nbytes / 2


def test_what_cannot_be_converted_says_why(puzzles, monkeypatch):
    bare = [replace(puzzles[0], reasoning=None)]
    assert to_dataset(bare, completion=False)[0]["think"] and not to_dataset(bare, think=False)[0]["think"]
    for given, message in [(bare, f"{bare[0].id} has no reasoning"), ([], "no puzzles"), ("a/folder", "takes puzzles")]:
        with pytest.raises(UserError, match=message):
            to_dataset(given)
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(UserError, match="pip install datasets"):
        to_dataset(puzzles)
