"""Scores one responder on a set of samples."""

import logging
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from vcog_train.chat import Reply, Sample, read_thought
from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import store
from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.predictions import FinalReply, Prediction, facts_of, read_own_predictions
from vcog_train.evaluation.protocols import DESCRIBED, descriptions_decide, protocol_settings
from vcog_train.evaluation.reply_cache import REPLY_CACHE, ReplyCache
from vcog_train.evaluation.responders.controls import first_shown, most_typical
from vcog_train.evaluation.responders.interface import Responder, Reuse
from vcog_train.evaluation.result import Evaluation
from vcog_train.evaluation.shards import Shard
from vcog_train.evaluation.trained import Training
from vcog_train.files import digest_of
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import METRICS, Metrics, ScoredData
from vcog_train.symbolic.check import error_kind
from vcog_train.symbolic.scenes import Symbols
from vcog_train.version import code_digest, version

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Original:
    """What a puzzle is before a protocol changes it."""

    content: str
    seen: bool | None  # in training


@dataclass(frozen=True)
class EvalSet:
    samples: Sequence[Sample]  # the rotations of a puzzle follow each other
    originals: Mapping[tuple[str, str], Original]  # by benchmark and puzzle id
    seed: int
    settings: Eval
    protocol: str  # its name
    data: ScoredData
    note: str | None = None

    @property
    def identity(self) -> dict[str, object]:
        shown = [(s.puzzle.id, s.answer, [part.digest for part in (s.puzzle.matrix, *s.options)]) for s in self.samples]
        return {"seed": self.seed, **protocol_settings(self.settings), "samples": digest_of(shown)}


def run_evaluation(
    responder: Responder, name: str, eval_set: EvalSet, output: Path | None, shard: Shard, step: int | None = None
) -> Evaluation:
    """What `output` holds already is reused as far as `responder.reuse` allows. `step` is a checkpoint's."""
    settings = {"likelihood": False, **responder.identity(eval_set.samples), **eval_set.identity}
    earlier = shard.first(lambda: Metrics.read(output) if output and (output / METRICS).exists() else None)
    before = (earlier.settings or {}) if earlier else settings
    if changed := [key for key in settings if before.get(key) != settings[key]]:
        names = " and ".join("set or order of puzzles" if key == "samples" else key for key in changed)
        raise UserError(f"{output} holds results with another {names}: choose another output=")
    is_stale = earlier is not None and _is_stale(earlier, responder.reuse, output)
    local = responder.details().resolved
    training = Training.of(local.record, step or local.step) if local and local.record else None
    run = local.run if local else None
    stored: list[Prediction] = []
    if output and earlier and not earlier.failed_requests:  # after failures, the reply cache has the other replies
        if not is_stale or responder.reuse is Reuse.REPLIES:
            stored = shard.first(lambda: read_own_predictions(output))
        if not is_stale:
            if _describes(stored, eval_set):
                log.info("%s already holds these results.", output)
                return Evaluation(earlier, stored, output, training=training, run=run)
            log.info("The source says other things of the puzzles in %s, so it is being scored again.", output)
            is_stale = True
            if responder.reuse is not Reuse.REPLIES:
                stored = []

    reply_cache = ReplyCache(None if responder.reuse is Reuse.NOTHING else output, shard.rank)
    samples = shard.share(eval_set.samples)
    replies = [p.as_reply() for p in shard.share(stored)] if stored else responder.answer(samples, reply_cache)
    predictions = _labelled(
        shard.merge(_predict(samples, replies, responder.likeliest(samples, reply_cache))), eval_set
    )
    failed = [error for prediction in predictions for error in prediction.failures]
    if all(prediction.error for prediction in predictions):
        raise UserError(f"every request to {name} failed, so there is no score. The last: {failed[-1]}")
    if failed:
        effect = "have no vote" if eval_set.settings.samples > 1 else "count as wrong"
        log.warning("%d requests failed and %s. With an output=, the same command retries them.", len(failed), effect)
    details = responder.details()
    metrics = Metrics(
        version=version(),
        code=code_digest(),
        model=name,
        data=eval_set.data,
        step=step,
        protocol=eval_set.protocol,
        settings=settings,
        failed_requests=len(failed),
        benchmarks=measure(predictions),
        parameters=details.parameters,
        batch_size=details.batch_size,
        lowered_max_new_tokens=details.lowered_max_new_tokens,
        note=details.note or eval_set.note,
    )
    result = Evaluation(metrics, predictions, output, training=training, run=run)
    if output and shard.rank == 0:
        store(result, output, superseded=earlier if is_stale else None)
    shard.gather(None)
    if output and not failed:
        shutil.rmtree(output / REPLY_CACHE, ignore_errors=True)
    return result


