import re
import runpy
from pathlib import Path

import pytest
import yaml

from vcog_train.config import Export, Recipe, bundled, load_recipe
from vcog_train.config.describing import describe
from vcog_train.errors import UserError
from vcog_train.workflows.settings import reads, recipe_for


@pytest.mark.parametrize("name", bundled("recipe"))
def test_bundled_recipes_load(name):
    assert load_recipe(name, {"seed": "3"}).seed == 3


def test_the_ablation_differs_in_one_setting():
    full, bare = (load_recipe(name).settings() for name in ("vcog", "vcog_no_reasoning"))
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
        (b"image,answer\na.png,B\n", "given as data.source"),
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


def recipe_file(folder, text, name="mine.yaml"):
    (folder / name).write_text(text)
    return folder / name


WEIGHTS = [("answer", 1), ("format", 0.1), ("my.rewards:brevity", 0.5)]


@pytest.mark.parametrize(
    "rewards",
    [
        "answer,format=0.1,my.rewards:brevity=0.5",
        ["answer=1", "format = 1e-1", {"my.rewards:brevity": 0.5}],
        {"answer": None, "format": 0.1, "my.rewards:brevity": 0.5},
    ],
)
def test_rewards_are_one_setting_in_every_form(rewards, tmp_path):
    path = recipe_file(tmp_path, yaml.safe_dump({"grpo": {"rewards": rewards}}, sort_keys=False))
    recipes = [load_recipe("vcog_grpo", given) for given in ({"grpo.rewards": rewards}, {"grpo": {"rewards": rewards}})]
    recipes[0].save(tmp_path / "saved.yaml")
    recipes += [load_recipe(path), load_recipe(tmp_path / "saved.yaml"), recipes[0].settled()]
    recipes += [recipe_for("train", recipes[3], {"seed": 1}), Recipe(grpo={"rewards": rewards})]
    for recipe in recipes:
        assert list(recipe.grpo.weights.items()) == WEIGHTS and recipe.grpo == recipes[0].grpo


@pytest.mark.parametrize("earlier", ["{rewards: {claims: 2}}", "{rewards: [claims]}", "{claims_weight: 2}"])
def test_later_rewards_replace_earlier_ones_in_either_form(earlier, tmp_path):
    base = recipe_file(tmp_path, f"grpo: {earlier}", "base.yaml")
    extended = recipe_file(tmp_path, "extends: base.yaml\ngrpo: {rewards: {answer: 3}}")
    typed = [load_recipe(base, {"grpo.rewards": rewards}) for rewards in ("answer=3", {"answer": 3})]
    for recipe in (*typed, load_recipe(extended), recipe_for("train", load_recipe(base), {"grpo.rewards": "answer=3"})):
        assert recipe.grpo.weights == {"answer": 3}


def test_the_three_weights_hold_without_rewards_and_as_a_run_stored_them():
    assert list(Recipe().grpo.weights.items()) == [("answer", 1), ("format", 0.1), ("claims", 1)]
    typed = load_recipe("vcog_grpo", {"grpo.claims_weight": "0"})
    assert typed.grpo.weights == {"answer": 1, "format": 0.1, "claims": 0}
    stored = Recipe.model_validate({"grpo": {"answer_weight": 1.0, "format_weight": 0.1, "claims_weight": 0.0}})
    assert stored.grpo == typed.grpo
    listed = load_recipe("vcog_grpo", {"grpo.rewards": "answer"})
    assert recipe_for("train", listed, {"grpo.rewards": "null"}).grpo.weights == Recipe().grpo.weights


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grpo.rewards": "answer", "grpo.format_weight": "0.1"}, "put format=0.1 into grpo.rewards"),
        ({"grpo.rewards": "answer=much"}, "'answer=much': write NAME or NAME=WEIGHT"),
        ({"grpo.rewards": {"answer": float("nan")}}, "the weight is a number"),
        ({"grpo.rewards": "=1"}, "write NAME"),
        ({"grpo.rewards": "answer,answer=2"}, "answer twice"),
        ({"grpo.rewards": ""}, "at least 1"),
        ({"grpo.rewards": {}}, "at least 1"),
        ({"grpo.rewards": [len]}, "grpo.rewards=.* is not valid"),
        ({"grpo.rewards.answer": "2"}, r"Did you mean grpo.rewards\?"),
    ],
)
def test_bad_rewards_name_their_fault(settings, message):
    with pytest.raises(UserError, match=message):
        load_recipe("vcog_grpo", settings)


def test_every_setting_and_section_has_a_description():
    for group in (*describe(Recipe), *describe(Export)):
        assert group.description, group.name
        for each in group.settings:
            assert each.description and "\n" not in each.description and each.values, each.key


@pytest.mark.parametrize(
    ("command", "listed", "unlisted"),
    [
        ("train", {"train.learning_rate", "grpo.rewards", "data.source"}, {"eval.rounds", "api.concurrency"}),
        ("eval", {"eval.rounds", "data.source"}, {"train.learning_rate", "lora.rank", "data.reasoning"}),
        ("prepare", {"data.reasoning"}, {"train.epochs", "eval.split"}),
        ("ask", {"eval.prompt"}, {"data.source", "eval.split"}),
    ],
)
def test_help_lists_by_section_what_a_command_reads(vcog, command, listed, unlisted):
    section, keys = "", set()
    for line in vcog(command, "--help").splitlines():
        if heading := re.match(r"([a-z.]+): ", line):
            section = heading[1]
        elif (setting := re.match(r"  ([\w.]+)=.*  \(.+\)$", line)) is not None:
            keys.add(setting[1])
            assert "." not in setting[1] or setting[1].rpartition(".")[0] == section
    assert keys == {key for key, _ in Recipe.leaves() if reads(command, key)}
    assert listed <= keys and keys.isdisjoint(unlisted)


@pytest.mark.parametrize(
    ("key", "meant"),
    [("train.lr", "train.learning_rate"), ("lr", "train.learning_rate"), ("lora.r", "lora.rank")],
)
def test_another_trainers_name_leads_to_ours(key, meant):
    with pytest.raises(UserError, match=rf"Did you mean {meant}\?"):
        load_recipe("vcog", {key: "1"})


@pytest.mark.parametrize("command", ["train", "eval model=solver", "prepare", "generate", "export nothing"])
@pytest.mark.parametrize("key", ["qqqq", "data", "train.qqqq"])
def test_no_error_lists_many_keys(vcog, command, key, tmp_path):
    message = vcog(*command.split(), f"{key}=1", f"output={tmp_path / 'out'}", fails=True)
    assert f"'{key}'" in message and len(message) < 250


def test_the_settings_page_is_the_schemas():
    docs = Path(__file__).parents[1] / "docs"
    page = runpy.run_path(str(docs / "make_settings.py"))["page"]()
    assert (docs / "settings.md").read_text(encoding="utf-8") == page, "run `python docs/make_settings.py`"
