"""Which settings each command reads. One that would have no effect is refused, so that no result is misnamed."""

from collections.abc import Callable, Iterable

from vcog_train.config import NANO, REASONING_FORM, Overrides, Recipe, flatten, load_recipe, validate
from vcog_train.errors import UserError
from vcog_train.files import StrPath

_MODEL = ("model", "base", "image_size", "seed")
_LEARNING = ("lora.", "nano.", "perception.", "train.", "grpo.")
_TRAINING = (*_MODEL, "output", "data.", "prompt.", *_LEARNING, "eval.max_new_tokens")
_SAMPLING = ("temperature", "samples")
_ASKING = ("max_new_tokens", "precision", "likelihood", "prompt", "rounds", "inputs", "matcher", "blank_matrix")
_TABLE = ("data.columns.", "data.image_root", "data.answer_base", "data.option_count", "data.benchmark", "data.grid")
_TEST_SET = ("data.source", "data.split", "data.split_seed", "data.limit", "data.generator.", *_TABLE)

# A key that ends in a dot stands for its whole section.
READS = {
    "prepare": ("model", "base", "seed", "output", "data."),
    "train": _TRAINING,
    "eval": (*_MODEL, "output", *_TEST_SET, "prompt.", "eval.", "api."),
    "score": (*_TEST_SET, "eval.split"),
    "ask": (*_MODEL, *(f"eval.{name}" for name in (*_ASKING, *_SAMPLING)), "prompt.", "api."),
    "demo": (*_TRAINING, "eval."),
}


def _teaches_traces(recipe: Recipe) -> bool:
    return recipe.train.method == "sft" and recipe.data.thinks and recipe.data.reasoning == "solver"


def _generates(recipe: Recipe) -> bool:
    draws_cells = recipe.perception.enabled and recipe.perception.source_share < 1
    return recipe.data.curriculum.enabled or recipe.data.source == "generated" or draws_cells


# Settings that training reads only beside another.
_NEEDS: dict[str, tuple[Callable[[Recipe], bool], str]] = {
    "lora.": (lambda recipe: not recipe.full_finetuning, "LoRA, not full fine-tuning"),
    "perception.targets": (lambda recipe: not recipe.full_finetuning, "LoRA, not full fine-tuning"),
    "perception.vision_learning_rate": (
        lambda recipe: recipe.full_finetuning or set(recipe.perception.targets) != {"language"},
        "vision or merger among perception.targets",
    ),
    "perception.rehearsals": (lambda recipe: recipe.train.method == "sft", "supervised training"),
    "perception.rehearsed_cells": (
        lambda recipe: recipe.rehearsals > 0 and recipe.perception.source_share < 1,
        "perception.rehearsals, and generated cells",
    ),
    "perception.": (lambda recipe: recipe.perception.enabled, "perception.enabled=true"),
    **dict.fromkeys(REASONING_FORM, (_teaches_traces, "supervised training on the solver's reasoning")),
    "nano.": (lambda recipe: recipe.model == NANO, "model=nano"),
    "grpo.": (lambda recipe: recipe.train.method == "grpo", "recipe=vcog_grpo"),
    "train.vision_learning_rate": (lambda recipe: recipe.tunes_vision, "vision or merger among lora.targets"),
    "train.wandb_project": (lambda recipe: recipe.train.wandb, "train.wandb=true"),
    "data.teacher.": (lambda recipe: recipe.data.reasoning == "teacher", "data.reasoning=teacher"),
    "data.curriculum.": (lambda recipe: recipe.data.curriculum.enabled, "data.curriculum.enabled=true"),
    "data.generator.": (_generates, "a curriculum or data.source=generated, or generated cells for perception"),
}


def recipe_for(command: str, recipe: Recipe | StrPath, settings: Overrides | None) -> Recipe:
    """`recipe` with `settings` over it. A recipe may hold keys for other commands, and `settings` may not."""
    settings = settings or {}
    loaded = validate(Recipe, recipe.given(), settings) if isinstance(recipe, Recipe) else load_recipe(recipe, settings)
    if unread := [key for key, _ in flatten(settings) if not reads(command, key)]:
        others = [f"`vcog {other}`" for other in ("train", "eval") if reads(other, unread[0])]
        raise UserError(f"{unread[0]} has no effect on `vcog {command}`: it is a setting of {' and '.join(others)}")
    return loaded


def require_effect(recipe: Recipe, settings: Overrides | None) -> None:
    """For preparing and training, once `recipe` has all that it inherits."""
    for key, _ in flatten(settings or {}):
        for section, (is_read, needed) in _NEEDS.items():
            if _is_among(key, [section]) and not key.endswith(".enabled") and not is_read(recipe):
                raise UserError(f"{key} would have no effect: it needs {needed}")


def reads(command: str, key: str) -> bool:
    return _is_among(key, READS[command])


def _is_among(key: str, names: Iterable[str]) -> bool:
    return any(key.startswith(name) if name.endswith(".") else key == name for name in names)
