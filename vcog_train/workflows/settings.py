"""Which settings each command reads. One that would have no effect is refused, so that no result is misnamed."""

from collections.abc import Callable, Iterable

from vcog_train.config import NANO, Overrides, Recipe, flatten, load_recipe, validate
from vcog_train.errors import UserError
from vcog_train.files import StrPath

_MODEL = ("model", "base", "image_size", "seed")
_TRAINING = (*_MODEL, "output", "data.", "prompt.", "lora.", "nano.", "train.", "grpo.", "eval.max_new_tokens")
_SAMPLING = ("temperature", "samples")
_ASKING = ("max_new_tokens", "precision", "likelihood", "prompt", "rounds", "inputs", "matcher", "blank_matrix")
_TEST_SET = ("data.source", "data.split", "data.split_seed", "data.limit", "data.generator.")

# A key that ends in a dot stands for its whole section.
READS = {
    "prepare": ("model", "base", "seed", "output", "data."),
    "train": _TRAINING,
    "eval": (*_MODEL, "output", *_TEST_SET, "prompt.", "eval.", "api."),
    "ask": (*_MODEL, *(f"eval.{name}" for name in (*_ASKING, *_SAMPLING)), "prompt.", "api."),
    "demo": (*_TRAINING, "eval."),
}

# Settings that training reads only beside another.
_NEEDS: dict[str, tuple[Callable[[Recipe], bool], str]] = {
    "lora.": (lambda recipe: not recipe.full_finetuning, "LoRA, not full fine-tuning"),
    "nano.": (lambda recipe: recipe.model == NANO, "model=nano"),
    "grpo.": (lambda recipe: recipe.train.method == "grpo", "recipe=vcog_grpo"),
    "train.vision_learning_rate": (lambda recipe: recipe.tunes_vision, "vision or merger among lora.targets"),
    "train.wandb_project": (lambda recipe: recipe.train.wandb, "train.wandb=true"),
    "data.teacher.": (lambda recipe: recipe.data.reasoning == "teacher", "data.reasoning=teacher"),
    "data.curriculum.": (lambda recipe: recipe.data.curriculum.enabled, "data.curriculum.enabled=true"),
    "data.generator.": (
        lambda recipe: recipe.data.curriculum.enabled or recipe.data.source == "generated",
        "a curriculum or data.source=generated",
    ),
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
            if _is_among(key, [section]) and key != "data.curriculum.enabled" and not is_read(recipe):
                raise UserError(f"{key} would have no effect: it needs {needed}")


def reads(command: str, key: str) -> bool:
    return _is_among(key, READS[command])


def _is_among(key: str, names: Iterable[str]) -> bool:
    return any(key.startswith(name) if name.endswith(".") else key == name for name in names)
