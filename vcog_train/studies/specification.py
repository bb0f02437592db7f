"""The study file, and the cells that it stands for: models x protocols x test sets x seeds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from vcog_train.config import Overrides, Recipe, Section, bundled, flatten, load_recipe, read_yaml
from vcog_train.config.data import SET_SETTINGS
from vcog_train.config.loading import with_rewards_listed
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.opening import public_name
from vcog_train.files import digest_of

RUNS, EVALS = "runs", "evals"

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,40}$")]  # these become folders' names

_OWN_KEYS = ("recipe", "seeds", "only", "also")
_LMMS_EVAL = "lmms_eval."
_SCORING_KEYS = ("eval.", "api.")


class Variant(Section):
    label: str | None = None
    settings: dict[str, object] = Field(default_factory=dict)


class Model(Variant):
    train: bool = False
    recipe: str | None = None  # in place of the study's
    responder: str | None = None  # scored as it is, whatever model= says
    against: Name | None = None  # the model that its paired difference is taken from; by default, the first


class Published(Section):
    label: str
    model: str = ""  # as model= would name it
    beside: str | None = None  # a row: MODEL or MODEL/PROTOCOL
    scores: dict[str, float]  # by benchmark or task, in the table's own unit


class Task(Section):
    label: str | None = None
    metrics: tuple[str, ...] = ()  # by default, all that the task reports
    scale: float = 1
    judged: bool = False  # lmms-eval sends the replies to an API model to be marked


class LmmsEval(Section):
    """How lmms-eval is run."""

    python: str | None = None  # of its own environment
    tasks: tuple[str, ...] = Field(min_length=1)
    shown: dict[str, Task] = Field(default_factory=dict)
    backend: str | None = None  # its --model; by default, from the model's type
    model_args: str = ""
    include_path: str | None = None
    limit: int | None = Field(default=None, ge=1)
    batch_size: int = Field(default=1, ge=1)
    judge: bool = False  # allows the judged tasks

    def task(self, name: str) -> Task:
        return self.shown.get(name, Task())


class Study(Section):
    format: Literal[1] = 1
    title: str
    description: str = ""
    recipe: str = "vcog"
    settings: dict[str, object] = Field(default_factory=dict)
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(default=(0, 1, 2), min_length=1)
    models: dict[Name, Model] = Field(min_length=1)
    protocols: dict[Name, Variant] = Field(default={"": Variant()}, min_length=1)
    tests: dict[Name, Variant] = Field(default={"": Variant()}, min_length=1)
    by_level: bool = False
    only: tuple[str, ...] = ()  # these models and not the others
    also: tuple[str, ...] = ()  # more responders
    paper: tuple[Published, ...] = ()
    lmms_eval: LmmsEval | None = None


@dataclass(frozen=True)
class Row:
    model: str
    protocol: str
    label: str
    against: str | None  # another row's name

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.model, self.protocol)))


@dataclass(frozen=True)
class Cell:
    row: Row
    test: str
    seed: int
    training: Recipe | None
    scoring: Recipe  # its model is the base, even where a run is to be scored
    has_source: bool  # false where a run is scored on its own test split
    scoring_keys: frozenset[str] = frozenset()  # the user's settings that reach its scoring

    @property
    def run(self) -> Path:
        return Path(RUNS, f"{self.row.model}-seed{self.seed}")

    @property
    def folder(self) -> Path:
        return Path(EVALS, "-".join(filter(None, (self.row.model, self.row.protocol, self.test, f"seed{self.seed}"))))


def _flat(settings: Overrides) -> dict[str, object]:
    return dict(flatten(with_rewards_listed(settings)))


def recipe_settings(overrides: Overrides) -> dict[str, object]:
    """Those that are for the cells' recipes."""
    return {
        key: value for key, value in _flat(overrides).items() if key not in _OWN_KEYS and not key.startswith(_LMMS_EVAL)
    }


def load_study(name: str, overrides: Overrides) -> tuple[Study, list[Cell]]:
    """`overrides` are the study's own keys, `lmms_eval.` keys, and recipe settings for every cell."""
    given, settings = _flat(overrides), recipe_settings(overrides)
    values = read_yaml(name, "study") | {key: given[key] for key in _OWN_KEYS if key in given}
    for key in [key for key in given if key.startswith(_LMMS_EVAL)]:
        if not isinstance(harness := values.get("lmms_eval"), dict):
            raise UserError(f"{key} has no effect, since the study {name} does not use lmms-eval")
        harness[key.removeprefix(_LMMS_EVAL)] = given[key]
    try:
        study = Study.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        reason = "there is no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise UserError(f"study {name}: {key} is not valid: {reason}") from None
    _check(study)
    added = {added_name(name): Model(label=public_name(name), responder=name) for name in study.also}
    chosen = {*(study.only or study.models), *added}
    study = study.model_copy(update={"models": study.models | added})
    beside = Path(name).expanduser().parent if name not in bundled("study") else Path()
    cells = [
        _cell(study, row, test, seed, settings, beside)
        for row, test, seed in product(rows_of(study, chosen), study.tests, study.seeds)
    ]
    # Of all the study's models, so that only= changes no cell.
    trained = rows_of(study, [name for name, model in study.models.items() if model.train])
    recipes = [_cell(study, row, next(iter(study.tests)), 0, settings, beside).training for row in trained]
    cells = [_held_out(cell, [recipe.data.source for recipe in recipes if recipe]) for cell in cells]
    return study, cells


