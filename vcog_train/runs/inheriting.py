"""What a recipe takes over from the run that it starts from. It is settled here, once, for every command."""

import logging
from dataclasses import dataclass
from pathlib import Path

from vcog_train.config import NANO, PARTS, REASONING_FORM, Recipe, validate
from vcog_train.errors import UserError
from vcog_train.runs.layout import ADAPTER, DATA, FULL_MODEL
from vcog_train.runs.model_files import NotOnHub, is_local
from vcog_train.runs.record import RunRecord
from vcog_train.runs.resolving import ResolvedModel, lost_record_message, refuse_base, resolve_model

log = logging.getLogger(__name__)

Settings = dict[str, object]  # under dotted keys

_NO_RUNS = (NANO, Recipe().model)  # known without asking the Hub
_ON_THE_PARENTS_PUZZLES = ("grpo",)  # methods that go on with all of the parent's data settings
_ADAPTER_SHAPE = ("lora.rank", "lora.alpha")
_NEED_THE_SOURCE = ("data.source", "data.split", "data.split_seed", "data.reasoning")


@dataclass(frozen=True)
class Parent:
    """What `model=` names. It has a record if it is one of our runs, checkpoints or exports."""

    name: str  # with no local path, since exports publish it
    resolved: ResolvedModel

    @property
    def generation(self) -> int:
        """How many of our runs the weights have been through."""
        record = self.resolved.record
        return 1 + len(record.ancestors) if record else 0


@dataclass(frozen=True)
class Settled:
    recipe: Recipe  # with nothing left open
    parent: Parent
    given_data: frozenset[str]  # the `data` settings that a prepared folder must agree with; it wins over the others


def inherit(recipe: Recipe, *, loads_model: bool = True, fetch_adapter: bool = True) -> Settled:
    """The parent's settings wherever `recipe` says nothing.

    Unless the job `loads_model`, no adapter is fetched, and a Hub that is out of reach is no reason to stop.
    """
    parent = _find_parent(recipe, loads_model, fetch_adapter and loads_model)
    given = recipe.given()
    if given.get("image_size") is None:  # a saved recipe has this line whether or not a size was asked for
        given.pop("image_size", None)
    settings = given
    if record := parent.resolved.record:
        if recipe.train.method in _ON_THE_PARENTS_PUZZLES:
            data = _all_data(record, parent.resolved.run, recipe)
        else:
            data = _split_and_form(record, recipe)
        settings = data | _model_defaults(record, parent) | given | _adapter_shape(record, parent, given)
    inherited = validate(Recipe, settings, {})
    settings = settings | _adapter_parts(inherited, parent)
    inherited = validate(Recipe, settings, {})
    if inherited.data.source == "generated":
        counts = held_out_counts(inherited.data.generator.count)
        inherited = validate(Recipe, {f"data.generator.{key}": count for key, count in counts.items()} | settings, {})
    given_data = frozenset(key.split(".")[1] for key in given if key.startswith("data."))
    return Settled(inherited.settled(), parent, given_data)


