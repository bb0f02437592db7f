import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny import FAMILIES

from vcog_train.errors import UserError
from vcog_train.model.adapters import WEIGHTS, load_adapter
from vcog_train.model.loading import PretrainedVLM


def load(folder):
    return PretrainedVLM.open(str(folder), None).load(torch.float32, torch.device("cpu"))


def edited(run, tmp_path, edit):
    shutil.copytree(run / "adapter", tmp_path / "adapter")
    save_file(edit(load_file(run / "adapter" / WEIGHTS)), tmp_path / "adapter" / WEIGHTS)
    return tmp_path / "adapter"


EDITS = {
    "empty": lambda tensors: {},
    "prefixed": lambda tensors: {f"module.{key}": value for key, value in tensors.items()},
    "one missing": lambda tensors: dict(list(tensors.items())[1:]),
    "one too many": lambda tensors: tensors | {"base_model.model.extra.lora_A.weight": torch.ones(1)},
    "sharded away": lambda tensors: {key: torch.empty(0) for key in tensors},
    "another width": lambda tensors: {key: value.repeat(1, 2) for key, value in tensors.items()},
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapter_that_does_not_fit_is_an_error(family, edit, trained_run, tiny_model, tmp_path):
    with pytest.raises(UserError, match="does not fit"):
        load_adapter(load(tiny_model(family)), edited(trained_run(family), tmp_path, EDITS[edit]))


def test_another_familys_adapter_is_an_error(trained_run, tiny_model):
    with pytest.raises(UserError, match="does not fit this idefics3"):
        load_adapter(load(tiny_model("idefics3")), trained_run() / "adapter")


def test_old_key_names_give_the_trained_logits(trained_run, tiny_model, tmp_path):
    def rename(tensors):
        return {key.replace("model.language_model.", "model."): value for key, value in tensors.items()}

    ids, folders = torch.arange(10, 30)[None], (trained_run() / "adapter", edited(trained_run(), tmp_path, rename))
    new, old = (load_adapter(load(tiny_model()), folder)(input_ids=ids).logits for folder in folders)
    assert torch.equal(new, old) and not torch.allclose(new, load(tiny_model())(input_ids=ids).logits, atol=1e-2)
