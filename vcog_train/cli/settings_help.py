"""The settings that a command takes, with their defaults, straight from the schema."""

import json
from typing import Any

from vcog_train.config import Export, Generator, Recipe, bundled, flatten

_SHARED = ("model", "base", "image_size", "seed", "eval.", "api.")
_RECIPE_KEYS = {
    "prepare": ("seed", "data."),
    "train": ("model", "image_size", "seed", "data.", "lora.", "train."),
    "demo": ("model", "image_size", "seed", "data.generator.", "lora.", "train.", "eval."),
    "eval": (*_SHARED, "data.source", "data.split", "data.limit", "data.generator."),
    "ask": _SHARED,
}


def settings_help(command: str) -> str:
    if command in _RECIPE_KEYS:
        defaults = {k: v for k, v in flatten(Recipe().model_dump()) if k.startswith(_RECIPE_KEYS[command])}
    elif command in ("generate", "export"):
        defaults = (Generator if command == "generate" else Export)().model_dump()
    else:
        return ""
    lines = [f"  {key}={_typed(value)}" for key, value in defaults.items()]
    recipes = f"\n\nRecipes: {', '.join(bundled('recipe'))}, or a YAML file." if command in ("prepare", "train") else ""
    return "\nSettings, with the defaults that hold where a recipe says nothing:\n" + "\n".join(lines) + recipes


def _typed(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
