"""The kinds of responder, and opening one by the name in `model=`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from vcog_train.config import NANO, Eval, Recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.controls import CONTROLS, Control
from vcog_train.evaluation.responders.function import PREFIX, ReplyFunction, function_name, open_function
from vcog_train.evaluation.responders.interface import Responder
from vcog_train.evaluation.responders.served import open_served
from vcog_train.evaluation.trained import folder_name
from vcog_train.files import StrPath
from vcog_train.remote.providers import is_api_model
from vcog_train.remote.public import served_name
from vcog_train.runs.resolving import ResolvedModel, resolve_model


@dataclass(frozen=True)
class ResponderKind:
    title: str  # for messages
    matches: Callable[[str], bool]
    open: Callable[[Recipe, ResolvedModel | None], Responder]
    reads: tuple[str, ...] = ()  # the settings and sections that it reads and some other kind does not
    public_name: Callable[[str], str] = str  # results get published, so they hold no local path


def _open_local(recipe: Recipe, resolved: ResolvedModel | None) -> Responder:
    from vcog_train.evaluation.responders.local import open_local  # imports torch

    assert resolved
    return open_local(recipe, resolved)


def _local_name(model: str) -> str:
    path = Path(model).expanduser()
    return folder_name(path.resolve()) if path.is_dir() else model


_CHAT = (
    "eval.prompt",
    "eval.temperature",
    "eval.samples",
    "eval.examples",
    "eval.rounds",
    "eval.inputs",
    "eval.matcher",
)
_DECODING = ("eval.max_new_tokens", "eval.batch_size", "eval.precision", "eval.likelihood")
_LOCAL = ResponderKind(
    "a local model",
    lambda name: True,
    _open_local,
    (*_CHAT, *_DECODING, "base", "image_size", "eval.checkpoints"),
    _local_name,
)
# The first that matches a name opens it.
KINDS = (
    ResponderKind("a control", lambda name: name in CONTROLS, lambda recipe, _: Control(recipe.model, recipe.seed)),
    ResponderKind(
        "an API model",
        is_api_model,
        lambda recipe, _: open_served(recipe),
        (*_CHAT, "eval.max_new_tokens", "api"),
        served_name,
    ),
    ResponderKind("a function", lambda name: name.startswith(PREFIX), lambda recipe, _: open_function(recipe), _CHAT),
    _LOCAL,
)


def _kind(model: str) -> ResponderKind:
    return next(kind for kind in KINDS if kind.matches(model))


def model_name(model: StrPath | ReplyFunction) -> str:
    """As `model=` would give it. A path object is a folder, whatever it is called."""
    if isinstance(model, str):
        return model
    if isinstance(model, os.PathLike):
        return str(Path(model).expanduser().absolute())
    if not callable(model):
        raise UserError(f"model is of type {type(model).__name__}: give a name, a folder, a run or a function")
    if hasattr(model, "state_dict"):  # a torch module can be called, but not with chat messages
        raise UserError("model is a loaded network: give its folder, or a function that asks it and returns the reply")
    return function_name(model)


def public_name(model: str) -> str:
    return _kind(model).public_name(model)


def has_weights(model: str) -> bool:
    """Whether it is a model for this machine, which alone can be trained."""
    return _kind(model) is _LOCAL


def resolve_responder(recipe: Recipe) -> ResolvedModel | None:
    """None for a responder that has no files."""
    if recipe.model == NANO:
        raise UserError("nano has only random weights: train it with `vcog train recipe=nano`, and score that run")
    return resolve_model(recipe.model, recipe.base) if has_weights(recipe.model) else None


def open_responder(recipe: Recipe, resolved: ResolvedModel | None, function: ReplyFunction | None = None) -> Responder:
    """`function` is the object that `recipe.model` names, where the caller has it at hand."""
    check_settings(recipe)
    return _kind(recipe.model).open(recipe, resolved) if function is None else open_function(recipe, function)


def check_settings(recipe: Recipe, typed: Iterable[str] = ()) -> None:
    """Refuses a protocol that the responder cannot follow, and any `typed` key that only other kinds read."""
    settings, kind, name = recipe.eval, _kind(recipe.model), public_name(recipe.model)
    for key in _CHAT:
        field = key.removeprefix("eval.")
        if key not in kind.reads and getattr(settings, field) != getattr(Eval(), field):
            raise UserError(f"{key} is for language models, and {name} is not one")
    if settings.likelihood is True and "eval.likelihood" not in kind.reads and "eval.prompt" in kind.reads:
        raise UserError(f"eval.likelihood=true needs a local model's logits, which {name} does not give")
    if settings.samples > 1 and not settings.temperature and kind is _LOCAL:
        raise UserError(
            f"eval.samples={settings.samples} would give the same greedy reply each time: add eval.temperature=0.7, say"
        )
    if settings.checkpoints == "all" and "eval.checkpoints" not in kind.reads:
        raise UserError(f"eval.checkpoints=all needs a run, and {name} is not one")
    if settings.inputs == "matrix_only" and (settings.rounds > 1 or settings.likelihood is True):
        key = "eval.rounds" if settings.rounds > 1 else "eval.likelihood"
        raise UserError(f"{key} needs a model that sees the options, and eval.inputs=matrix_only shows none")
    if settings.inputs != "matrix_only" and settings.matcher != Eval().matcher:
        raise UserError("eval.matcher is used only with eval.inputs=matrix_only")
    for key in typed:
        if key.startswith("prompt.") and "eval.prompt" not in kind.reads:
            raise UserError(f"{key} is for language models, and {name} is not one")
        if key in ("prompt.system", "prompt.question") and settings.inputs == "matrix_only":
            raise UserError(f"{key} would have no effect: eval.inputs=matrix_only has words of its own")
        readers = [other for other in KINDS if key in other.reads or key.partition(".")[0] in other.reads]
        if readers and kind not in readers:
            needed = " or ".join(other.title for other in readers)
            raise UserError(f"{key} would have no effect: it is for {needed}, and {name} is {kind.title}")
