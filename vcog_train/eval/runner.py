"""Scores one responder on a set of samples, into an output folder."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vcog_train.chat import Sample, read_thought
from vcog_train.errors import UserError
from vcog_train.eval.controls import SOLVER_NOTE, options_only
from vcog_train.eval.journal import JOURNAL, Journal
from vcog_train.eval.metrics import FORMAT, METRICS, measure
from vcog_train.eval.predictions import PREDICTIONS, Prediction, write_predictions
from vcog_train.eval.responders import ChatResponder, Responder
from vcog_train.files import digest_of, read_versioned, write_json
from vcog_train.parallel import parallel_map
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
    samples: Sequence[Sample]
    trained_on: Collection[str] | None  # templates
    settings: dict[str, Any]  # whatever else decides the result

    @property
    def digest(self) -> str:
        return digest_of([(s.puzzle.id, s.answer, [picture.digest for picture in s.pictures]) for s in self.samples])


def require_own(output: Path) -> None:
    """The folder is new, or holds only an evaluation."""
    if output.exists():
        ours = (METRICS, PREDICTIONS, JOURNAL, PUZZLES, "checkpoint-", ".")
        if not output.is_dir() or not all(path.name.startswith(ours) for path in output.iterdir()):
            raise UserError(f"{output} already exists and is not an evaluation: choose another output=")


def evaluate(responder: Responder, exam: Exam, about: dict[str, Any], output: Path, shard: Shard) -> dict[str, Any]:
    """Returns the metrics. A finished evaluation is reused if nothing has changed, and is never overwritten."""
    scores_letters = isinstance(responder, ChatResponder) and responder.scores_letters
    settings = {**responder.identity, **exam.settings, "likelihood": scores_letters, "samples": exam.digest}
    earlier = shard.gather(read_versioned(output / METRICS, FORMAT) if (output / METRICS).exists() else None)[0]
    if earlier:
        if changed := [key for key in settings if earlier.get("settings", {}).get(key) != settings[key]]:
            raise UserError(f"{output} holds results with another {' and '.join(changed)}: choose another output=")
        if not any(result["statuses"]["error"] for result in earlier["benchmarks"].values()):
            log.info("%s already holds these results.", output)
            return earlier

    journal = Journal(output, shard.rank)
    shares = shard.gather(predict(responder, exam.samples[shard.rank :: shard.size], exam.trained_on, journal))
    predictions = [shares[index % shard.size][index // shard.size] for index in range(len(exam.samples))]
    failed = [prediction.error for prediction in predictions if prediction.error]
    if len(failed) == len(predictions):
        raise UserError(f"every request to {about['model']} failed, so there is no score. The last: {failed[-1]}")
    metrics = {"format": FORMAT, **about, "settings": settings, "benchmarks": measure(predictions)}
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


def predict(
    responder: Responder, samples: Sequence[Sample], trained_on: Collection[str] | None, journal: Journal
) -> list[Prediction]:
    replies = responder.answer(samples, journal)
    likeliest: Sequence[str | None] = [None] * len(samples)
    if isinstance(responder, ChatResponder) and responder.scores_letters:
        likeliest = responder.likeliest(samples, journal)
    controls = parallel_map(options_only, samples, len(samples) // 4)
    predictions = []
    for sample, reply, letter, control in zip(samples, replies, likeliest, controls, strict=True):
        seen = None if trained_on is None else sample.puzzle.template in trained_on
        prediction = Prediction.of(sample, reply, seen=seen, likeliest=letter, options_only=control)
        if sample.puzzle.scenes and not prediction.correct and (thought := read_thought(reply.text)):
            kind = error_kind(thought, Symbols.from_json(sample.puzzle.scenes), sample.order)
            prediction = prediction.model_copy(update={"error_kind": kind})
        predictions.append(prediction)
    return predictions
