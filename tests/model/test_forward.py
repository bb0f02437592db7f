"""Each fast path gives what transformers' own model gives from pixels, one sample at a time."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from peft import LoraConfig, PeftModel
from PIL import Image
from tiny import FAMILIES
from transformers import AutoModelForImageTextToText

from vcog_train.chat import DIRECT, THINK, Sample, chat_for, text_message, write_answer, write_reply
from vcog_train.config import Generator, Lora
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model.adapters import add_lora, save_adapter
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.kernels import matmul_attention
from vcog_train.model.kernels.fused import fuse_lora, token_losses
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.packs import pack
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.images import Picture
from vcog_train.symbolic.generator.generate import generate
from vcog_train.training.batches import Batch, summed_loss, target_logits
from vcog_train.training.stream import tokenise

CPU = torch.device("cpu")
close = lambda a, b: torch.testing.assert_close(a, b, atol=5e-5, rtol=1e-4)  # noqa: E731


def make_samples():
    """Unequal grids, option counts and targets. The last two share a matrix, and the very last is a repeat."""
    first = generate(Generator(cell_size=40, levels=(1,)), "train", 0)
    wide = Picture.from_image("wide", first.options[0].load().resize((130, 60)))
    first = replace(first, options=(wide, *first.options[1:]))
    second = generate(Generator(cell_size=56, levels=(3,), options=8), "train", 1)
    return [Sample.shuffled(first, 0), *(Sample.shuffled(second, seed) for seed in (0, 1, 1))]


SAMPLES = make_samples()


class Pair:
    """Our model with a non-zero adapter, and transformers' own model with the same one."""

    def __init__(self, folder, scratch, targets):
        self.base = PretrainedVLM.open(str(folder), None)
        self.tokenizer = Tokenizer(self.base.processor, self.base.family)
        self.tokens = [tokenise(sample, THINK, self.tokenizer) for sample in SAMPLES]
        model = self.base.load(torch.float32, CPU)
        self.cache = FeatureCache(model, self.base.processor, self.base.family)
        self.cache.fill((image for tokens in self.tokens for image in tokens.images), Ranks())
        torch.manual_seed(0)
        self.ours = add_lora(model, self.base.family, Lora(rank=4, alpha=12, targets=targets))
        trained = {name: p for name, p in self.ours.named_parameters() if p.requires_grad}
        for parameter in trained.values():
            parameter.data.normal_(std=0.1)
        fuse_lora(self.ours)
        save_adapter(self.ours, trained, str(folder), None, scratch)
        reference = AutoModelForImageTextToText.from_pretrained(folder)
        self.reference = PeftModel.from_pretrained(reference, scratch, is_trainable=True, strict_adapter_check="error")

    def reference_inputs(self, sample, reply=None, prompt=THINK):
        return reference_inputs(self.base.processor, sample, reply, prompt)

    def reference_logits(self, sample, tokens):
        logits = self.reference(**self.reference_inputs(sample, write_reply(sample, True))).logits[0]
        return logits[tokens.prompt_length - 1 : len(tokens.ids) - 1]

    def batch(self, tokens, cached=True):
        packed = pack(tokens, self.base.family)
        if cached:
            return Batch(packed, self.cache.read(packed.pictures), {}, 1.0, 0)
        pixels = self.base.family.pixel_inputs(self.base.processor, [p.load() for p in packed.pictures])
        return Batch(packed, None, pixels, 1.0, 0)


def reference_inputs(processor, sample, reply, prompt=THINK):
    messages = chat_for(sample, prompt).messages + ([text_message("assistant", reply)] if reply else [])
    text = processor.apply_chat_template(messages, add_generation_prompt=not reply)
    return processor(text=[text], images=[[p.load() for p in sample.pictures]], return_tensors="pt")


@pytest.fixture(scope="module")
def pairs(tiny_model, tmp_path_factory):
    return cache(lambda family, *targets: Pair(tiny_model(family), tmp_path_factory.mktemp("lora"), targets))


@pytest.fixture(params=FAMILIES)
def pair(request, pairs):
    return pairs(request.param, "language")


def assert_tokens_follow_the_processor(base, samples):
    tokenizer = Tokenizer(base.processor, base.family)
    for sample in samples:
        for prompt in (THINK, DIRECT):
            reply, tokens = write_reply(sample, prompt.think), tokenise(sample, prompt, tokenizer)
            conversation = reference_inputs(base.processor, sample, reply, prompt)["input_ids"][0].tolist()
            assert tokens.ids == conversation[: len(tokens.ids)]
            assert tokenizer.decode(conversation[len(tokens.ids) :]) == "\n"
            asked = reference_inputs(base.processor, sample, None, prompt)["input_ids"][0].tolist()
            assert tokenizer.prompt(chat_for(sample, prompt)).ids == asked == tokens.ids[: tokens.prompt_length]
            assert tokenizer.decode(tokens.target).lstrip(" ") == reply + base.family.end_of_turn


