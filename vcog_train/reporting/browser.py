"""What the page's script shows of each puzzle: its pictures, and every reply to it. report.js reads these fields."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PIL import Image

from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.evaluation.people import people_on
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import Option, Text
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.reporting import svg
from vcog_train.reporting.claims import checked, with_scenes
from vcog_train.reporting.entries import Entry
from vcog_train.reporting.headlines import outcome
from vcog_train.reporting.panels import series_numbers
from vcog_train.reporting.placing import Placed, Shared, shared_puzzles
from vcog_train.runs.metrics import PLAIN
from vcog_train.suites import benchmark_named

_MATRIX_PIXELS, _OPTION_PIXELS = 384, 128
_COMPOSITE_PIXELS = 768  # its labels must stay legible
_FEW_PICTURES = 1500  # up to which the page has room for twice the pixels a side


@dataclass(frozen=True)
class Responder:
    name: str
    number: int  # on the options that it chose
    colour: str


@dataclass(frozen=True)
class Reply:
    responder: int
    outcome: str
    predicted: str | None  # these three are in its own letters
    answer: str
    control: str | None
    order: list[int] | None  # the card's option at each of its letters, if that is known
    recorded: bool  # whether it saw them in that order
    seen: bool
    protocol: str | None
    rotation: int | None
    parts: list[str]  # its text, in which every second part is false
    faults: list[str]
    truth: str | None
    earlier: list[str]


@dataclass(frozen=True)
class Card:
    name: str  # its id, made unique
    template: str
    benchmarks: list[str]
    group: str | None
    people: float | None  # only where it is known for this very puzzle
    question: str | None
    matrix: int | None  # the number of its thumbnail
    options: list[int | str]  # each one's thumbnail, or its words
    key: int
    replies: list[Reply]


@dataclass(frozen=True)
class Browsed:
    responders: list[Responder]
    cards: list[Card]
    thumbnails: list[str]  # in base64


class _Thumbnails:
    def __init__(self) -> None:
        self._wanted: dict[str, tuple[int, Picture, int]] = {}

    def number(self, picture: Picture, pixels: int) -> int:
        return self._wanted.setdefault(picture.digest, (len(self._wanted), picture, pixels))[0]

    def option(self, option: Option) -> int | str:
        if isinstance(option, Picture):
            return self.number(option, _OPTION_PIXELS)
        return option.text if isinstance(option, Text) else ""

    def encoded(self) -> list[str]:
        scale = 2 if len(self._wanted) <= _FEW_PICTURES else 1
        wanted = [(picture, scale * pixels) for _, picture, pixels in self._wanted.values()]
        return list(parallel_map(_thumbnail, wanted, len(wanted) // 8))


def browse(entries: Sequence[Entry], puzzles_of: PuzzlesOf) -> Browsed:
    numbers, thumbnails, ids = series_numbers(entries), _Thumbnails(), Counter[str]()
    cards = []
    for shared in shared_puzzles(entries, puzzles_of):
        puzzle_id = shared.replies[0].prediction.id
        ids[puzzle_id] += 1
        cards.append(_card(puzzle_id if ids[puzzle_id] == 1 else f"{puzzle_id} ({ids[puzzle_id]})", shared, thumbnails))
    responders = [Responder(e.name, numbers[e.series] + 1, svg.colour(numbers[e.series])) for e in entries]
    return Browsed(responders, cards, thumbnails.encoded())


def without_blanks(fields: Iterable[tuple[str, object]]) -> dict[str, object]:
    """For `asdict`. Most of a reply's fields are empty, and there are thousands of replies."""
    return {name: value for name, value in fields if value is not False and value not in (None, [])}


def _card(name: str, shared: Shared, thumbnails: _Thumbnails) -> Card:
    first, puzzle = shared.witness, shared.puzzle
    people = benchmark_named(first.benchmark).people
    matrix, options = None, list[int | str]([""] * (shared.options or 0))
    if puzzle:
        puzzle = with_scenes(puzzle, [reply.prediction for reply in shared.replies])
        matrix = thumbnails.number(puzzle.matrix, _MATRIX_PIXELS if puzzle.option_pictures else _COMPOSITE_PIXELS)
        options = list(map(thumbnails.option, puzzle.options))
    return Card(
        name=name,
        template=first.template,
        benchmarks=list(dict.fromkeys(benchmark_named(reply.prediction.benchmark).title for reply in shared.replies)),
        group=first.layout if first.level is None else f"level {first.level}",
        people=people_on(first) if people and people.known_by == "template" else None,
        question=puzzle.question if puzzle else None,
        matrix=matrix,
        options=options,
        key=shared.key,
        replies=[_reply(placed, puzzle) for placed in shared.replies],
    )


def _reply(placed: Placed, puzzle: Puzzle | None) -> Reply:
    p = placed.prediction
    found = checked(p, puzzle, placed.order) if puzzle and placed.order and p.order else None
    return Reply(
        responder=placed.entry,
        outcome=outcome(p),
        predicted=p.predicted,
        answer=p.answer,
        control=p.options_only,
        order=list(placed.order) if placed.order else None,
        recorded=p.order is not None,
        seen=bool(p.seen),
        protocol=None if p.protocol == PLAIN else p.protocol,
        rotation=p.rotation,
        parts=found.parts if found else [p.reply or p.error or ""],
        faults=found.faults if found else [],
        truth=found.truth if found else None,
        earlier=[earlier.reply for earlier in p.earlier_rounds],
    )


def _thumbnail(item: tuple[Picture, int]) -> str:
    picture, pixels = item
    image, buffer = picture.load(), io.BytesIO()
    image.thumbnail((pixels, pixels), Image.Resampling.BOX)
    image.save(buffer, "WEBP", quality=85, method=1)
    return base64.b64encode(buffer.getvalue()).decode()
