"""Scores one responder on a set of samples, into an output folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vcog_train.chat import Reply, Sample, read_thought
from vcog_train.errors import UserError
from vcog_train.evaluation.metrics import FORMAT, METRICS, measure
from vcog_train.evaluation.predictions import PREDICTIONS, Prediction, read_predictions, write_predictions
from vcog_train.evaluation.protocols import DESCRIBED, PLAIN, Protocol, descriptions_decide
from vcog_train.evaluation.reply_cache import REPLY_CACHE, ReplyCache
from vcog_train.evaluation.responders.controls import SOLVER_NOTE, first_shown, most_typical
from vcog_train.evaluation.responders.opening import ChatResponder, Responder
from vcog_train.files import contents, digest_of, read_versioned, write_json
from vcog_train.parallel import parallel_map
from vcog_train.remote.client import ApiModel
from vcog_train.symbolic.check import error_kind
from vcog_train.symbolic.scenes import Symbols
from vcog_train.version import code_digest, version

log = logging.getLogger(__name__)

PUZZLES = "puzzles"  # the puzzles that were scored, for `vcog report`


@dataclass(frozen=True)
class Shard:
    """This process's share of the samples."""

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]


@dataclass(frozen=True)
class Identity:
    """What a puzzle is before a protocol changes it."""

    content: str
    seen: bool | None  # in training


@dataclass(frozen=True)
class EvalSet:
    samples: Sequence[Sample]  # the rotations of a puzzle follow each other
    identities: Mapping[str, Identity]  # by puzzle id
    settings: dict[str, Any]  # whatever else decides the result
    protocol: str = PLAIN

    @property
    def digest(self) -> str:
        return digest_of([(s.puzzle.id, s.answer, [picture.digest for picture in s.pictures]) for s in self.samples])


def require_own(output: Path) -> None:
    """The folder is new, or holds an evaluation of ours, finished or not."""
    names = contents(output)
    is_unfinished = (
        REPLY_CACHE in names
        and names <= {REPLY_CACHE, PREDICTIONS}
        and (output / REPLY_CACHE).is_dir()
        and all(name.removesuffix(".jsonl").isdecimal() for name in contents(output / REPLY_CACHE))
    )
    is_finished = METRICS in names and "settings" in read_versioned(output / METRICS, FORMAT)
    if output.is_file() or (names and not is_unfinished and not is_finished):
        raise UserError(f"{output} already exists and is not an evaluation: choose another output=")


