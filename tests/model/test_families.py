import pytest
import tiny

from vcog_train.errors import UserError
from vcog_train.model.families import FAMILIES, lora_modules
from vcog_train.model.families.smolvlm import SmolVLM
from vcog_train.model.loading import PretrainedVLM


def test_every_family_has_a_tiny_model_for_the_tests_of_the_fast_paths():
    assert set(tiny.FAMILIES) == set(FAMILIES)


@pytest.mark.parametrize("model_type", FAMILIES)
def test_a_family_describes_its_models(model_type, tiny_model):
    base = PretrainedVLM.open(str(tiny_model(model_type)), None)
    shape = base.family.vision_shape(base.config)
    assert (shape.width, shape.depth, shape.patches_per_token) == (16, 2, 4)
    for part in ("language", "vision", "merger"):
        names = lora_modules(base.family, base.meta_model, [part])
        assert names and all(name.startswith(base.family.vision) == (part != "language") for name in names)


def test_the_table_alone_decides_what_is_supported(tiny_model, monkeypatch):
    class Other(SmolVLM):
        title = "Other-VL"

    monkeypatch.delitem(FAMILIES, "smolvlm")
    monkeypatch.setitem(FAMILIES, "other", Other())
    with pytest.raises(UserError, match=r"supports Qwen2-VL, Qwen2\.5-VL, Qwen3-VL, SmolVLM and Other-VL$"):
        _ = PretrainedVLM.open(str(tiny_model("smolvlm")), None).family
