"""Metrics as text for a terminal."""

from typing import Any

from vcog_train.evaluation.people import describe_people
from vcog_train.evaluation.protocols import PLAIN

_LINES = {
    "all_rotations_right": "right in every rotation",
    "where_descriptions_decide": "on the puzzles that the descriptions can decide",
    "options_only": "options-only control, which never sees the matrix",
    "where_options_only_fails": "on the puzzles that this control gets wrong",
    "letter_likelihood": "by option-letter likelihood, not by generation",
}
_BREAKDOWNS = {
    "by_round": "round",
    "by_level": "level",
    "by_distractors": "distractors",
    "by_configuration": "configuration",
}


def percent(score: dict[str, Any]) -> str:
    low, high = score["interval"]
    return f"{score['accuracy']:.1%} ({score['correct']}/{score['total']}; 95% interval {100 * low:.1f} to {high:.1%})"


def summary(metrics: dict[str, Any]) -> str:
    protocol = metrics.get("protocol")
    lines = [f"Protocol: {protocol}"] if protocol not in (None, PLAIN) else []
    for name, result in metrics["benchmarks"].items():
        chance = f", chance {result['chance']:.1%}" if result["chance"] else ""
        lines.append(f"{name}: {percent(result)}{chance}")
        if seen := result.get("by_training", {}).get("seen"):
            lines.append(
                f"  this is on unseen puzzles; on those whose matrix or rules were trained on: {percent(seen)}"
                if "including_seen" in result
                else "  not a test of anything new: every puzzle's matrix or rules were trained on"
            )
        if "in_format" in result:
            lines.append(f"  replies that keep to the format: {result['in_format']:.1%}")
        if usage := result.get("usage"):
            lines.append(f"  {', '.join(f'{count:,} ' + kind.replace('_', ' ') for kind, count in usage.items())}")
        if "all_rotations_right" in result:
            lines.append(f"  the mean of {result['total']} replies to {result['puzzles']} puzzles")
            if (letters := result["letters"])["bias"] is not None:
                chosen = "   ".join(f"{letter}: {count}" for letter, count in letters["chosen"].items())
                lines.append(f"  letters chosen  {chosen}   (bias {letters['bias']:.1%})")
        if (tied := result.get("undecidable_by_descriptions")) is not None:
            lines.append(f"  the descriptions cannot decide {tied} of {result['puzzles']} puzzles")
        if failed := ", ".join(f"{n} {status}" for status, n in result["statuses"].items() if n and status != "ok"):
            lines.append(f"  counted as wrong: {failed}")
        lines += [f"  {title}: {percent(result[key])}" for key, title in _LINES.items() if key in result]
        if "people" in result:
            lines.append(f"  {describe_people(result['people'])}")
        for key, title in _BREAKDOWNS.items():
            if groups := result.get(key):
                counts = (f"{group}: {score['correct']}/{score['total']}" for group, score in groups.items())
                lines.append(f"  {title}  {'   '.join(counts)}")
        if kinds := result.get("error_kinds"):
            lines.append(f"  errors  {'   '.join(f'{kind}: {count}' for kind, count in kinds.items())}")
    return "\n".join([*lines, *filter(None, [metrics.get("note")])])