def test_tokens_equal_the_chat_template_and_targets_are_the_reply(pair):
    assert_tokens_follow_the_processor(pair.base, SAMPLES[:2])


@pytest.mark.parametrize("model", ["qwen2-vl/7b", "HuggingFaceTB/SmolVLM-256M-Instruct"])
def test_tokens_equal_the_real_processors(model, real_data):
    base = PretrainedVLM.open(str(real_data / model) if model.startswith("qwen") else model, None)
    assert_tokens_follow_the_processor(base, SAMPLES[:2])


@pytest.mark.parametrize(("image_size", "side", "tokens"), [(None, 128, 25), (None, 384, 196), (224, 700, 64)])
def test_image_size_limits_qwens_tokens(real_data, image_size, side, tokens):
    base = PretrainedVLM.open(str(real_data / "qwen2-vl/7b"), image_size)
    assert len(base.family.placeholder(base.processor, (side, side))[0]) == tokens


def test_smolvlm_never_splits_and_refuses_sizes_that_do_not_tile(tiny_model):
    base = PretrainedVLM.open(str(tiny_model("idefics3")), 64)
    assert base.family.pixel_inputs(base.processor, [Image.new("RGB", (900, 400))])["pixel_values"].shape[1:] == (
        1,
        3,
        64,
        64,
    )
    assert base.family.placeholder(base.processor, (900, 400))[1] == (2, 2)
    with pytest.raises(UserError, match="multiple of 32"):
        PretrainedVLM.open(str(tiny_model("idefics3")), 70)


def test_positions_of_two_images_equal_a_table(pairs):
    # text, a 2x3 image, two text tokens, a 2x1 image, text
    assert pairs("qwen2_vl", "language").base.family.positions(12, [(1, (2, 3)), (9, (2, 1))]).tolist() == [
        [0, 1, 1, 1, 1, 1, 1, 4, 5, 6, 6, 8],
        [0, 1, 1, 1, 2, 2, 2, 4, 5, 6, 7, 8],
        [0, 1, 2, 3, 1, 2, 3, 4, 5, 6, 6, 8],
    ]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("cached", [True, False])
@torch.no_grad()
def test_a_pack_equals_its_samples_one_by_one(pair, training, cached):
    batch = pair.batch(pair.tokens, cached)
    assert len(batch.pack.ids) < sum(len(tokens.ids) for tokens in pair.tokens[:3])  # beginnings really are shared
    expected = torch.cat([pair.reference_logits(*both) for both in zip(SAMPLES, pair.tokens, strict=True)])
    close(target_logits(pair.ours.train(training), batch, pair.tokenizer, CPU), expected)


@pytest.mark.parametrize("targets", [("language",), ("language", "vision", "merger")])
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_equal_the_reference_ones(pairs, family, targets):
    pair = pairs(family, *targets)
    summed_loss(pair.ours.train(), pair.batch(pair.tokens, len(targets) == 1), pair.tokenizer, CPU).backward()
    for sample, tokens in zip(SAMPLES, pair.tokens, strict=True):
        logits = pair.reference_logits(sample, tokens)
        torch.nn.functional.cross_entropy(logits, torch.tensor(tokens.target), reduction="sum").backward()
    ours, reference = (
        {n: p.grad for n, p in m.named_parameters() if p.requires_grad} for m in (pair.ours, pair.reference)
    )
    assert ours.keys() == reference.keys()
    assert any(pair.base.family.language not in name for name in ours) == (len(targets) > 1)
    for name, gradient in reference.items():
        assert 0 <= (ours[name] - gradient).norm() < 1e-4 * gradient.norm(), name


@torch.no_grad()
def test_one_changed_option_changes_its_own_sample_and_no_other(pair):
    puzzle = SAMPLES[1].puzzle
    other = replace(puzzle, options=(puzzle.options[1], *puzzle.options[1:]))
    changed = tokenise(Sample(other, SAMPLES[1].order), THINK, pair.tokenizer)
    assert changed.ids == pair.tokens[1].ids
    before, after = (
        target_logits(pair.ours.eval(), pair.batch([first, pair.tokens[1]]), pair.tokenizer, CPU).chunk(2)
        for first in (pair.tokens[1], changed)
    )
    assert (before[0] - after[0]).abs().max() > 1e-3
    close(before[1], after[1])


