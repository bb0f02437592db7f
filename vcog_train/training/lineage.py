"""What a run takes over from the run that it starts from, and what it must go on saying about it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcog_train.chat import DIRECT, THINK, Prompt
from vcog_train.config import NANO, Recipe, flatten, validate
from vcog_train.errors import UserError
from vcog_train.runs.model_files import is_local
from vcog_train.runs.resolving import (
    ADAPTER,
    FULL_MODEL,
    ResolvedModel,
    is_from_scratch,
    lost_record_message,
    resolve_model,
)

log = logging.getLogger(__name__)

_ADAPTER_SHAPE = ("lora.rank", "lora.alpha", "lora.targets")
_NEED_THE_SOURCE = ("data.source", "data.split", "data.split_seed", "data.reasoning")


@dataclass(frozen=True)
class Parent:
    """What `model=` names. It has a record if it is one of our runs, checkpoints or exports."""

    name: str  # with no local path, since exports publish it
    resolved: ResolvedModel

    @classmethod
    def find(cls, recipe: Recipe) -> "Parent":
        if recipe.model == NANO and recipe.base:
            raise UserError("base= is for adapters, and nano is a whole model")
        resolved = ResolvedModel(NANO) if recipe.model == NANO else resolve_model(recipe.model, recipe.base)
        if resolved.lost_record:
            raise UserError(lost_record_message(resolved.weights))
        if resolved.adapter and not resolved.record:
            raise UserError(
                f"{recipe.model} is an adapter with no record of its prompt or of the templates that it was trained "
                "on: give its run, or the folder that `vcog export` writes, as model="
            )
        if resolved.adapter and recipe.train.whole:
            raise UserError(f"train.whole=true needs a whole model: `vcog export {recipe.model} merge=true` makes one")
        name = recipe.model
        if name != NANO and is_local(name):
            folder = Path(name).resolve()
            is_final = resolved.run == folder or folder.name in (ADAPTER, FULL_MODEL)
            name = f"{resolved.run.name}{f'/{folder.name}' * (not is_final)}" if resolved.run else folder.name
        return cls(name, resolved)

    @property
    def generation(self) -> int:
        """How many of our runs the weights have been through."""
        count, run = 0, self.resolved.record
        while run:
            count, run = count + 1, run.get("parent")
        return count

    def with_data(self, recipe: Recipe) -> Recipe:
        """The parent's data settings, wherever the recipe and the command line say nothing."""
        record, run = self.resolved.record, self.resolved.run
        if not record:
            return recipe
        own, asked = dict(flatten(record["recipe"]["data"], "data.")), _asked(recipe)
        if own["data.reasoning"] != "solver":  # GRPO reads no reasoning, and only the solver's brings scenes along
            own = {key: value for key, value in own.items() if not key.startswith("data.teacher.")}
            own |= {"data.reasoning": "none", "data.contrast": False, "data.annotations": None}
        source = str(own["data.source"])
        if run and source != "generated" and asked.keys().isdisjoint(_NEED_THE_SOURCE):
            # The run's own copy has exactly its split, wherever the source now is.
            own |= {"data.source": str(run / "data"), "data.limit": None}
        elif not (run or "data.source" in asked or source == "generated" or source.startswith("hf:")):
            raise UserError(f"{recipe.model} was trained on a local folder, {source}: give it as data.source=")
        return validate(Recipe, own, asked)

    def with_split(self, recipe: Recipe) -> Recipe:
        """Supervised training keeps the parent's deal and form of reasoning, unless it is told otherwise."""
        if not self.resolved.record:
            return recipe
        data = self.resolved.record["recipe"]["data"]
        own = {"data.split_seed": data["split_seed"]}
        if recipe.data.source == data["source"]:  # another source may not have what such a split needs
            own["data.split"] = data["split"]
        if data.get("contrast") and recipe.data.reasoning == "solver":
            own["data.contrast"] = True
        return validate(Recipe, own, _asked(recipe))

    def with_model(self, recipe: Recipe) -> Recipe:
        """The parent's image size, and an adapter's own shape and quantisation."""
        if not self.resolved.record:
            return recipe
        own, asked = dict(flatten(self.resolved.record["recipe"])), _asked(recipe)
        if own.get("data.contrast") and recipe.data.thinks and not recipe.data.contrast:
            log.warning("%s was trained with data.contrast=true, and this run teaches it another form.", self.name)
        kept = {key: own[key] for key in _ADAPTER_SHAPE if self.resolved.adapter}
        if ignored := [f"{key}={value}" for key, value in kept.items() if asked.get(key, value) != value]:
            log.warning("Training goes on with the adapter of %s, which has %s.", self.name, " and ".join(ignored))
        usual = ["image_size", "train.quantize"] if self.resolved.adapter else ["image_size"]
        return validate(Recipe, {key: own[key] for key in usual}, asked | kept)

    def prompt(self, recipe: Recipe) -> Prompt:
        """The parent's, unless supervised training is to teach it the other kind of reply."""
        own = self.resolved.prompt
        if own and (recipe.train.method == "grpo" or own.think == recipe.data.thinks):
            return own
        return THINK if recipe.data.thinks else DIRECT

    def identity(self) -> dict[str, Any] | None:
        from vcog_train.model.adapters import adapter_digest

        record, adapter = self.resolved.record, self.resolved.adapter
        return record and {
            "name": self.name,
            "method": record["recipe"]["train"].get("method", "sft"),
            "reasoning": record["recipe"]["data"]["reasoning"],
            "source": record["data"]["source"],
            "adapter": adapter and adapter_digest(adapter),  # a whole model is the run's base, which has a fingerprint
            "from_scratch": is_from_scratch(record),
            "parent": record.get("parent"),
        }

    def passed_on(self, record: dict[str, Any]) -> dict[str, Any]:
        """A new run's record, which then speaks for everything that the weights were ever trained on."""
        before, data = self.resolved.record or {}, record["data"]
        if spent := sorted(set(before.get("held_out_templates", ())) & set(record["templates"])):
            log.warning(
                "This run trains on %d templates that %s held out, such as %s. Its scores will count them as seen.",
                *(len(spent), self.name, spent[0]),
            )
        held_out = {*record["held_out_templates"], *before.get("held_out_templates", ())} - {*record["templates"]}
        if before:
            data = data | {
                "benchmarks": sorted({*data["benchmarks"], *before["data"]["benchmarks"]}),  # their licences carry over
                "resembles_raven": data["resembles_raven"] or before["data"].get("resembles_raven", False),
            }
        return record | {"parent": self.identity(), "held_out_templates": sorted(held_out), "data": data}

    def changes(self, earlier: dict[str, Any]) -> list[str]:
        """Why a run cannot be resumed from this parent."""
        then, now = ((parent or {}).get("adapter") for parent in (earlier.get("parent"), self.identity()))
        return [f"the adapter of model={self.name} is not the one that it started from"] * (then != now)


def inherit_data(recipe: Recipe) -> tuple[Recipe, Parent | None]:
    """The recipe with the data settings that it takes over from `model=`, and the parent if that was looked up."""
    is_grpo = recipe.train.method == "grpo"
    if not (is_grpo or Path(recipe.model).is_dir()):
        return recipe, None  # the Hub is not asked before the data is known to be good
    parent = Parent.find(recipe)
    return parent.with_data(recipe) if is_grpo else parent.with_split(recipe), parent


def _asked(recipe: Recipe) -> dict[str, Any]:
    return dict(flatten(recipe.model_dump(mode="json", exclude_unset=True)))
