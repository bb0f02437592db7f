"""Where in a reply the checker found a false claim, and what is true instead."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vcog_train.chat import Sample, read_thought, write_thought
from vcog_train.evaluation.predictions import MATRIX_ONLY, Prediction
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.check import Claim, check
from vcog_train.symbolic.explain import explain
from vcog_train.symbolic.scenes import Symbols
from vcog_train.symbolic.solve import solve_puzzle

_WITHOUT_TRUTH = (MATRIX_ONLY, "blank matrix")  # protocols in which the scenes are not what was shown


@dataclass(frozen=True)
class Checked:
    parts: list[str]  # the reply in pieces, of which every second one is a false sentence
    faults: list[str]  # what each of those is wrong about
    truth: str  # the solver's reasoning, with the reply's own letters


def with_scenes(puzzle: Puzzle, predictions: Sequence[Prediction]) -> Puzzle:
    """Read from its pixels again, where an evaluation checked a reply but its own copy of the puzzle is not here."""
    if puzzle.scenes or not any(prediction.error_kind for prediction in predictions):
        return puzzle
    solution = solve_puzzle(puzzle)
    if solution.symbols is None or solution.choice != puzzle.key:
        return puzzle
    return replace(puzzle, scenes=solution.symbols.to_json())


def checked(prediction: Prediction, puzzle: Puzzle, order: Sequence[int]) -> Checked | None:
    """None unless a claim is false. `order` is the puzzle's option at each of the reply's letters."""
    reply, thought = prediction.reply, read_thought(prediction.reply)
    if not (thought and puzzle.scenes) or any(name in (prediction.protocol or "") for name in _WITHOUT_TRUTH):
        return None
    symbols = Symbols.from_json(puzzle.scenes)
    result = check(thought, symbols, order)
    if len(result.unread) > len(result.claims):  # free prose, in which other words for the truth would count as false
        return None
    parts, faults, start, cursor = [], [], 0, len(re.split("(?i)<think>", reply)[0])
    for claims in _by_sentence(result.claims):
        match = re.compile(r"\s+".join(map(re.escape, claims[0].text.split()))).search(reply, cursor)
        if match is None or (prediction.status == "truncated" and not reply[match.end() :].strip()):
            continue  # a sentence that was cut off is not false
        cursor = match.end()
        if topics := [claim.topic for claim in claims if not claim.holds]:
            parts += [reply[start : match.start()], match[0]]
            faults.append(" and ".join(topics))
            start = cursor
    if not faults:
        return None
    solved = replace(puzzle, reasoning=explain(symbols))
    return Checked([*parts, reply[start:]], faults, write_thought(Sample(solved, tuple(order))))


def _by_sentence(claims: Sequence[Claim]) -> Iterator[list[Claim]]:
    """One sentence may both describe an option and judge it."""
    sentence: list[Claim] = []
    for claim in claims:
        if sentence and (claim.text != sentence[0].text or claim.topic == sentence[0].topic):
            yield sentence
            sentence = []
        sentence.append(claim)
    if sentence:
        yield sentence
