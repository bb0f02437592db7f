import pytest

from vcog_train.config import Recipe, bundled, flatten, load_recipe
from vcog_train.errors import UserError


@pytest.mark.parametrize("name", bundled("recipe"))
def test_bundled_recipes_load(name):
    assert load_recipe(name, {"seed": "3"}).seed == 3


def test_the_ablation_differs_in_one_setting():
    full, bare = (dict(flatten(load_recipe(name, {}).model_dump())) for name in ("vcog", "vcog_no_reasoning"))
    assert [key for key in full if full[key] != bare[key]] == ["data.think"]
    assert full["model"] == "Qwen/Qwen2-VL-7B-Instruct"
    assert (
        full["data.source"] == Recipe().data.source == "hf:IrohXu/VCog-Bench@0e0a5586c4b3361831f0272b69646eadd8f477a8"
    )


def test_typed_values_follow_the_schema_and_not_yamls_guesses():
    typed = {"output": "1e3", "model": "no", "data.source": "a/${b} [1]", "train.learning_rate": "1e-4"}
    recipe = load_recipe(
        "demo", typed | {"data.generator.levels": "[1, 2]", "lora.targets": "vision", "image_size": "null"}
    )
    assert (recipe.output, recipe.model, recipe.data.source) == ("1e3", "no", "a/${b} [1]")
    assert (recipe.train.learning_rate, recipe.data.generator.levels) == (1e-4, (1, 2))
    assert (recipe.lora.targets, recipe.image_size) == (("vision",), None)


def test_a_recipe_works_as_windows_saves_it_and_extends_its_neighbour(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: vcog\ntrain:\n  epochs: 7\n")
    text = "\ufeff# Café\r\nextends: base.yaml\r\n\r\noutput: résultats\r\ntrain:\r\n  learning_rate: 1e-5\r\neval:\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    recipe = load_recipe(str(tmp_path / "mine.yaml"), {})
    assert (recipe.output, recipe.train.epochs, recipe.train.learning_rate) == ("résultats", 7, 1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"train:\n  epoch: 1\n", "Did you mean train.epochs"),
        (b"train:\n\tepochs: 1\n", "line 2"),
        (b"seed: 1\nseed: 2\n", "duplicate key"),
        (b"- seed\n", "key: value"),
        (b"", "key: value"),
        (b"extends: mine.yaml\n", "extends itself"),
        (b"extends: nothing\n", "neither a file"),
        (b"output: caf\xe9\n", "UTF-8"),
        (b"seed: !!python/object/apply:os.getpid []\n", "not a valid recipe"),
        (b"train:\n  learning_rate: .nan\n", "train.learning_rate"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_recipe(str(tmp_path / "mine.yaml"), {})