def test_the_training_forward_builds_no_cache(pair):
    batch = pair.batch(pair.tokens[:1], cached=False)
    assert pair.ours(**batch.pack.inputs(pair.base.family, CPU), **batch.pixels).cache is None


@pytest.mark.parametrize("pack_tokens", [1, 10_000])
@torch.no_grad()
def test_decoding_equals_reference_generate_without_its_shipped_penalty(pair, pack_tokens):
    decoder = Decoder(pair.ours.eval(), pair.tokenizer, pair.cache, pack_tokens)
    prompts = [pair.tokenizer.prompt(chat_for(sample, THINK)) for sample in SAMPLES[:3]]
    plain = {"do_sample": False, "repetition_penalty": 1.0, "eos_token_id": None, "max_new_tokens": 7}
    expected = [
        pair.reference.generate(
            **pair.reference_inputs(sample), **plain, output_logits=True, return_dict_in_generate=True
        )
        for sample in SAMPLES[:3]
    ]
    kv_cache, positions, logits = decoder.prefill(prompts, growth=2)  # so that the KV cache has to grow
    rows = [0, 1, 2]
    for step in range(7):
        close(logits, torch.cat([expected[row].logits[step] for row in rows]))
        tokens = logits.argmax(-1)
        if step == 3:
            rows = [0, 2]
            kv_cache.select(torch.tensor(rows))
            tokens, positions = tokens[rows], positions[:, rows]
        positions = positions + 1
        logits = decoder.step(kv_cache, tokens, positions)
    for index, reply in decoder.generate(prompts, 7):
        assert reply.truncated and reply.text == pair.tokenizer.decode(expected[index].sequences[0, -7:]).strip()


def test_rows_stop_on_their_own_and_keep_their_replies(pairs, monkeypatch):
    pair = pairs("qwen2_vl", "language")
    encode = pair.base.processor.tokenizer.encode
    scripts = ["<think>not <answer>A</answer> yet</think><answer>B</answer>", "C<|im_end|>", "<answer>D</answer>", ""]
    scripts = [encode(script + " and on" * 60) for script in scripts]

    def scripted(rows, steps):
        wanted = torch.tensor([scripts[row][step] for row, step in zip(rows, steps, strict=True)])
        return torch.nn.functional.one_hot(wanted, 1000).float()

    class FakeKVCache:
        rows = torch.arange(4)

        def select(self, rows):
            self.rows = self.rows[rows]

    monkeypatch.setattr(
        Decoder, "prefill", lambda *_: (FakeKVCache(), torch.zeros(1, 4, dtype=int), scripted(range(4), [0] * 4))
    )
    monkeypatch.setattr(Decoder, "step", lambda _, kv_cache, tokens, positions: scripted(kv_cache.rows, positions[0]))
    replies = dict(Decoder(pair.ours, pair.tokenizer, None, 1).generate(pair.tokens, 50))
    assert [(replies[row].text, replies[row].truncated) for row in range(3)] == [
        ("<think>not <answer>A</answer> yet</think><answer>B</answer>", False),
        ("C", False),
        ("<answer>D</answer>", False),
    ]
    assert replies[3].truncated


@torch.no_grad()
def test_letter_likelihoods_equal_the_reference_ones(pair):
    sample = SAMPLES[1]  # A to D merge with the `>` before them in the tiny tokenizer, and E to H do not
    rivals = [pair.tokenizer.with_reply(chat_for(sample, DIRECT), write_answer(letter)) for letter in sample.letters]
    assert len({len(rival.ids) for rival in rivals}) == 2
    closing = len(pair.base.processor.tokenizer.encode("</answer>")) + 1
    expected = []
    for letter, rival in zip(sample.letters, rivals, strict=True):
        scores = pair.reference(**pair.reference_inputs(sample, write_answer(letter), DIRECT)).logits[0].log_softmax(-1)
        expected.append(sum(scores[i - 1, rival.ids[i]] for i in range(rival.prompt_length, len(rival.ids) - closing)))
    found = torch.tensor(Decoder(pair.ours.eval(), pair.tokenizer, pair.cache, 1).likelihoods(rivals))
    close(found - found[0], torch.stack(expected) - expected[0])


