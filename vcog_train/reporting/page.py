"""One page that holds everything it shows, and runs no script but its own."""

import base64
import hashlib
import io
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
from PIL import Image

from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.evaluation.people import people_on
from vcog_train.evaluation.protocols import PLAIN
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import Picture
from vcog_train.reporting import charts
from vcog_train.reporting.panels import Evaluation, panels, split
from vcog_train.studies.formats import Table
from vcog_train.studies.table import BENCHMARKS, seen_note

MARK = '<meta name="generator" content="vcog-train report 1">'
BROWSED_PUZZLES = 2000  # of each benchmark in each evaluation; every score counts them all

_MATRIX_PIXELS, _OPTION_PIXELS = 384, 128


def render(evaluations: Sequence[Evaluation], tables: Sequence[Table], puzzles_of: PuzzlesOf) -> str:
    groups = panels(evaluations)
    headlines = [charts.headline(panel) for panel in groups]
    lines = [headline["references"] for headline in headlines]
    drawn = {
        "groups": map(charts.by_group, groups),
        "difficulty": map(charts.by_difficulty, groups),
        "sizes": map(charts.by_size, groups, lines),
        "steps": map(charts.by_step, groups, lines),
    }
    browsed, pictures = _browsed(evaluations, puzzles_of)
    script = _resource("report.js")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda value, sign="": "" if value is None else f"{100 * value:{sign}.1f}"
    environment.filters["at"] = lambda value: f"{100 * value:.2f}%"
    return environment.get_template("report.html.jinja").render(
        mark=MARK,
        evaluations=evaluations,
        tables=tables,
        headlines=headlines,
        charts={name: list(filter(None, each)) for name, each in drawn.items()},
        seen_note=seen_note,
        notes=list(dict.fromkeys(e.metrics["note"] for e in evaluations if e.metrics.get("note"))),
        references=charts.REFERENCES,
        outcomes=charts.OUTCOMES,
        most_browsed=BROWSED_PUZZLES,
        is_cut=sum(len(run["rows"]) for run in browsed) < sum(len(e.predictions) for e in evaluations),
        # With no "<" in it, nothing in a reply can end the element that holds it.
        data=json.dumps({"runs": browsed, "outcomes": charts.OUTCOMES}, separators=(",", ":")).replace("<", r"\u003c"),
        images=" ".join(parallel_map(_thumbnail, pictures, len(pictures) // 8)),
        style=_resource("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _browsed(
    evaluations: Sequence[Evaluation], puzzles_of: PuzzlesOf
) -> tuple[list[dict[str, Any]], list[tuple[Picture, int]]]:
    """The browser's rows, and the distinct pictures that they refer to by number."""
    pictures: dict[str, tuple[int, Picture, int]] = {}

    def number(picture: Picture, pixels: int) -> int:
        return pictures.setdefault(picture.digest, (len(pictures), picture, pixels))[0]

    runs = []
    places: dict[str | None, int] = {}  # by which the replies to one puzzle come together
    for evaluation in evaluations:
        puzzles, rows = {p.id: p for p in puzzles_of(evaluation.folder)}, []
        for benchmark, (predictions,) in split([evaluation.predictions], lambda p: p.benchmark).items():
            for p in predictions[:BROWSED_PUZZLES]:
                images = []
                if (puzzle := puzzles.get(p.id)) and p.order:
                    options = (number(puzzle.options[option], _OPTION_PIXELS) for option in p.order)
                    images = [number(puzzle.matrix, _MATRIX_PIXELS), *options]
                rows.append(
                    {
                        "id": p.id,
                        "place": places.setdefault(p.content, len(places)),
                        "seen": bool(p.seen),
                        "benchmark": BENCHMARKS.get(benchmark, benchmark),
                        "group": f"level {p.level}" if p.level else p.layout,
                        "outcome": charts.outcome(p),
                        "predicted": p.predicted,
                        "answer": p.answer,
                        "control": p.options_only,
                        "people": people_on(p) if benchmark == "mars" else None,
                        "reply": p.reply or p.error or "",
                        "earlier": [earlier.reply for earlier in p.earlier_rounds],
                        "protocol": p.protocol if p.protocol != PLAIN else None,
                        "images": images,
                    }
                )
        runs.append({"name": evaluation.name, "rows": rows})
    return runs, [(picture, pixels) for _, picture, pixels in pictures.values()]


def _thumbnail(item: tuple[Picture, int]) -> str:
    picture, pixels = item
    image, buffer = picture.load(), io.BytesIO()
    image.thumbnail((pixels, pixels), Image.Resampling.BOX)
    image.save(buffer, "WEBP", quality=85, method=1)
    return base64.b64encode(buffer.getvalue()).decode()


def _resource(name: str) -> str:
    return files("vcog_train.reporting").joinpath("assets", name).read_text(encoding="utf-8")
