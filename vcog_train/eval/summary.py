"""Metrics as text for a terminal."""

from typing import Any

from vcog_train.eval.people import describe_people

_LINES = {
    "options_only": "options-only control, which never sees the matrix",
    "where_options_only_fails": "on the puzzles that this control gets wrong",
    "letter_likelihood": "by option-letter likelihood, not by generation",
}
_BREAKDOWNS = {
    "by_training": "templates",
    "by_level": "level",
    "by_distractors": "distractors",
    "by_configuration": "configuration",
}


def percent(score: dict[str, Any]) -> str:
    low, high = score["interval"]
    return f"{score['accuracy']:.1%} ({score['correct']}/{score['total']}; 95% interval {100 * low:.1f} to {high:.1%})"


def summary(metrics: dict[str, Any]) -> str:
    lines = []
    for name, result in metrics["benchmarks"].items():
        chance = f", chance {result['chance']:.1%}" if result["chance"] else ""
        lines.append(f"{name}: {percent(result)}{chance}")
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
