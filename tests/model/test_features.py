from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from vcog_train.chat import THINK, Sample, chat_for
from vcog_train.config import Generator
from vcog_train.distributed import Ranks
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.symbolic.generator.generate import generate


@pytest.fixture
def open_cache(tiny_model, tmp_path):
    def open_(seed=0, image_size=None, dtype=torch.float32, change=lambda model: None):
        base = PretrainedVLM.open(str(tiny_model("qwen2_vl", seed)), image_size)
        model = base.load(dtype, torch.device("cpu"))
        change(model)
        chat = chat_for(Sample.shuffled(generate(Generator(cell_size=56), "train", 0), 0), THINK)
        images = Tokenizer(base.processor, base.family).prompt(chat).images
        return FeatureCache(model, base.processor, base.family, tmp_path), images

    return open_


def test_each_image_is_encoded_once_for_all_runs(open_cache):
    cache, images = open_cache()
    assert cache.fill(images * 3, Ranks()) == 5
    # Another language model on the same vision tower.
    assert open_cache(change=lambda model: model.lm_head.weight.add_(1))[0].fill(images, Ranks()) == 0


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 1},
        {"image_size": 56},
        {"dtype": torch.bfloat16},
        {"change": lambda model: model.model.visual.merger.mlp[0].bias.add_(1e-3)},
    ],
)
def test_whatever_changes_the_features_changes_the_key(open_cache, other):
    cache, images = open_cache()
    cache.fill(images, Ranks())
    cache, images = open_cache(**other)
    assert cache.fill(images, Ranks()) == 5


@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-4] + b"oops"])
def test_a_damaged_entry_is_computed_again_to_the_same_bits(open_cache, spoil):
    cache, images = open_cache()
    cache.fill(images, Ranks())
    pictures = [image.picture for image in images]
    before = cache.read(pictures).clone()
    entry = next(cache.folder.rglob(f"{pictures[2].digest}.*"))
    entry.write_bytes(spoil(entry.read_bytes()))
    cache, _ = open_cache()
    assert cache.fill(images, Ranks()) == 1
    assert torch.equal(cache.read(pictures), before)


def test_two_runs_can_fill_one_cache_at_once(open_cache):
    def fill_and_read(opened):
        cache, images = opened
        cache.fill(images, Ranks())
        return cache.read([image.picture for image in images])

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(fill_and_read, [open_cache() for _ in range(4)])
    assert all(torch.equal(first, other) for other in others)
    assert sum(path.is_file() for path in open_cache()[0].folder.rglob("*")) == 5
