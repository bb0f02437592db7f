"""Scoring a model on puzzles."""

import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vcog_train.chat import Message, Sample
from vcog_train.config import Data, Overrides, Recipe, flatten, validate
from vcog_train.data_prep.prepare import load_for_scoring
from vcog_train.data_prep.prepared import Prepared, write_manifest, write_split
from vcog_train.data_prep.scored import not_scored, to_score, wanted_splits
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import Selection, from_prepared, select
from vcog_train.errors import UserError
from vcog_train.evaluation import runner
from vcog_train.evaluation.predictions import read_predictions
from vcog_train.evaluation.protocols import PLAIN, as_shown, choose_examples, protocol_name, protocol_settings
from vcog_train.evaluation.responders.opening import ChatResponder, open_responder, public_name, resolve_responder
from vcog_train.evaluation.result import Evaluation
from vcog_train.evaluation.runner import PUZZLES, EvalSet, Identity, Shard, require_own
from vcog_train.files import StrPath, digest_of, exclusive, staged, write_json
from vcog_train.puzzles.names import RAVEN_NOTE
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import Metrics
from vcog_train.runs.resolving import SCORES, ResolvedModel, checkpoint_step, checkpoints, damage
from vcog_train.workflows.settings import recipe_for

log = logging.getLogger(__name__)

_INHERITED = ("data.split", "data.generator.", "eval.max_new_tokens")


