"""The settings that a command takes, with their defaults, straight from the schema."""

import json
from typing import Any

from vcog_train.config import Export, Generator, Recipe, bundled, flatten

_SHARED = ("model", "base", "image_size", "seed", "eval.", "api.")
_RECIPE_KEYS = {
    "prepare": ("seed", "data."),
    "train": ("model", "base", "image_size", "seed", "data.", "lora.", "nano.", "train.", "grpo."),
    "demo": ("model", "image_size", "seed", "data.generator.", "lora.", "train.", "eval."),
    "eval": (*_SHARED, "data.source", "data.split", "data.limit", "data.generator."),
    "ask": _SHARED,
}


def settings_help(command: str) -> str:
    if command == "study":
        return (
            f"\nStudies: {', '.join(bundled('study'))}, or a YAML file.\n\n"
            "seeds=0,1,2 chooses the seeds, only=ROW,... the rows, and also=RESPONDER,... adds some. recipe= and every "
            "setting of\n`vcog train` and `vcog eval` apply to all cells. table6 needs lmms_eval.python=PYTHON."
        )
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
