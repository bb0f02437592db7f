"""Settings from YAML files and `key=value` words."""

import difflib
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from vcog_train.config.recipe import Recipe
from vcog_train.config.section import Section, flatten, nested
from vcog_train.config.training import REWARD_WEIGHTS, listed_rewards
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
    typed = {key: None if value == "null" else value for key, value in flatten(with_rewards_listed(overrides))}
    flat = dict(flatten(_overridden(with_rewards_listed(values), typed))) | typed
    known = [key for key, _ in schema.leaves()]
    for key in [key for key in flat if key not in known]:
        is_section = any(other.startswith(f"{key}.") for other in known)
        if not (is_section and flat[key] is None and key not in typed):
            raise UserError(f"unknown setting '{key}'. {suggestion(key, known)}")
        del flat[key]  # a section whose lines are all commented out
    try:
        return schema.model_validate(nested(flat))
    except ValidationError as error:
        raise UserError(_first_fault(error, flat)) from None


def _first_fault(error: ValidationError, flat: Overrides) -> str:
    faults = error.errors()
    if isinstance(cause := faults[0].get("ctx", {}).get("error"), UserError):
        return str(cause)
    place = ".".join(map(str, faults[0]["loc"]))
    key = next((key for key in flat if f"{place}.".startswith(f"{key}.")), "")
    if not key:
        return f"{place}= is required"
    # A setting of several types has a complaint from each.
    first, *others = dict.fromkeys(each["msg"] for each in faults if ".".join(map(str, each["loc"])).startswith(key))
    reasons = ", or ".join([first, *(other.removeprefix("Input should be ") for other in others)])
    return f"{key}={flat[key]} is not valid: {reasons}"


def with_rewards_listed(values: Overrides, prefix: str = "") -> dict[str, object]:
    """`grpo.rewards` is one value, whose names may hold dots. As a mapping it would be flattened and merged."""
    listed = dict(values)
    for key, value in values.items():
        if f".{prefix}{key}".endswith(".grpo.rewards"):
            listed[key] = listed_rewards(value)
        elif isinstance(value, Mapping):
            listed[key] = with_rewards_listed(value, f"{prefix}{key}.")
    return listed


def _overridden(values: Overrides, overrides: Overrides) -> Overrides:
    """`values` without the reward weights that a `grpo.rewards` among `overrides` replaces."""
    if dict(flatten(overrides)).get("grpo.rewards") is None:
        return values
    replaced = [f"grpo.{key}" for key in REWARD_WEIGHTS]
    kept = {key: value for key, value in values.items() if key not in replaced}
    if isinstance(section := kept.get("grpo"), Mapping):
        kept["grpo"] = {key: value for key, value in section.items() if key not in REWARD_WEIGHTS}
    return kept


def suggestion(key: str, known: list[str]) -> str:
    section, _, name = key.lower().replace("-", "_").rpartition(".")
    name = _OTHER_NAMES.get(name, name)

    def is_meant(other: str) -> bool:
        words = other.rpartition(".")[2].split("_")
        is_initials = len(words) > 1 and name == "".join(word[0] for word in words)
        return is_initials or name == "_".join(words) or name == other.replace(".", "_")

    close = [other for other in known if key.startswith(f"{other}.")]  # a setting, taken for a section
    close = close or [other for other in known if is_meant(other) or other.startswith(f"{key}.")]
    close = [other for other in close if other.rpartition(".")[0] == section] or close
    close = [other for other in close if not other.startswith("perception.")] or close  # it repeats `train`'s names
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
            raise UserError(f"{path} must hold `key: value` lines to be a {kind}. Puzzles are given as data.source")
        own = with_rewards_listed(cast(Overrides, OmegaConf.to_container(OmegaConf.create(text))))
        parent = own.pop("extends", None)
        base = read_yaml(str(parent), kind, path.parent, (*chain, path)) if parent else {}
        merged = OmegaConf.merge(_overridden(base, own), own)
        return cast(dict[str, Any], OmegaConf.to_container(merged, resolve=not chain))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not a valid {kind}: {' '.join(str(error).split())}") from None
