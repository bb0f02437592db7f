"""Rewards and sampling on their own, and the loss against TRL's."""

from dataclasses import replace

import pytest
import torch
from tiny import FAMILIES

from vcog_train.chat import DIRECT, THINK, Reply, Sample, chat_for, write_reply
from vcog_train.config import Generator, Grpo, Lora, Recipe, validate
from vcog_train.distributed import Ranks
from vcog_train.model.adapters import add_lora
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.decoding.sampling import sample
from vcog_train.model.kernels.fused import fuse_lora
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.packs import pack
from vcog_train.model.tokens import Tokenizer
from vcog_train.symbolic.generator.generate import generate
from vcog_train.training.batches import Batch, images_for, target_logits
from vcog_train.training.grpo.groups import standard_scores
from vcog_train.training.grpo.policy import HeldFeatures, Policy
from vcog_train.training.grpo.rewards import Completion, WeightedRewards
from vcog_train.training.grpo.rollouts import Rollouts
from vcog_train.training.grpo.trainer import policy_loss
from vcog_train.training.memory_plan import MemoryPlan

CPU = torch.device("cpu")
SAMPLES = [
    Sample.shuffled(generate(Generator(levels=(1,), cell_size=size, options=options), "train", size), 0)
    for size, options in [(32, 4), (48, 8), (40, 4)]
]


def rewards(reply, shown, prompt=THINK):
    [earned] = WeightedRewards(Grpo().weights)([Completion(shown, (), reply)], prompt, None)
    return tuple(earned.parts.get(f"{name}_reward") for name in ("answer", "format", "claims"))


def test_each_reward_answers_its_own_question():
    shown = SAMPLES[0]
    right = write_reply(shown, True)
    thought, answer = right.split("</think>")
    wrong = answer.replace(shown.answer, next(letter for letter in "AB" if letter != shown.answer))
    for text, expected in [
        (f" {right}", (1, 1, 1)),
        (f"{thought}</think>{wrong}", (0, 1, 1)),
        (f"<think>I guess</think>\n{answer}", (1, 1, 0)),
        (f"<think></think>{answer}", (1, 0, 0)),
        (answer, (1, 0, 0)),
        (f"{right} or not", (1, 0, 1)),
        (right + wrong, (0, 0, 1)),
        (f"{thought}</think><answer>Z</answer>", (0, 0, 1)),
        (f"<think>{wrong}</think>{answer}", (1, 0, 0)),
    ]:
        assert rewards(Reply(text), shown) == expected, text
    assert 0 < rewards(Reply(right.replace("fits", "wrong colour")), shown)[2] < 1
    assert rewards(Reply(right, truncated=True), shown) == (0, 0, 0)
    assert rewards(Reply(answer), shown, DIRECT) == (1, 1, None)
    assert rewards(Reply(right), replace(shown, puzzle=replace(shown.puzzle, scenes=None))) == (1, 1, None)