def _is_stale(earlier: Metrics, reuse: Reuse, output: Path | None) -> bool:
    if reuse is Reuse.NOTHING:
        log.info("%s may have changed since %s was scored, so it is being scored again.", earlier.model, output)
        return True
    if (earlier.version, earlier.code) != (version(), code_digest()):
        log.info("%s was scored by other code of vcog-train, so it is being scored again.", output)
        return True
    return False


def _describes(predictions: Sequence[Prediction], eval_set: EvalSet) -> bool:
    """Whether the puzzles still have the names, templates, levels and so on by which the scores were worked out."""
    if len(predictions) != len(eval_set.samples):
        return False
    for sample, prediction in zip(eval_set.samples, predictions, strict=True):
        facts = {**facts_of(sample.puzzle), **asdict(eval_set.originals[_name(sample.puzzle)])}
        if any(str(getattr(prediction, name)) != str(value) for name, value in facts.items()):  # a level "2" is 2
            return False
    return True


def _name(puzzle: Puzzle) -> tuple[str, str]:
    """Two sets may use the same id."""
    return puzzle.benchmark, puzzle.id


def _predict(samples: Sequence[Sample], replies: Sequence[Reply], likeliest: Sequence[str | None]) -> list[Prediction]:
    puzzles = {_name(sample.puzzle): sample.puzzle for sample in samples if sample.puzzle.has_option_images}
    typical = dict(zip(puzzles, parallel_map(most_typical, puzzles.values(), len(puzzles) // 16), strict=True))
    predictions = []
    for sample, reply, letter in zip(samples, replies, likeliest, strict=True):
        prediction = Prediction.of(sample, reply)
        options = typical.get(_name(sample.puzzle))
        marks = {
            "likeliest": letter,
            "options_only": first_shown(sample, options) if options else None,
            "error_kind": None if prediction.correct else _error_kind(sample, reply),
        }
        predictions.append(prediction.model_copy(update=marks))
    return predictions


def _error_kind(sample: Sample, reply: Reply) -> str | None:
    # The checker reads reasoning that goes through the options, and knows nothing of a matcher's mistakes.
    is_matched = isinstance(reply, FinalReply) and reply.matched is not None
    thought = read_thought(reply.text)
    if is_matched or not thought or not sample.puzzle.scenes:
        return None
    return error_kind(thought, Symbols.from_json(sample.puzzle.scenes), sample.order)


def _labelled(predictions: Sequence[Prediction], eval_set: EvalSet) -> list[Prediction]:
    """With what the set knows of each sample, and the sample itself does not."""
    labelled, asked = [], Counter[tuple[str, str]]()
    is_described = eval_set.settings.inputs in DESCRIBED
    for sample, prediction in zip(eval_set.samples, predictions, strict=True):
        puzzle = sample.puzzle
        labels = {
            **asdict(eval_set.originals[puzzle.benchmark, puzzle.id]),
            "protocol": eval_set.protocol,
            "rotation": asked[_name(puzzle)] if eval_set.settings.rotations else None,
            "descriptions_decide": descriptions_decide(puzzle) if is_described else None,
        }
        asked[_name(puzzle)] += 1
        labelled.append(prediction.model_copy(update=labels))
    return labelled
