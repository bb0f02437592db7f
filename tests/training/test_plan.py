"""The memory plan. Its estimates are checked against the bytes that autograd really saves on a CPU."""

import shutil
from dataclasses import replace

import pytest
import torch
import transformers as tf
from jobs import record

from vcog_train.config import load_recipe
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.model.kernels import matmul_attention
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.memory import GIB, Memory
from vcog_train.training.memory_plan import Lengths, activation_bytes, plan_memory
from vcog_train.training.trainer import PackTrainer

GPU = torch.device("cuda")  # only its name is used
MARS = Lengths(tokens=1024, targets=512, image_tokens=296)
LONGEST = Lengths(tokens=4096, targets=1024, image_tokens=1377)


@pytest.fixture(scope="module")
def qwen_7b():
    """The published shapes, with no weights."""
    text = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    text |= {"num_attention_heads": 28, "num_key_value_heads": 4}
    config = tf.Qwen2VLConfig(text_config=text, vision_config={"hidden_size": 3584}, tie_word_embeddings=False)
    base = PretrainedVLM("Qwen2-VL-7B", None, config, None)
    assert sum(parameter.numel() for parameter in base.meta_model.parameters()) == 8_291_375_616
    return base


def plan_for(base, card, lengths=MARS, ranks=None, **settings):
    """A card of `card` GB shows a little less, and CUDA's context has taken some of that."""
    total = card * 0.98 * GIB
    recipe = load_recipe("vcog", {key.replace("__", "."): value for key, value in settings.items()})
    ranks = replace(ranks or Ranks(), device=GPU)
    return plan_memory(recipe, base, torch.bfloat16, ranks, lengths, Memory(total, total - 0.5 * GIB, "GPU memory"))


@pytest.mark.parametrize(("card", "quantize"), [(24, "none"), (12, "4bit")])
def test_7b_fits_small_cards_by_checkpointing(qwen_7b, card, quantize):
    usual, longest = (plan_for(qwen_7b, card, lengths, train__quantize=quantize) for lengths in (MARS, LONGEST))
    assert usual.checkpointing and 1 < usual.packs_per_update < 16
    assert longest.checkpointing and longest.packs_per_update == 16
    with pytest.raises(UserError, match="activation_checkpointing=true"):
        plan_for(qwen_7b, card, train__quantize=quantize, train__activation_checkpointing=False)


def test_a_large_card_needs_no_checkpointing_and_ranks_share_the_packs(qwen_7b):
    alone, eight = plan_for(qwen_7b, 80), plan_for(qwen_7b, 80, ranks=Ranks(size=8))
    assert not alone.checkpointing and alone.packs_per_update > eight.packs_per_update == 1


def test_a_card_that_is_too_small_is_told_what_would_fit(qwen_7b):
    with pytest.raises(UserError, match=r"needs about 1\d\.\d GiB of GPU memory.*train.quantize=4bit or ZeRO-3"):
        plan_for(qwen_7b, 12, ranks=Ranks(size=4))
    assert plan_for(qwen_7b, 12, ranks=Ranks(size=4, zero_stage=3)).checkpointing


def test_the_published_config_gets_the_same_plan(qwen_7b, real_data):
    published = PretrainedVLM.open(str(real_data / "qwen2-vl/7b"), None)
    for card, quantize in [(24, "none"), (12, "4bit")]:
        assert plan_for(published, card, train__quantize=quantize) == plan_for(qwen_7b, card, train__quantize=quantize)


def test_a_small_machine_is_refused_before_weights_or_data_are_touched(
    qwen_7b, tiny_model, train_words, vcog, tmp_path, monkeypatch
):
    model = shutil.copytree(tiny_model(), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    qwen_7b.config.save_pretrained(model)
    monkeypatch.setenv("VCOG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Memory, "of", lambda *given: Memory(16 * GIB, 15 * GIB, "memory"))
    message = vcog("train", *train_words(tmp_path / "run", f"model={model}"), fails=True)
    assert "has 15.0 GiB free" in message and "train.quantize=4bit" in message
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_checkpointing_turns_itself_on_when_memory_is_short(train_words, vcog, tmp_path, monkeypatch):
    monkeypatch.setattr(Memory, "spare", lambda self, held: 2**20)
    assert "activation checkpointing on" in vcog("train", *train_words(tmp_path / "run", "train.max_steps=1"))
    assert record(tmp_path / "run")["packs_per_update"] == 4


@pytest.fixture(scope="module")
def sixteenth(tiny_model, tmp_path_factory):
    """Four layers with the proportions of the 7B model."""
    folder = shutil.copytree(tiny_model(), tmp_path_factory.mktemp("models") / "sixteenth")
    config = tf.AutoConfig.from_pretrained(folder)
    text = config.text_config.to_dict() | {"hidden_size": 224, "intermediate_size": 1184, "num_hidden_layers": 4}
    text |= {"num_attention_heads": 28, "num_key_value_heads": 4, "layer_types": None}
    vision = config.vision_config.to_dict() | {"hidden_size": 224, "embed_dim": 80, "depth": 4}
    config = type(config)(**config.to_dict() | {"text_config": text, "vision_config": vision})
    tf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture
def measure(sixteenth, train_words, vcog, tmp_path_factory, monkeypatch):
    """A function that trains on one sample, and returns the bytes saved for backward and their estimate."""
    compute_loss = PackTrainer.compute_loss

    def run(device, *settings):
        saved, estimates = {}, []

        def counted(self, model, inputs, **more):
            weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

            def note(tensor):
                if (storage := tensor.untyped_storage()).data_ptr() not in weights:
                    saved[storage.data_ptr()] = storage.nbytes()
                return tensor

            pack, recipe = inputs["batch"].pack, self.recipe
            lengths = Lengths(
                len(pack.ids), len(pack.targets), int((pack.ids == self.batches.tokenizer.image_id).sum())
            )
            dtype, checkpointing = torch.bfloat16 if self.in_bf16 else torch.float32, model.is_activation_checkpointing
            estimates.append(activation_bytes(recipe, self.base, dtype, device, lengths, checkpointing))
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                return compute_loss(self, model, inputs, **more)

        monkeypatch.setattr(PackTrainer, "compute_loss", counted)
        if device == GPU:  # fused attention, as there
            monkeypatch.setattr(matmul_attention, "suits", lambda query: False)
        one_sample = [f"model={sixteenth}", "train.batch_size=1", "train.max_steps=1", "train.precision=bf16"]
        vcog("train", *train_words(tmp_path_factory.mktemp("run"), *one_sample, *settings))
        return sum(saved.values()), *estimates

    return run


@pytest.mark.parametrize(
    ("device", "setting"),
    [
        (torch.device("cpu"), "train.precision=bf16"),
        (GPU, "train.precision=bf16"),
        (GPU, "train.precision=fp32"),
        (GPU, "train.quantize=4bit"),
        (GPU, "lora.dropout=0.1"),
        (GPU, "lora.targets=language,vision"),
    ],
    ids=str,
)
def test_the_estimate_covers_what_autograd_saves(measure, device, setting):
    saved, estimate = measure(device, setting)
    assert 1 < estimate / saved < 1.5  # it has room for one layer's gradients, which is a quarter of these four


def test_the_estimate_covers_checkpoints_and_the_layer_that_runs_again(measure):
    everything, _ = measure(GPU)
    kept, estimate = measure(GPU, "train.activation_checkpointing=true")
    assert kept < everything / 10
    assert 1 < estimate / (kept + 2 * everything / 4) < 1.25  # one layer's activations, and as much for their gradients