def _check(study: Study) -> None:
    if len(set(study.seeds)) < len(study.seeds):
        raise UserError(f"seeds={','.join(map(str, study.seeds))} names a seed twice")
    named = [*study.only, *(model.against for model in study.models.values() if model.against)]
    if unknown := [name for name in named if name not in study.models]:
        raise UserError(f"the study has no model '{unknown[0]}'. It has: {', '.join(study.models)}")
    rows = {Row(model, protocol, "", None).name for model, protocol in product(study.models, study.protocols)}
    if unknown := [entry.beside for entry in study.paper if entry.beside and entry.beside not in rows]:
        raise UserError(f"paper: there is no row '{unknown[0]}' to stand beside. There are: {', '.join(sorted(rows))}")
    for name, model in study.models.items():
        if model.train and model.responder:
            raise UserError(f"models.{name}: a responder is scored as it is, and cannot have train: true")
    for kind, variants, allowed in (
        ("protocols", study.protocols, _SCORING_KEYS),
        ("tests", study.tests, ("data.", "eval.split")),
    ):
        for name, variant in variants.items():
            if keys := [key for key, _ in flatten(variant.settings) if not key.startswith(allowed)]:
                starts = " or ".join(allowed)
                raise UserError(f"{kind}.{name} cannot set {keys[0]}, only keys that start with {starts}")


def added_name(responder: str) -> str:
    """Of the model that also= adds."""
    return f"{name_from(public_name(responder))}_{digest_of(responder)[:6]}"


def name_from(label: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in label.lower())[-32:]


def rows_of(study: Study, chosen: Collection[str]) -> list[Row]:
    """Of the chosen models. A protocol is compared with the same model's first, and that with another model's."""
    models = {name: model for name, model in study.models.items() if name in chosen}
    rows = []
    for (name, model), (protocol, variant) in product(models.items(), study.protocols.items()):
        first_protocol = next(iter(study.protocols))
        rival = model.against if model.against in models else next(iter(models))
        against = Row(str(rival) if protocol == first_protocol else name, first_protocol, "", None).name
        label = ", ".join(filter(None, (model.label or name, variant.label or protocol)))
        rows.append(Row(name, protocol, label, None if (rival, protocol) == (name, first_protocol) else against))
    return rows


def _held_out(cell: Cell, trained_on: Collection[str]) -> Cell:
    """Where any row trains on a source, every row is scored on its test split, or they would not be comparable."""
    scoring = cell.scoring
    source, *others = (Path(source).expanduser().resolve() for source in (scoring.data.source, *trained_on))
    if scoring.eval.split != "auto" or source not in others:
        return cell
    return replace(cell, scoring=scoring.model_copy(update={"eval": scoring.eval.model_copy(update={"split": "test"})}))


def _cell(study: Study, row: Row, test: str, seed: int, overrides: Overrides, beside: Path) -> Cell:
    model = study.models[row.model]
    own = _flat(study.settings) | _flat(model.settings)
    if "seed" in own | dict(overrides):
        raise UserError("a study has several seeds: give them as seeds=0,1,2")
    name = model.recipe or study.recipe
    name = str(beside / name) if name not in bundled("recipe") and (beside / name).is_file() else name
    fixed = {"seed": seed} | ({"model": model.responder} if model.responder else {})
    protocol, puzzles = (dict(flatten(v.settings)) for v in (study.protocols[row.protocol], study.tests[test]))
    training = load_recipe(name, {**own, **overrides, **fixed}) if model.train else None
    # A test set keeps its own puzzles, or data.source= would turn every test set into the training data.
    shared = {**own, **protocol, **overrides}
    if puzzles.get("data.source", shared.get("data.source")) != shared.get("data.source"):
        of_source = tuple(f"data.{key}" for key in SET_SETTINGS)
        shared = {key: value for key, value in shared.items() if not key.startswith(of_source)}
    settings = {**shared, **puzzles, **fixed}
    # These two are given once for the whole study, and apply to the cells that can use them.
    if not model.train:
        settings.pop("eval.checkpoints", None)
    if "eval.inputs" in protocol and settings["eval.inputs"] != "matrix_only":
        settings.pop("eval.matcher", None)
    scoring = load_recipe(name, settings)
    has_source = not model.train or any(key.startswith("data.") for key in puzzles)
    reaching = (overrides.keys() & settings.keys()) - puzzles.keys() - fixed.keys()
    return Cell(row, test, seed, training, scoring, has_source, frozenset(reaching))


def require_distinct(cells: list[Cell]) -> None:
    first: dict[str, Row] = {}
    for cell in cells:
        what = digest_of([cell.test, bool(cell.training), cell.scoring.settings()])
        if first.setdefault(what, cell.row) != cell.row:
            raise UserError(
                f"the rows {first[what].name} and {cell.row.name} would be the same experiment: "
                "leave out the setting that the study varies"
            )