def test_equal_rewards_give_no_advantage_whatever_the_rounding():
    assert standard_scores([0.1] * 3) == [0, 0, 0]
    assert standard_scores([0, 1, 2]) == pytest.approx([-1, 0, 1], abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_token_is_where_its_draw_falls_in_a_plain_forward_pass(family, tiny_model, monkeypatch):
    base = PretrainedVLM.open(str(tiny_model(family)), None)
    model, tokenizer = base.load(torch.float32, CPU).eval(), Tokenizer(base.processor, base.family)
    prompts, features = [tokenizer.prompt(chat_for(each, THINK)) for each in SAMPLES], HeldFeatures(model, tokenizer)
    features.replace(prompts)
    draws = torch.rand(3, 5, 70, generator=torch.Generator().manual_seed(0))
    draws[:, 1, :9], draws[:, 2, :40], draws[:, 3] = draws[:, 0, :9], draws[:, 0, :40], draws[:, 0]  # late splits
    stops, rows, step = set(range(0, 900, 110)), [], Decoder.step
    monkeypatch.setattr(Decoder, "stops", stops)
    monkeypatch.setattr(Decoder, "step", lambda *given: rows.append(len(given[2])) or step(*given))
    groups = sample(Decoder(model, tokenizer, features, 500), prompts, draws, 0.7)

    lengths = {len(reply) for group in groups for reply in group}
    assert max(lengths) == 70 and len(lengths) > 3
    beginnings = {(n, *ids[:end]) for n, group in enumerate(groups) for ids in group for end in range(1, len(ids))}
    assert sum(rows) == len(beginnings)
    for prompt, group, own in zip(prompts, groups, draws, strict=True):
        for reply, numbers in zip(group, own, strict=True):
            assert stops.isdisjoint(reply[:-1]) and (reply[-1] in stops or len(reply) == 70)
            packed = pack([replace(prompt, ids=prompt.ids + reply)], base.family)
            logits = target_logits(model, Batch(packed, *images_for(packed, tokenizer, None), 1, 0), tokenizer, CPU)
            logits[:, tokenizer.image_id] = -torch.inf
            chances, chosen = (logits / 0.7).softmax(-1), (range(len(reply)), reply)
            inside = chances.cumsum(-1)[chosen] - (1 - numbers[: len(reply)])
            assert ((inside > -1e-4) & (inside < chances[chosen] + 1e-4)).all()


@pytest.mark.parametrize(
    ("family", "targets", "beta", "temperature", "pack_tokens"),
    [
        ("qwen2_vl", "language", 0, 1, 10_000),
        ("qwen2_vl", "language,vision,merger", 0.3, 0.7, 1),
        ("idefics3", "language", 0.3, 1, 10_000),
    ],
)
def test_loss_and_gradient_equal_trls(
    family, targets, beta, temperature, pack_tokens, tiny_model, monkeypatch, tmp_path
):
    trl = pytest.importorskip("trl")
    from datasets import Dataset
    from transformers import AutoModelForImageTextToText

    base = PretrainedVLM.open(str(tiny_model(family)), None)
    tokenizer, encode = Tokenizer(base.processor, base.family), base.processor.tokenizer.encode
    samples, replies = [SAMPLES[0], SAMPLES[2], SAMPLES[0]], []
    for shown in samples[:2]:  # two that are equal, one that parts from them, and one that is cut off
        right = write_reply(shown, True)
        ended = [right, right, right.replace("fits", "wrong")[:-12]]
        replies.append([*([*encode(text), tokenizer.end_of_turn_id] for text in ended), encode(right)[:20]])
    replies.append([[*encode("no " * count), tokenizer.end_of_turn_id] for count in (1, 2, 3, 4)])  # no signal

    def tuned(model):
        return moved(add_lora(model, base.family, Lora(rank=4, alpha=8, targets=targets)), 0, keep=0)

    def moved(model, seed, keep=1):
        torch.manual_seed(seed)
        for parameter in trained(model):
            parameter.data = keep * parameter.data + 0.05 * torch.randn_like(parameter)
        return model

    def trained(model):
        return [parameter for name, parameter in model.named_parameters() if ".default." in name]

    settings = {"lora.targets": targets, "grpo.beta": beta, "grpo.temperature": temperature, "grpo.group_size": 4}
    recipe, ours = validate(Recipe, {}, settings), tuned(base.load(torch.float32, CPU))
    fuse_lora(ours)
    monkeypatch.setattr("vcog_train.training.grpo.policy.sample", lambda *_: replies)
    policy = Policy(ours, recipe, THINK, tokenizer, None, MemoryPlan(12, False, pack_tokens, 12))
    rollouts, loss = Rollouts(lambda _: samples, 1, policy, Ranks()), 0
    moved(ours, 1)
    for batch in filter(None, rollouts.update(0).packs):
        loss += policy_loss(rollouts.log_probabilities(ours, batch), batch, beta)[0] * batch.weight
    loss.backward()

    completions = policy.complete(samples, policy.tokenise(samples), torch.zeros(3, 4, 1), 1)
    totals = [earned.total for earned in WeightedRewards(recipe.grpo.weights)(completions, THINK, None)]
    chats = [chat_for(shown, THINK) for shown in samples for _ in range(4)]
    rows = [{"prompt": chat.messages, "images": [picture.load() for picture in chat.pictures]} for chat in chats]
    same = {"beta": beta, "temperature": temperature, "num_generations": 4, "per_device_train_batch_size": 12}
    trainer = trl.GRPOTrainer(
        tuned(AutoModelForImageTextToText.from_pretrained(base.folder)),
        lambda **_: totals,
        trl.GRPOConfig(tmp_path, bf16=False, use_cpu=True, gradient_checkpointing=False, report_to="none", **same),
        train_dataset=Dataset.from_list([{"prompt": "unread"}]),
        processing_class=base.processor,
    )
    theirs = moved(trainer.model, 1).train()
    trainer._generate_single_turn = lambda *_: ([reply for group in replies for reply in group], None, None)
    trainer.current_gradient_accumulation_steps = 1
    expected = trainer.compute_loss(theirs, trainer._generate_and_score_completions(rows))
    expected.backward()

    found, wanted = (torch.cat([each.grad.flatten() for each in trained(model)]) for model in (ours, theirs))
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4) and abs(loss.item()) > 0.01
    assert (found - wanted).norm() < 1e-4 * wanted.norm()