def evaluate(
    model: StrPath | Callable[[list[Message]], str] | None = None,
    puzzles: StrPath | Sequence[Puzzle] | None = None,
    output: StrPath | None = None,
    settings: Overrides | None = None,
    *,
    recipe: Recipe | StrPath | None = None,
) -> Evaluation:
    """Score a model."""
    given = dict(settings or {})
    if isinstance(model, str | os.PathLike):
        given["model"] = os.fspath(model)
    if isinstance(puzzles, str | os.PathLike):
        given["data.source"] = os.fspath(puzzles)
    chosen = recipe_for("eval", recipe or "vcog", given)
    has_source = "data.source" in given or (recipe is not None and model is None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(output or scratch)
        score_model(chosen, given, has_source, folder)
        return Evaluation(Metrics.read(folder), read_predictions(folder), folder if output else None)


def score_model(recipe: Recipe, given: Mapping[str, Any], has_source: bool, output: Path) -> dict[str, Any]:
    """`given` is what the user set by hand. It wins over what a run's own recipe says."""
    require_own(output)
    resolved = resolve_responder(recipe)
    if recipe.eval.checkpoints == "all" and not (resolved and resolved.run):
        raise UserError(f"eval.checkpoints=all needs a run, and {recipe.model} is not one")
    recipe, selection = _select(recipe, given, has_source, resolved)
    seen = Seen.read(resolved.record, resolved.run) if resolved and resolved.record else None
    selection, splits = to_score(selection, recipe.eval, seen)
    responder = open_responder(recipe, resolved)
    # The scenes are for telling kinds of error apart, which needs reasoning in the form that the checker reads.
    with_scenes = bool(resolved and resolved.prompt and resolved.prompt.think)
    samples = {
        split: [Sample.shuffled(puzzle, recipe.seed) for puzzle in puzzles]
        for split, puzzles in load_for_scoring(selection, splits, with_scenes).items()
    }
    tested = [_apart(sample) if split == "ood" else sample for split in samples for sample in samples[split]]
    puzzles = [sample.puzzle for sample in tested]
    marks = seen.among(puzzles) if seen else [None] * len(puzzles)
    eval_set = EvalSet(
        [shown for sample in tested for shown in as_shown(sample, recipe.eval)],
        {puzzle.id: Identity(puzzle.content, mark) for puzzle, mark in zip(puzzles, marks, strict=True)},
        {"seed": recipe.seed, **protocol_settings(recipe.eval)},
        protocol_name(recipe.eval, resolved.prompt if resolved else None),
    )
    examples: tuple[Sample, ...] = ()
    if isinstance(responder, ChatResponder) and recipe.eval.examples:
        examples = _examples(selection, tested, recipe, responder.protocol.prompt.think)
        responder = responder.with_examples(examples)
    log.info("Scoring %s on %s puzzles.", recipe.model, " and ".join(f"{len(v)} {k}" for k, v in samples.items()))
    if others := not_scored(selection, splits):
        counts = " and ".join(f"{count} {name}" for name, count in others.items())
        log.info("The source's %s puzzles are not scored: eval.split=all scores them too.", counts)
    data: dict[str, Any] = {"source": selection.public_name, "split": selection.data.split, "scored": list(samples)}
    data |= {"limit": selection.limit, "not_scored": others, "examples": [example.puzzle.id for example in examples]}
    about = {"model": public_name(recipe.model), "data": data}
    if samples.get("raven") and resolved and resolved.record and resolved.record["data"].get("resembles_raven"):
        about["note"] = RAVEN_NOTE
    shard = _shard()
    with ExitStack() as stack:
        if shard.rank == 0:
            stack.enter_context(exclusive(output))
        metrics = runner.evaluate(responder, eval_set, about, output, shard)
        if shard.rank == 0:
            _keep_puzzles(samples, output / PUZZLES)
            _tell_run(resolved, metrics)
        if recipe.eval.checkpoints == "all":
            assert resolved and resolved.run and isinstance(responder, ChatResponder)
            _score_checkpoints(responder, eval_set, about, resolved.run, output, shard)
    return metrics


def _select(
    recipe: Recipe, given: Mapping[str, Any], has_source: bool, resolved: ResolvedModel | None
) -> tuple[Recipe, Selection]:
    if not (resolved and resolved.record):
        return recipe, select(recipe.data.model_copy(update={"think": False}), splits=_read_splits(recipe))
    # A tuned model is tested on the split that it was trained under, whatever the source.
    own = {key: value for key, value in flatten(resolved.record["recipe"]) if key.startswith(_INHERITED)}
    if resolved.record["recipe"]["data"]["source"] != "generated":  # then its counts were not those of any split
        own = {key: value for key, value in own.items() if not key.endswith("count")}
    asked = {key: value for key, value in recipe.given().items() if value is not None or key not in _INHERITED}
    inherited = validate(Recipe, own, asked | {"data.think": False})
    if resolved.run and not has_source:
        if key := next((key for key in given if key.startswith("data.generator.")), None):
            raise UserError(f"{key} needs data.source=generated; without a source, the run's own puzzles are scored")
        own_data = from_prepared(Prepared.open(resolved.run / "data"), inherited.data)
        return inherited, _with_raven(own_data, resolved.record, inherited)
    return inherited, select(inherited.data, recipe.data.model_fields_set, _read_splits(inherited))


def _read_splits(recipe: Recipe) -> tuple[str, ...]:
    wanted = wanted_splits(recipe.eval, recipe.data.split)
    return (*wanted, "train") if recipe.eval.examples else wanted


def _with_raven(selection: Selection, record: dict[str, Any], recipe: Recipe) -> Selection:
    """Training reads no RAVEN puzzle, so those of a source on the Hub are fetched when a run is first scored."""
    source = record["data"].get("raven_on_hub")
    if not source or "raven" not in _read_splits(recipe):
        return selection
    raven = select(Data(source=source, limit=selection.limit, think=False), splits=["raven"]).splits["raven"]
    return replace(selection, splits=selection.splits | {"raven": raven})


def _examples(selection: Selection, tested: list[Sample], recipe: Recipe, think: bool) -> tuple[Sample, ...]:
    data = selection.data.model_copy(update={"limit": None})  # the limit is on what is scored
    if selection.data.limit:
        selection = from_prepared(selection.origin, data, ()) if selection.origin else select(data, splits=["train"])

    def solved(puzzle: Puzzle) -> Puzzle:
        return load_for_scoring(Selection(data, {"train": [puzzle]}), ["train"], think)["train"][0]

    return choose_examples(selection.splits["train"], tested, solved, recipe.eval, think, recipe.seed)


def _apart(sample: Sample) -> Sample:
    """Held-out layouts and glyphs are a benchmark of their own."""
    return replace(sample, puzzle=replace(sample.puzzle, benchmark=f"{sample.puzzle.benchmark}_ood"))


def _shard() -> Shard:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Shard()
    from vcog_train.distributed import start_ranks

    ranks = start_ranks()
    return Shard(ranks.rank, ranks.size, ranks.gather)


def _score_checkpoints(
    responder: ChatResponder, eval_set: EvalSet, about: dict[str, Any], run: Path, output: Path, shard: Shard
) -> None:
    for checkpoint in checkpoints(run):
        if problem := damage(checkpoint, resuming=False):
            log.warning("Passing over %s: %s.", checkpoint.name, problem)
            continue
        responder.model.use(checkpoint)
        own = about | {"model": public_name(str(checkpoint)), "step": checkpoint_step(checkpoint)}
        results = runner.evaluate(responder, eval_set, own, output / checkpoint.name, shard)["benchmarks"]
        log.info("%s: %s", checkpoint.name, ", ".join(f"{name} {r['accuracy']:.1%}" for name, r in results.items()))


def _keep_puzzles(samples: Mapping[str, list[Sample]], folder: Path) -> None:
    if not folder.exists():
        with staged(folder) as stage:
            for split, shown in samples.items():
                write_split(stage, split, shown, think=False)
            write_manifest(stage, {"benchmarks": sorted({s.puzzle.benchmark for v in samples.values() for s in v})})


def _tell_run(resolved: ResolvedModel | None, metrics: dict[str, Any]) -> None:
    """So that `vcog export` can put measured scores on the model card. A control's would mislead there."""
    if resolved and resolved.run and metrics.get("protocol", PLAIN) == PLAIN:
        with suppress(OSError):  # someone else's run, or a read-only disk
            (resolved.run / SCORES).mkdir(exist_ok=True)
            write_json(resolved.run / SCORES / f"{digest_of(metrics['settings'])}.json", metrics)