def test_logits_that_are_not_finite_are_an_error(tiny_model):
    base = PretrainedVLM.open(str(tiny_model()), None)
    model, tokenizer = base.load(torch.float32, CPU), Tokenizer(base.processor, base.family)
    model.lm_head.weight[17] = torch.nan
    prompt, features = tokenizer.prompt(chat_for(SAMPLES[0], THINK)), FeatureCache(model, base.processor, base.family)
    features.fill(prompt.images, Ranks())
    with pytest.raises(UserError, match="not finite"):
        list(Decoder(model, tokenizer, features, 1).generate([prompt], 3))


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("length", [5, 128, 301])
def test_attention_as_matmuls_equals_the_fused_one(causal, length):
    torch.manual_seed(0)
    inputs = [torch.randn(2, heads, length, 8, requires_grad=True) for heads in (6, 2, 2)]
    found = matmul_attention.attend(*inputs, 0.3, [length] * 2 if causal else None)
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal, scale=0.3, enable_gqa=True)
    close(found, expected.transpose(1, 2))
    slope = torch.randn_like(found)
    close(torch.autograd.grad(found, inputs, slope), torch.autograd.grad(expected, inputs, slope.transpose(1, 2)))


@pytest.mark.parametrize("lengths", [(300, 129, 128, 7), (7, 300, 7, 140)])
def test_attention_as_matmuls_may_stop_at_each_rows_end(lengths):
    torch.manual_seed(0)
    inputs = [torch.randn(4, heads, 300, 8, requires_grad=True) for heads in (6, 2, 2)]
    used = torch.arange(300) < torch.tensor(lengths)[:, None]
    found, expected = (matmul_attention.attend(*inputs, 0.3, ends)[used] for ends in (lengths, [300] * 4))
    close(found, expected)
    slope = torch.randn_like(found)
    close(torch.autograd.grad(found, inputs, slope), torch.autograd.grad(expected, inputs, slope))


def test_the_chunked_loss_equals_cross_entropy():
    torch.manual_seed(0)
    logits, targets, slope = torch.randn(50, 40_000, requires_grad=True), torch.randint(40_000, (50,)), torch.randn(50)
    found, expected = (
        token_losses(logits * 3, targets),
        torch.nn.functional.cross_entropy(logits * 3, targets, reduction="none"),
    )
    close(found, expected)
    close(torch.autograd.grad(found, logits, slope), torch.autograd.grad(expected, logits, slope))


@pytest.mark.parametrize("family", ["qwen2_5_vl", "idefics3"])
@torch.no_grad()
def test_bf16_is_as_near_to_fp32_as_the_reference_model_is(tiny_model, family):
    base = PretrainedVLM.open(str(tiny_model(family)), None)
    tokenizer = Tokenizer(base.processor, base.family)
    tokens = tokenise(SAMPLES[1], THINK, tokenizer)
    packed = pack([tokens], base.family)
    pixels = base.family.pixel_inputs(base.processor, [picture.load() for picture in packed.pictures])
    ours = target_logits(base.load(torch.bfloat16, CPU), Batch(packed, None, pixels, 1.0, 0), tokenizer, CPU)
    inputs = reference_inputs(base.processor, SAMPLES[1], write_reply(SAMPLES[1], True))
    exact, reference = (
        AutoModelForImageTextToText.from_pretrained(base.folder, dtype=dtype)(**inputs).logits[0, packed.predictors]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert (ours - exact).norm() < 1.5 * (reference - exact).norm()


@pytest.mark.parametrize("family", ["qwen3_vl", "idefics3"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@torch.no_grad()
def test_the_inference_forms_equal_the_plain_layers_and_are_undone(tiny_model, tmp_path, family, dtype, tolerance):
    base = PretrainedVLM.open(str(tiny_model(family)), None)
    tokenizer, model = Tokenizer(base.processor, base.family), base.load(dtype, CPU)
    model = PeftModel(model, LoraConfig(r=4, lora_alpha=2, target_modules=["q_proj"], init_lora_weights=False))
    prompts = [tokenizer.prompt(chat_for(sample, THINK)) for sample in SAMPLES[:2]]
    features = FeatureCache(model.get_base_model(), base.processor, base.family, tmp_path)
    features.fill((image for prompt in prompts for image in prompt.images), Ranks())
    decoder = Decoder(model, tokenizer, features, 10_000)
    with for_inference(model):
        kv_cache, positions, _ = decoder.prefill(prompts, 4)
        found = decoder.step(kv_cache, torch.tensor([20, 20]), positions + 1)
    assert not any("forward" in vars(module) for module in model.modules())
    packed = pack([replace(prompt, ids=[*prompt.ids, 20]) for prompt in prompts], base.family)
    pixels = base.family.pixel_inputs(base.processor, [picture.load() for picture in packed.pictures])
    plain = model(**packed.inputs(base.family, CPU), **pixels).logits[0, packed.ends]
    assert (found - plain).norm() < tolerance * plain.norm()
