"""Every responder's replies to one puzzle, with their letters placed on one set of its options.

A letter means nothing by itself: each seed shuffles the options anew, a source may list them in another order, and
the letters of the paper's authors' files count the options' file names.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from vcog_train.evaluation.metrics import grouped, option_count
from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.evaluation.predictions import Prediction
from vcog_train.puzzles.puzzle import LETTERS, Puzzle
from vcog_train.reporting.entries import Entry

BROWSED_PUZZLES = 2000  # of each benchmark in each evaluation; every score counts them all


@dataclass(frozen=True)
class Placed:
    entry: int
    prediction: Prediction
    digests: tuple[str, ...] | None  # of the option at each letter, where its own evaluation keeps the puzzle
    order: tuple[int, ...] | None = None  # the shared option at each letter; None if that cannot be known


@dataclass
class Shared:
    puzzle: Puzzle | None = None  # from whichever evaluation keeps it
    replies: list[Placed] = field(default_factory=list)

    @property
    def witness(self) -> Prediction:
        """Without a puzzle, the reply by whose order the options are counted."""
        predictions = [reply.prediction for reply in self.replies]
        return next((p for p in predictions if p.order), predictions[0])

    @property
    def key(self) -> int:
        return self.puzzle.key if self.puzzle else _stated(self.witness)[LETTERS.index(self.witness.answer)]

    @property
    def options(self) -> int | None:
        return len(self.puzzle.options) if self.puzzle else option_count(self.witness)


def shared_puzzles(entries: Sequence[Entry], puzzles_of: PuzzlesOf) -> list[Shared]:
    shared = {content: Shared() for entry in entries for content in _browsed(entry.predictions)}
    for number, entry in enumerate(entries):
        kept = {(p.id, p.content): p for p in (puzzles_of(entry.folder) if entry.folder else entry.puzzles)}
        for p in (p for p in entry.predictions if p.content in shared):
            card = shared[str(p.content)]
            own = kept.get((p.id, str(p.content).partition(" ")[0]))  # after the digest comes the number of its copy
            if own and (card.puzzle is None or (own.scenes and not card.puzzle.scenes)):
                card.puzzle = own
            digests = tuple(own.options[n].digest for n in p.order or range(len(own.options))) if own else None
            card.replies.append(Placed(number, p, digests))
    doubted = _doubted(shared.values())
    for card in shared.values():
        card.replies = [replace(reply, order=_order(reply, card, doubted)) for reply in card.replies]
    return list(shared.values())


def _browsed(predictions: Sequence[Prediction]) -> list[str]:
    benchmarks = grouped(predictions, lambda p: p.benchmark).values()
    return [each for own in benchmarks for each in list(dict.fromkeys(str(p.content) for p in own))[:BROWSED_PUZZLES]]


def _stated(prediction: Prediction, options: int | None = None) -> tuple[int, ...]:
    """Without an order, letters count the source's own."""
    return prediction.order or tuple(range(options or len(LETTERS)))


def _doubted(cards: Iterable[Shared]) -> dict[tuple[int, str], bool]:
    """By entry and benchmark, whether a key disagrees. Then the keys that agree may do so by luck."""
    doubted: dict[tuple[int, str], bool] = defaultdict(bool)
    for card in cards:
        for reply in (reply for reply in card.replies if reply.digests is None):
            p = reply.prediction
            order = _stated(p, card.options)
            letters = [LETTERS.index(letter) for letter in (p.answer, p.predicted) if letter]
            fits = card.options in (None, len(order)) and max(letters) < len(order)
            doubted[reply.entry, p.benchmark] |= not (fits and order[letters[0]] == card.key)
    return doubted


def _order(reply: Placed, card: Shared, doubted: dict[tuple[int, str], bool]) -> tuple[int, ...] | None:
    p, puzzle = reply.prediction, card.puzzle
    if reply.digests is None or puzzle is None:
        return None if doubted[reply.entry, p.benchmark] else _stated(p, card.options)
    # Options can have equal pixels, and of those only the key counts as right.
    others = defaultdict(list)
    for place, option in enumerate(puzzle.options):
        if place != puzzle.key:
            others[option.digest].append(place)
    order = []
    for letter, digest, stated in zip(LETTERS, reply.digests, _stated(p), strict=False):
        equals = [puzzle.key] if letter == p.answer else others[digest]
        if not equals:
            return None
        order.append(equals.pop(equals.index(stated) if stated in equals else 0))
    return tuple(order)
