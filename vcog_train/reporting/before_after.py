"""The demo's table: one model on the same generated puzzles, before and after training."""

from collections.abc import Sequence

from vcog_train.evaluation.metrics import grouped, headline, measure
from vcog_train.evaluation.predictions import Prediction
from vcog_train.runs.metrics import BenchmarkScore, Score
from vcog_train.suites import GENERATED_OOD

_ROWS = (
    "Accuracy (95% interval)",
    "Chance",
    "Options alone, no matrix",
    "Before",
    "Before, by letter likelihood",
    "After",
)


def before_and_after(before: Sequence[Prediction], after: Sequence[Prediction]) -> str:
    columns = [_column(name, before, headline(own)) for name, own in grouped(after, lambda p: p.benchmark).items()]
    width = 3 + max(len(text) for column in columns for text in column)
    lines = zip(_ROWS, *columns, strict=True)
    return "\n".join(f"{title:28}" + "".join(text.rjust(width) for text in cells) for title, *cells in lines)


def _column(benchmark: str, before: Sequence[Prediction], after: Sequence[Prediction]) -> list[str]:
    """Puzzles that training came to show are left out before it too, so that both rows are of the same ones."""
    contents = {p.content for p in after}
    old = measure([p for p in before if p.content in contents])[benchmark]
    new = measure(after)[benchmark]
    title = "Held-out layout" if benchmark == GENERATED_OOD.name else "Unseen puzzles"
    return [
        f"{'Seen in training' if all(p.seen for p in after) else title}, {new.puzzles}",
        f"{new.chance:.1%}",
        _accuracy(new.options_only),
        _with_format(old),
        _accuracy(old.letter_likelihood),
        _with_format(new),
    ]


def _accuracy(score: Score | None) -> str:
    if score is None:
        return "-"
    low, high = score.interval
    return f"{score.accuracy:.1%} ({100 * low:.0f}-{100 * high:.0f})"


def _with_format(score: BenchmarkScore) -> str:
    return _accuracy(score) if score.in_format is None else f"{_accuracy(score)}, {score.in_format:.0%} in format"
