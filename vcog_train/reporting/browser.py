"""What the page's script shows of each puzzle: its pictures and the replies to it."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from vcog_train.evaluation.metrics import grouped
from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.evaluation.people import people_on
from vcog_train.evaluation.predictions import Prediction
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import Option, Text
from vcog_train.reporting.entries import Entry
from vcog_train.reporting.headlines import outcome
from vcog_train.runs.metrics import PLAIN
from vcog_train.suites import benchmark_named

BROWSED_PUZZLES = 2000  # of each benchmark in each evaluation; every score counts them all

_MATRIX_PIXELS, _OPTION_PIXELS = 384, 128
_COMPOSITE_PIXELS = 768  # its labels must stay legible


@dataclass(frozen=True)
class BrowserRow:
    """report.js reads these fields by name."""

    id: str
    place: int  # by which the replies to one puzzle come together
    seen: bool
    benchmark: str
    group: str | None
    outcome: str
    predicted: str | None
    answer: str
    control: str | None
    people: float | None  # only where it is known for this very puzzle
    reply: str
    earlier: list[str]
    protocol: str | None
    # The number of the matrix's thumbnail, and then for each option as it was shown, its thumbnail's or its words.
    images: list[int | str]
    question: str | None

    @classmethod
    def of(cls, prediction: Prediction, place: int, images: list[int | str], question: str | None) -> "BrowserRow":
        benchmark = benchmark_named(prediction.benchmark)
        return cls(
            id=prediction.id,
            place=place,
            seen=bool(prediction.seen),
            benchmark=benchmark.title,
            group=f"level {prediction.level}" if prediction.level else prediction.layout,
            outcome=outcome(prediction),
            predicted=prediction.predicted,
            answer=prediction.answer,
            control=prediction.options_only,
            people=people_on(prediction) if benchmark.people and benchmark.people.known_by == "template" else None,
            reply=prediction.reply or prediction.error or "",
            earlier=[earlier.reply for earlier in prediction.earlier_rounds],
            protocol=None if prediction.protocol == PLAIN else prediction.protocol,
            images=images,
            question=question,
        )


@dataclass(frozen=True)
class Browsed:
    name: str
    rows: list[BrowserRow]


def browse(entries: Sequence[Entry], puzzles_of: PuzzlesOf) -> tuple[list[Browsed], list[str]]:
    """Each evaluation's rows, and the distinct thumbnails that they refer to, in base64."""
    pictures: dict[str, tuple[int, Picture, int]] = {}

    def shown(part: Option, pixels: int) -> int | str:
        if isinstance(part, Picture):
            return pictures.setdefault(part.digest, (len(pictures), part, pixels))[0]
        return part.text if isinstance(part, Text) else ""

    browsed = []
    places: dict[str | None, int] = {}
    for entry in entries:
        stored = list(puzzles_of(entry.folder) if entry.folder else entry.puzzles)
        by_name = {(puzzle.benchmark, puzzle.id): puzzle for puzzle in stored}
        by_id = {puzzle.id: puzzle for puzzle in stored}  # scores name a held-out split's benchmark anew
        rows = []
        for predictions in grouped(entry.predictions, lambda p: p.benchmark).values():
            for p in predictions[:BROWSED_PUZZLES]:
                puzzle, images = by_name.get((p.benchmark, p.id)) or by_id.get(p.id), []
                if puzzle and (p.order or p.content == puzzle.content):
                    order = p.order or range(len(puzzle.options))  # the letters of the paper's files follow the source
                    options = (shown(puzzle.options[option], _OPTION_PIXELS) for option in order)
                    pixels = _MATRIX_PIXELS if puzzle.option_pictures else _COMPOSITE_PIXELS
                    images = [shown(puzzle.matrix, pixels), *options]
                place = places.setdefault(p.content, len(places))
                rows.append(BrowserRow.of(p, place, images, puzzle.question if puzzle else None))
        browsed.append(Browsed(entry.name, rows))
    wanted = [(picture, pixels) for _, picture, pixels in pictures.values()]
    return browsed, list(parallel_map(_thumbnail, wanted, len(wanted) // 8))


def _thumbnail(item: tuple[Picture, int]) -> str:
    picture, pixels = item
    image, buffer = picture.load(), io.BytesIO()
    image.thumbnail((pixels, pixels), Image.Resampling.BOX)
    image.save(buffer, "WEBP", quality=85, method=1)
    return base64.b64encode(buffer.getvalue()).decode()
