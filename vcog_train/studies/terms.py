"""What a table's less obvious columns mean."""

from collections.abc import Iterable

_TERMS = {
    "In format": "the share of replies whose answer stands alone in one answer tag, as the prompt asks",
    "No answer": "the share of replies that name no option, ran out of tokens or failed",
    "Where options only fails": "accuracy on the puzzles that the options-only control gets wrong",
    "By letter likelihood": "accuracy if the choice is the letter that the model finds likeliest when it is asked for "
    "no reasoning. Nothing is generated, so this does not depend on keeping to a format",
    "Letter bias": "the share of choices that would have to move to be spread over the letters as the keys are. It is "
    "shown from 25%, and only where luck cannot explain the favoured letters (p below 0.001)",
    "Right in every rotation": "the share of puzzles that were answered rightly wherever the key stood",
}


def explained(columns: Iterable[str]) -> list[str]:
    return [f"{column}: {_TERMS[column]}." for column in dict.fromkeys(columns) if column in _TERMS]