def evaluate(
    responder: Responder, eval_set: EvalSet, about: dict[str, Any], output: Path, shard: Shard
) -> dict[str, Any]:
    """Returns the metrics. A finished evaluation is reused only if neither its settings nor our code have changed."""
    settings = _settings(responder, eval_set)
    earlier = shard.gather(read_versioned(output / METRICS, FORMAT) if (output / METRICS).exists() else None)[0]
    is_stale = bool(earlier) and (earlier.get("version"), earlier.get("code")) != (version(), code_digest())
    paid_for = None
    if earlier:
        before = earlier.get("settings", {})
        if changed := [key for key in settings if before.get(key) != settings[key]]:
            raise UserError(f"{output} holds results with another {' and '.join(changed)}: choose another output=")
        if is_stale:
            log.info("%s was scored by other code of vcog-train, so it is being scored again.", output)
            paid_for = _paid_replies(responder, output)
        elif not earlier["failed_requests"]:
            log.info("%s already holds these results.", output)
            return earlier

    reply_cache, own = ReplyCache(output, shard.rank), slice(shard.rank, None, shard.size)
    replies = paid_for[own] if paid_for else responder.answer(eval_set.samples[own], reply_cache)
    shares = shard.gather(predict(responder, eval_set.samples[own], replies, reply_cache))
    predictions, asked = [], Counter[str]()
    for index, sample in enumerate(eval_set.samples):
        labels = {
            **asdict(eval_set.identities[sample.puzzle.id]),
            "protocol": eval_set.protocol,
            "rotation": asked[sample.puzzle.id] if settings.get("rotations") else None,
            "descriptions_decide": descriptions_decide(sample.puzzle) if settings.get("inputs") in DESCRIBED else None,
        }
        asked[sample.puzzle.id] += 1
        predictions.append(shares[index % shard.size][index // shard.size].model_copy(update=labels))
    failed = [prediction.error for prediction in predictions if prediction.error]
    if len(failed) == len(predictions):
        raise UserError(f"every request to {about['model']} failed, so there is no score. The last: {failed[-1]}")
    metrics = {
        "format": FORMAT,
        "version": version(),
        "code": code_digest(),
        **about,
        "protocol": eval_set.protocol,
        "settings": settings,
    }
    metrics["failed_requests"] = len(failed)
    metrics["benchmarks"] = measure(predictions)
    if isinstance(responder, ChatResponder) and hasattr(responder.model, "parameters"):
        metrics |= {"parameters": responder.model.parameters, "batch_size": responder.model.largest_batch}
    if isinstance(responder, ChatResponder) and responder.lowered_budget:
        metrics["lowered_max_new_tokens"] = responder.lowered_budget
    if about["model"] == "solver":
        metrics["note"] = SOLVER_NOTE
    if failed:
        log.warning("%d requests failed and count as wrong. The same command retries just those.", len(failed))
    if shard.rank == 0:
        (output / REPLY_CACHE).mkdir(parents=True, exist_ok=True)  # marks the predictions as ours until the metrics do
        if is_stale:
            _keep_superseded(output, earlier)
        write_predictions(output / PREDICTIONS, predictions)
        write_json(output / METRICS, metrics)  # last, since it marks the evaluation as finished
    shard.gather(None)
    if not failed:
        reply_cache.discard()
    return metrics


def _paid_replies(responder: Responder, output: Path) -> list[Reply] | None:
    """A server's replies are marked again and not bought again. Our code has a hand in all others."""
    if not (isinstance(responder, ChatResponder) and isinstance(responder.model, ApiModel)):
        return None
    predictions = read_predictions(output)
    if any(prediction.error for prediction in predictions):
        return None
    return [prediction.as_reply(matched=bool(responder.matcher)) for prediction in predictions]


def _keep_superseded(output: Path, earlier: dict[str, Any]) -> None:
    folder = output / "superseded" / f"{earlier.get('version', '0.1.0')}-{digest_of(earlier)[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in contents(output) & {PREDICTIONS, METRICS}:
        shutil.copyfile(output / name, folder / name)


def _settings(responder: Responder, eval_set: EvalSet) -> dict[str, Any]:
    settings = {**responder.identity, **eval_set.settings, "likelihood": False, "samples": eval_set.digest}
    if isinstance(responder, ChatResponder):
        protocol = responder.protocol
        # `prompt` and `samples` name a plain chat. Examples, descriptions and later rounds add words of their own.
        wording = None if protocol == Protocol(protocol.prompt) else protocol.digest(eval_set.samples)
        settings |= {"likelihood": responder.scores_letters, "wording": wording}
    return settings


def predict(
    responder: Responder, samples: Sequence[Sample], replies: Sequence[Reply], reply_cache: ReplyCache
) -> list[Prediction]:
    likeliest: Sequence[str | None] = [None] * len(samples)
    if isinstance(responder, ChatResponder) and responder.scores_letters:
        likeliest = responder.likeliest(samples, reply_cache)
    puzzles = {sample.puzzle.id: sample.puzzle for sample in samples}
    typical = dict(zip(puzzles, parallel_map(most_typical, puzzles.values(), len(puzzles) // 16), strict=True))
    # The checker reads reasoning that goes through the options, and knows nothing of a matcher's mistakes.
    has_kinds = not (isinstance(responder, ChatResponder) and responder.matcher)
    predictions = []
    for sample, reply, letter in zip(samples, replies, likeliest, strict=True):
        control = first_shown(sample, typical[sample.puzzle.id])
        prediction = Prediction.of(sample, reply, likeliest=letter, options_only=control)
        if has_kinds and sample.puzzle.scenes and not prediction.correct and (thought := read_thought(reply.text)):
            kind = error_kind(thought, Symbols.from_json(sample.puzzle.scenes), sample.order)
            prediction = prediction.model_copy(update={"error_kind": kind})
        predictions.append(prediction)
    return predictions
