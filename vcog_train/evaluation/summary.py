"""Metrics as text for a terminal."""

from collections.abc import Iterator, Mapping

from vcog_train.evaluation.people import describe_people
from vcog_train.runs.metrics import PLAIN, BenchmarkScore, Metrics

_MOST_GROUPS = 30  # on one line


def summary(metrics: Metrics) -> str:
    lines = [] if metrics.protocol == PLAIN else [f"Protocol: {metrics.protocol}"]
    for name, score in metrics.benchmarks.items():
        chance = f", chance {score.chance:.1%}" if score.chance else ""
        lines.append(f"{name}: {score}{chance}")
        lines += [f"  {line}" for line in (*_caveats(score), *_comparisons(score), *_breakdowns(score))]
    if metrics.note:
        lines.append(metrics.note)
    return "\n".join(lines)


def _caveats(score: BenchmarkScore) -> Iterator[str]:
    if score.including_seen:
        yield f"this is on unseen puzzles; on those whose matrix or rules were trained on: {score.by_training['seen']}"
    elif "seen" in score.by_training:
        yield "not a test of anything new: every puzzle's matrix or rules were trained on"
    if votes := score.votes:
        yield f"this is the majority vote of {votes.samples} samples; ties, drawn by lot: {votes.ties}"
        yield f"a single sample, on average: {votes.single_sample}"
        if silent := _failed(votes.statuses):
            yield f"samples with no vote: {silent}"
    if score.in_format is not None:
        yield f"replies that keep to the format: {score.in_format:.1%}"
    if score.usage:
        yield ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in score.usage.items())
    if score.all_rotations_right:
        yield f"the mean of {score.total} replies to {score.puzzles} puzzles"
        if score.letters and score.letters.bias is not None:
            yield f"letters chosen  {_row(score.letters.chosen)}   (bias {score.letters.bias:.1%})"
    if score.undecidable_by_descriptions is not None:
        yield f"the descriptions cannot decide {score.undecidable_by_descriptions} of {score.puzzles} puzzles"
    if failed := _failed(score.statuses):
        yield f"counted as wrong: {failed}"


def _failed(statuses: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in statuses.items() if count and status != "ok")


def _comparisons(score: BenchmarkScore) -> Iterator[str]:
    others = {
        "right in every rotation": score.all_rotations_right,
        "on the puzzles that the descriptions can decide": score.where_descriptions_decide,
        "options-only control, which never sees the matrix": score.options_only,
        "on the puzzles that this control gets wrong": score.where_options_only_fails,
        "by option-letter likelihood, not by generation": score.letter_likelihood,
    }
    yield from (f"{title}: {other}" for title, other in others.items() if other)
    if score.without_option_images:
        count = f"{score.without_option_images} of {score.puzzles}"
        yield f"the options-only control does not apply: {count} puzzles have no separate images of their options"
    if score.people:
        yield describe_people(score.people)


def _breakdowns(score: BenchmarkScore) -> Iterator[str]:
    breakdowns = {
        "round, of single samples" if score.votes else "round": score.by_round,
        "level": score.by_level,
        "category": score.by_category,
        "split": score.by_split,
        "template": score.by_template,
        "distractors": score.by_distractors,
        "configuration": score.by_configuration,
    }
    for title, groups in breakdowns.items():
        if groups and len(groups) > _MOST_GROUPS:
            yield f"{title}  {len(groups)} groups, which the metrics have"
        elif groups:
            counts = {name: f"{group.correct}/{group.total}" for name, group in groups.items()}
            yield f"{title}  {_row(counts)}"
    if score.error_kinds:
        yield f"errors  {_row(score.error_kinds)}"


def _row(values: Mapping[str, object]) -> str:
    return "   ".join(f"{name}: {value}" for name, value in values.items())
