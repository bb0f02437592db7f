"""Scores one responder on a set of samples, into an output folder."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcog_train.chat import Sample, read_thought
from vcog_train.errors import UserError
from vcog_train.eval.controls import SOLVER_NOTE, first_shown, most_typical
from vcog_train.eval.journal import JOURNAL, Journal
from vcog_train.eval.metrics import FORMAT, METRICS, measure
from vcog_train.eval.predictions import PREDICTIONS, Prediction, write_predictions
from vcog_train.eval.protocols import DESCRIBED, PLAIN, Protocol, descriptions_decide
from vcog_train.eval.responders import ChatResponder, Responder
from vcog_train.files import digest_of, read_versioned, write_json
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.check import error_kind
from vcog_train.symbolic.scenes import Symbols

log = logging.getLogger(__name__)

PUZZLES = "puzzles"  # the puzzles that were scored, for `vcog report`


@dataclass(frozen=True)
class Shard:
    """This process's share of the samples."""

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]


@dataclass(frozen=True)
class Exam:
    samples: Sequence[Sample]  # the rotations of a puzzle follow each other
    has_seen: Callable[[Puzzle], bool | None]  # its template, in training
    settings: dict[str, Any]  # whatever else decides the result
    protocol: str = PLAIN

    @property
    def digest(self) -> str:
        return digest_of([(s.puzzle.id, s.answer, [picture.digest for picture in s.pictures]) for s in self.samples])


def require_own(output: Path) -> None:
    """The folder is new, or holds only an evaluation."""
    if output.exists():
        names = {path.name for path in output.iterdir() if not path.name.startswith(".")} if output.is_dir() else None
        # The puzzles and the checkpoints' folders come after the metrics. Without those, they are someone else's.
        if names is None or not (METRICS in names or names <= {PREDICTIONS, JOURNAL}):
            raise UserError(f"{output} already exists and is not an evaluation: choose another output=")


def evaluate(responder: Responder, exam: Exam, about: dict[str, Any], output: Path, shard: Shard) -> dict[str, Any]:
    """Returns the metrics. A finished evaluation is reused if nothing has changed, and is never overwritten."""
    settings = _settings(responder, exam)
    earlier = shard.gather(read_versioned(output / METRICS, FORMAT) if (output / METRICS).exists() else None)[0]
    if earlier:
        before = earlier.get("settings", {})
        if changed := [key for key in settings if before.get(key) != settings[key]]:
            raise UserError(f"{output} holds results with another {' and '.join(changed)}: choose another output=")
        if not any(result["statuses"]["error"] for result in earlier["benchmarks"].values()):
            log.info("%s already holds these results.", output)
            return earlier

    journal = Journal(output, shard.rank)
    shares = shard.gather(predict(responder, exam.samples[shard.rank :: shard.size], exam.has_seen, journal))
    predictions, asked = [], Counter[str]()
    for index, sample in enumerate(exam.samples):
        labels = {
            "protocol": exam.protocol,
            "rotation": asked[sample.puzzle.id] if settings.get("rotations") else None,
            "descriptions_decide": descriptions_decide(sample.puzzle) if settings.get("inputs") in DESCRIBED else None,
        }
        asked[sample.puzzle.id] += 1
        predictions.append(shares[index % shard.size][index // shard.size].model_copy(update=labels))
    failed = [prediction.error for prediction in predictions if prediction.error]
    if len(failed) == len(predictions):
        raise UserError(f"every request to {about['model']} failed, so there is no score. The last: {failed[-1]}")
    metrics = {"format": FORMAT, **about, "protocol": exam.protocol, "settings": settings}
    metrics["benchmarks"] = measure(predictions)
    if isinstance(responder, ChatResponder) and hasattr(responder.model, "parameters"):
        metrics |= {"parameters": responder.model.parameters, "batch_size": responder.model.largest_batch}
    if about["model"] == "solver":
        metrics["note"] = SOLVER_NOTE
    if failed:
        log.warning("%d requests failed and count as wrong. The same command retries just those.", len(failed))
    if shard.rank == 0:
        output.mkdir(parents=True, exist_ok=True)
        write_predictions(output / PREDICTIONS, predictions)
        write_json(output / METRICS, metrics)  # last, since it marks the evaluation as finished
    shard.gather(None)
    if not failed:
        journal.discard()
    return metrics


def _settings(responder: Responder, exam: Exam) -> dict[str, Any]:
    settings = {**responder.identity, **exam.settings, "likelihood": False, "samples": exam.digest}
    if isinstance(responder, ChatResponder):
        protocol = responder.protocol
        # `prompt` and `samples` name a plain chat. Examples, descriptions and later rounds add words of their own.
        wording = None if protocol == Protocol(protocol.prompt) else protocol.digest(exam.samples)
        settings |= {"likelihood": responder.scores_letters, "wording": wording}
    return settings


def predict(
    responder: Responder, samples: Sequence[Sample], has_seen: Callable[[Puzzle], bool | None], journal: Journal
) -> list[Prediction]:
    replies = responder.answer(samples, journal)
    likeliest: Sequence[str | None] = [None] * len(samples)
    if isinstance(responder, ChatResponder) and responder.scores_letters:
        likeliest = responder.likeliest(samples, journal)
    puzzles = {sample.puzzle.id: sample.puzzle for sample in samples}
    typical = dict(zip(puzzles, parallel_map(most_typical, puzzles.values(), len(puzzles) // 16), strict=True))
    # The checker reads reasoning that goes through the options, and knows nothing of a matcher's mistakes.
    has_kinds = not (isinstance(responder, ChatResponder) and responder.matcher)
    predictions = []
    for sample, reply, letter in zip(samples, replies, likeliest, strict=True):
        control = first_shown(sample, typical[sample.puzzle.id])
        prediction = Prediction.of(sample, reply, seen=has_seen(sample.puzzle), likeliest=letter, options_only=control)
        if has_kinds and sample.puzzle.scenes and not prediction.correct and (thought := read_thought(reply.text)):
            kind = error_kind(thought, Symbols.from_json(sample.puzzle.scenes), sample.order)
            prediction = prediction.model_copy(update={"error_kind": kind})
        predictions.append(prediction)
    return predictions