def held_out_counts(count: int) -> dict[str, int]:
    """Unlike `vcog generate`, a recipe is no use without puzzles to validate and test on."""
    return {"validation_count": min(64, count // 10), "test_count": min(500, max(1, count // 2))}


def _find_parent(recipe: Recipe, loads_model: bool, fetch_adapter: bool) -> Parent:
    name = recipe.model
    if name == NANO or (name in _NO_RUNS and not is_local(name)):
        refuse_base(name, recipe.base)
        return Parent(name, ResolvedModel(name))
    try:
        resolved = resolve_model(name, recipe.base, fetch_adapter=fetch_adapter)
    except NotOnHub as error:
        if loads_model or recipe.train.method in _ON_THE_PARENTS_PUZZLES:
            raise
        log.warning("No split is taken over from model=, since %s.", error)
        return Parent(name, ResolvedModel(name))
    if resolved.lost_record:
        raise UserError(lost_record_message(resolved.weights))
    if resolved.adapter and not resolved.record:
        raise UserError(
            f"{name} is an adapter with no record of its prompt or of the templates that it was trained "
            "on: give its run, or the folder that `vcog export` writes, as model="
        )
    if resolved.adapter and recipe.train.whole:
        raise UserError(f"train.whole=true needs a full model: `vcog export {name} merge=true` makes one")
    return Parent(_public_name(name, resolved.run), resolved)


def _public_name(name: str, run: Path | None) -> str:
    if not is_local(name):
        return name
    folder = Path(name).resolve()
    if run is None:
        return folder.name
    is_final = folder == run or folder.name in (ADAPTER, FULL_MODEL)
    return run.name if is_final else f"{run.name}/{folder.name}"


def _all_data(record: RunRecord, run: Path | None, recipe: Recipe) -> Settings:
    data, given = record.recipe.data, recipe.given()
    own = {key: value for key, value in record.recipe.settings().items() if key.startswith("data.")}
    if data.reasoning != "solver":  # GRPO reads no reasoning, and only the solver's brings scenes along
        own = {key: value for key, value in own.items() if not key.startswith("data.teacher.")}
        own |= {"data.reasoning": "none", "data.contrast": False, "data.annotations": None}
    if run and data.source != "generated" and given.keys().isdisjoint(_NEED_THE_SOURCE):
        # The run's own copy has exactly its split, wherever the source now is.
        own |= {"data.source": str(run / DATA), "data.limit": None}
    elif not (run or "data.source" in given or data.source == "generated" or data.source.startswith("hf:")):
        raise UserError(f"{recipe.model} was trained on a local folder, {data.source}: give it as data.source=")
    return own


def _split_and_form(record: RunRecord, recipe: Recipe) -> Settings:
    """So that what the parent held out stays held out, and its reasoning keeps one form."""
    data = record.recipe.data
    own: Settings = {"data.split_seed": data.split_seed}
    if recipe.data.source == data.source:  # another source may not have what such a split needs
        own["data.split"] = data.split
    if data.contrast and recipe.data.reasoning == "solver":
        own["data.contrast"] = True
    if recipe.data.reasoning == "solver":
        own |= {key: getattr(record.recipe.train, key.removeprefix("train.")) for key in REASONING_FORM}
    return own


def _model_defaults(record: RunRecord, parent: Parent) -> Settings:
    own: Settings = {"image_size": record.recipe.image_size}
    own |= {f"prompt.{name}": value for name, value in record.recipe.prompt}
    if parent.resolved.adapter:
        own["train.quantize"] = record.recipe.train.quantize
    return own


def _adapter_shape(record: RunRecord, parent: Parent, given: Settings) -> Settings:
    """An adapter that is trained further keeps its shape, whatever the recipe says."""
    if not parent.resolved.adapter:
        return {}
    kept = {key: value for key, value in record.recipe.settings().items() if key in _ADAPTER_SHAPE}
    lora = record.recipe.lora
    own = validate(Recipe, given, {}).lora
    # What was frozen stays so, unless it is named as a target. Only `lora.frozen` freezes more.
    frozen = own.frozen if "lora.frozen" in given else lora.frozen
    if "lora.frozen" not in given and "lora.targets" in given:
        frozen = tuple(part for part in frozen if part not in own.targets)
    kept["lora.targets"] = [part for part in lora.parts if part not in frozen]
    if not kept["lora.targets"]:
        raise UserError(f"lora.frozen leaves nothing to train of the adapter of {parent.name}: name fewer parts")
    if ignored := [f"{key}={value}" for key, value in kept.items() if given.get(key, value) != value]:
        log.warning("Training goes on with the adapter of %s, which has %s.", parent.name, " and ".join(ignored))
    return kept | {"lora.frozen": list(frozen)}


def _adapter_parts(recipe: Recipe, parent: Parent) -> Settings:
    """The adapter also holds what only the perception stage tunes."""
    if recipe.full_finetuning:
        return {}
    lora, record = recipe.lora, parent.resolved.record
    earlier = set(record.recipe.lora.parts if record and parent.resolved.adapter else ())
    earlier.update(recipe.perception.targets if recipe.perception.enabled else ())
    if untuned := [part for part in lora.frozen if part not in earlier]:
        raise UserError(
            f"lora.frozen has {untuned[0]}, which neither a perception stage nor the adapter of model= has tuned: "
            "leave it out"
        )
    if both := [part for part in lora.frozen if part in lora.targets]:
        raise UserError(f"{both[0]} is among both lora.targets and lora.frozen: leave it out of one")
    return {"lora.frozen": [part for part in PARTS if part in earlier and part not in lora.targets]}
