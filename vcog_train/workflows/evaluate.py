"""Scoring a model, a control or a function on puzzles."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.config import Overrides, Recipe, flatten
from vcog_train.data_prep.manifest import Manifest
from vcog_train.data_prep.prepared import write_manifest, write_split
from vcog_train.data_prep.seen import Seen
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import PUZZLES, require_own
from vcog_train.evaluation.protocols import as_shown, choose_prompt, protocol_name
from vcog_train.evaluation.responders.chat_responder import ChatResponder
from vcog_train.evaluation.responders.function import ReplyFunction
from vcog_train.evaluation.responders.interface import Responder
from vcog_train.evaluation.responders.opening import (
    check_settings,
    model_name,
    open_responder,
    public_name,
    resolve_responder,
)
from vcog_train.evaluation.result import Evaluation
from vcog_train.evaluation.runner import EvalSet, Original, run_evaluation
from vcog_train.evaluation.shards import Shard
from vcog_train.files import StrPath, digest_of, exclusive, staged
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.layout import SCORES, checkpoint_step, checkpoints
from vcog_train.runs.metrics import PLAIN, Metrics
from vcog_train.runs.resolving import ResolvedModel
from vcog_train.runs.seal import damage
from vcog_train.suites import benchmark_named
from vcog_train.suites.exposure import exposure_notes
from vcog_train.workflows import eval_puzzles, eval_sources
from vcog_train.workflows.eval_puzzles import EvalPuzzles
from vcog_train.workflows.settings import recipe_for

log = logging.getLogger(__name__)


def evaluate(
    model: StrPath | ReplyFunction | None = None,
    puzzles: StrPath | Sequence[StrPath] | Sequence[Puzzle] | None = None,
    output: StrPath | None = None,
    settings: Overrides | None = None,
    *,
    recipe: Recipe | StrPath | None = None,
) -> Evaluation:
    """Score `model`: a name as in `model=`, a run, or a function from chat messages with PIL images to a reply.

    `puzzles` is a source, whose test splits are scored, a list of sources, each scored apart, or a list of puzzles, all
    of which is. Without it, a run is scored on its own test puzzles.
    A `recipe` gives the other settings, and without `model`, both the model and the source.
    Only with an `output` is anything stored, and can a stopped evaluation carry on.

    >>> import vcog_train as vcog
    >>> result = vcog.evaluate("solver", SOURCE)
    >>> result.metrics.benchmarks["generated"].total
    7
    >>> result = vcog.evaluate(lambda messages: "The answer is B.", vcog.generate(count=2))
    >>> [prediction.predicted for prediction in result.predictions]
    ['B', 'B']
    """
    typed = dict(flatten(settings or {}))
    for key, argument in {"model": model, "data.source": puzzles, "output": output}.items():
        if argument is not None and key in typed:
            raise UserError(f"{key} is given twice, as an argument and in the settings")
    if model is not None:
        typed["model"] = model_name(model)
    elif recipe is None and "model" not in typed:
        raise UserError("there is no model to score: give a name, a run, a function or a recipe")
    if source := as_source(puzzles):
        typed["data.source"], puzzles = source, None
    chosen = recipe_for("eval", recipe or "vcog", typed)
    place = chosen.output if "output" in typed else output  # a recipe's own output is its run's
    folder = Path(place).expanduser() if place else None
    check_settings(chosen, typed)
    listed = None if puzzles is None else eval_puzzles.checked_list(puzzles, chosen, typed)
    if folder:
        require_own(folder)
    resolved = resolve_responder(chosen)
    run = resolved.run if resolved else None
    if chosen.eval.checkpoints == "all" and not run:
        raise UserError(f"eval.checkpoints=all needs a run, and {chosen.model} is not one")
    if chosen.eval.checkpoints == "all" and not folder:
        raise UserError("eval.checkpoints=all stores each checkpoint's scores, so it needs an output")
    has_source = "data.source" in typed or (recipe is not None and model is None)
    eval_puzzles.require_generated(chosen, typed, is_runs_own=bool(run) and not has_source)

    explicit, record = chosen.data.model_fields_set, resolved.record if resolved else None
    if record:
        chosen = eval_puzzles.with_inherited(chosen, record)
    if listed:
        selections = []
    elif run and not has_source:
        selections = [eval_puzzles.select_for(chosen, explicit, resolved)]
    else:
        selections = eval_sources.select_each(chosen, explicit)
    responder = open_responder(chosen, resolved, model if callable(model) else None)
    seen = Seen.read(record, run) if record else None
    own_prompt = resolved.prompt if resolved else None
    # The scenes are for telling kinds of error apart, which needs reasoning in the form that the checker reads.
    with_scenes = bool(own_prompt and own_prompt.think)
    if listed:
        parts = [eval_puzzles.from_list(listed, with_scenes)]
    else:
        think = choose_prompt(chosen.eval, own_prompt).think
        parts = [eval_puzzles.from_selection(each, chosen, seen, with_scenes, think) for each in selections]
    asked, eval_set = eval_sources.joined([(part, _eval_set(part, chosen, resolved, seen)) for part in parts])
    if isinstance(responder, ChatResponder):
        responder = responder.with_examples(asked.examples)

    name, shard = public_name(chosen.model), Shard.join()
    _announce(name, asked)
    with exclusive(folder) if folder and shard.rank == 0 else nullcontext():
        result = run_evaluation(responder, name, eval_set, folder, shard)
        if folder and shard.rank == 0:
            keep_puzzles(asked, chosen.seed, folder / PUZZLES)
            if run and selections:  # a model card could not say where a list came from
                _tell_run(run, result.metrics)
        if folder and run and chosen.eval.checkpoints == "all":
            _score_checkpoints(responder, eval_set, run, folder, shard)
    return replace(result, puzzles=[puzzle for _, puzzle in asked.placed])


def as_source(puzzles: object) -> str | list[str] | None:
    """The value of `data.source`, if `puzzles` is one source or several."""

    def named(source: StrPath) -> str:
        return source if isinstance(source, str) else str(Path(source).expanduser().absolute())

    if isinstance(puzzles, str | os.PathLike):
        return named(puzzles)
    if isinstance(puzzles, list | tuple) and all(isinstance(each, str | os.PathLike) for each in puzzles):
        return [named(each) for each in puzzles]
    return None


def _eval_set(asked: EvalPuzzles, recipe: Recipe, resolved: ResolvedModel | None, seen: Seen | None) -> EvalSet:
    # Held-out layouts and glyphs are a benchmark of their own.
    puzzles = [replace(p, benchmark=f"{p.benchmark}_ood") if split == "ood" else p for split, p in asked.placed]
    marks = seen.among(puzzles) if seen else [None] * len(puzzles)
    record = resolved.record if resolved else None
    benchmarks = (benchmark_named(puzzle.benchmark, puzzle.layout) for puzzle in puzzles)
    return EvalSet(
        samples=[shown for puzzle in puzzles for shown in as_shown(Sample.shuffled(puzzle, recipe.seed), recipe.eval)],
        originals={(p.benchmark, p.id): Original(p.content, mark) for p, mark in zip(puzzles, marks, strict=True)},
        seed=recipe.seed,
        settings=recipe.eval,
        protocol=protocol_name(recipe.eval, resolved.prompt if resolved else None, recipe.prompt),
        data=asked.data,
        note="\n".join(exposure_notes(record.data.exposure if record else (), benchmarks)) or None,
    )


def _announce(name: str, asked: EvalPuzzles) -> None:
    sizes = Counter(split for split, _ in asked.placed)
    log.info("Scoring %s on %s puzzles.", name, " and ".join(f"{size} {split}" for split, size in sizes.items()))
    if others := " and ".join(f"{size} {split}" for split, size in asked.data.not_scored.items()):
        log.info("The source's %s puzzles are not scored: eval.split=all scores them too.", others)


def _score_checkpoints(responder: Responder, eval_set: EvalSet, run: Path, output: Path, shard: Shard) -> None:
    from vcog_train.evaluation.responders.local import LocalModel

    assert isinstance(responder, ChatResponder) and isinstance(responder.model, LocalModel)
    for checkpoint in checkpoints(run):
        if problem := damage(checkpoint, resuming=False):
            log.warning("Passing over %s: %s.", checkpoint.name, problem)
            continue
        responder.model.use(checkpoint)
        name, step = public_name(str(checkpoint)), checkpoint_step(checkpoint)
        scores = run_evaluation(responder, name, eval_set, output / checkpoint.name, shard, step).metrics.benchmarks
        log.info("%s: %s", checkpoint.name, ", ".join(f"{key} {score.accuracy:.1%}" for key, score in scores.items()))


def keep_puzzles(asked: EvalPuzzles, seed: int, folder: Path) -> None:
    if folder.exists():
        return
    with staged(folder) as stage:
        for name in asked.data.scored:
            write_split(
                stage, name, (Sample.shuffled(p, seed) for split, p in asked.placed if split == name), think=False
            )
        write_manifest(stage, Manifest(benchmarks=sorted({puzzle.benchmark for _, puzzle in asked.placed})))


def _tell_run(run: Path, metrics: Metrics) -> None:
    """So that `vcog export` can put measured scores on the model card. A control's would mislead there."""
    if metrics.protocol == PLAIN:
        with suppress(OSError):  # someone else's run, or a read-only disk
            (run / SCORES).mkdir(exist_ok=True)
            metrics.write(run / SCORES / f"{digest_of(metrics.settings)}.json")
