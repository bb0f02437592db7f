"""Settings from YAML files and `key=value` words."""

import difflib
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from vcog_train.config.recipe import Recipe
from vcog_train.config.section import Section, flatten, nested
from vcog_train.errors import UserError
from vcog_train.files import StrPath, read_text

Overrides = Mapping[str, object]  # under dotted keys, or nested as in a recipe's file
Settings = TypeVar("Settings", bound=Section)

MAX_RECIPE_CHARACTERS = 100_000
# What other trainers call these, where neither the letters nor the initials lead to our name.
_OTHER_NAMES = {
    "r": "rank",
    "num_train_epochs": "epochs",
    "per_device_train_batch_size": "batch_size",
    "gradient_accumulation_steps": "batch_size",
    "gradient_checkpointing": "activation_checkpointing",
    "target_modules": "targets",
    "lr_scheduler_type": "schedule",
    "model_name_or_path": "model",
    "dataset": "source",
    "num_generations": "group_size",
    "save_steps": "save_every",
}


def load_recipe(name: StrPath = "vcog", overrides: Overrides | None = None) -> Recipe:
    """A bundled recipe or a YAML file, with `overrides` under the keys that the command line takes.

    >>> import vcog_train as vcog
    >>> recipe = vcog.load_recipe("vcog", {"lora.rank": 8})
    >>> recipe.save("mine.yaml")
    >>> vcog.load_recipe("mine.yaml").lora.rank
    8
    """
    return validate(Recipe, read_yaml(os.fspath(name), "recipe"), overrides or {})


def validate(schema: type[Settings], values: Overrides, overrides: Overrides) -> Settings:
    """The schema, not YAML's guesses, types what a user typed."""
    typed = {key: None if value == "null" else value for key, value in flatten(overrides)}
    flat = dict(flatten(values)) | typed
    known = [key for key, _ in schema.leaves()]
    for key in [key for key in flat if key not in known]:
        is_section = any(other.startswith(f"{key}.") for other in known)
        if not (is_section and flat[key] is None and key not in typed):
            raise UserError(f"unknown setting '{key}'. {suggestion(key, known)}")
        del flat[key]  # a section whose lines are all commented out
    try:
        return schema.model_validate(nested(flat))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        key = next((key for key in flat if f"{place}.".startswith(f"{key}.")), "")
        if not key:
            raise UserError(f"{place}= is required") from None
        # A setting of several types has a complaint from each.
        own = (each["msg"] for each in error.errors() if ".".join(map(str, each["loc"])).startswith(key))
        first, *others = dict.fromkeys(own)
        reasons = ", or ".join([first, *(other.removeprefix("Input should be ") for other in others)])
        raise UserError(f"{key}={flat[key]} is not valid: {reasons}") from None


def suggestion(key: str, known: list[str]) -> str:
    section, _, name = key.lower().replace("-", "_").rpartition(".")
    name = _OTHER_NAMES.get(name, name)

    def is_meant(other: str) -> bool:
        words = other.rpartition(".")[2].split("_")
        is_initials = len(words) > 1 and name == "".join(word[0] for word in words)
        return is_initials or name == "_".join(words) or name == other.replace(".", "_")

    close = [other for other in known if is_meant(other) or other.startswith(f"{key}.")]
    close = [other for other in close if other.rpartition(".")[0] == section] or close
    close = close or difflib.get_close_matches(key, known, n=1, cutoff=0.7)
    return f"Did you mean {' or '.join(close[:3])}?" if close else "`vcog COMMAND --help` lists the settings."


def bundled(kind: str) -> dict[str, Path]:
    """The recipes or studies that ship with the package, by name."""
    folder = Path(str(files("vcog_train.recipes"))) / ("studies" if kind == "study" else "")
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_yaml(name: str, kind: str, beside: Path = Path(), chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A bundled or user's YAML file, merged over the file that it `extends`."""
    known = bundled(kind)
    path = known.get(name) or (beside / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"{kind} '{name}' is neither a file nor one of: {', '.join(known)}")
    if path in chain:
        raise UserError(f"{path} extends itself")
    text = read_text(path)
    if len(text) > MAX_RECIPE_CHARACTERS:
        raise UserError(f"{path} is longer than {MAX_RECIPE_CHARACTERS:,} characters, the limit for a {kind}")
    try:
        if not isinstance(yaml.safe_load(text), dict):
            raise UserError(f"{path} must hold `key: value` lines")
        own = OmegaConf.create(text)
        parent = own.pop("extends", None)  # type: ignore[call-arg,arg-type]
        base = read_yaml(str(parent), kind, path.parent, (*chain, path)) if parent else {}
        return OmegaConf.to_container(OmegaConf.merge(base, own), resolve=not chain)  # type: ignore[return-value]
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not a valid {kind}: {' '.join(str(error).split())}") from None
