"""One page that holds everything it shows, and runs no script but its own."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files

import jinja2

from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.reporting import charts
from vcog_train.reporting.browser import BROWSED_PUZZLES, browse
from vcog_train.reporting.entries import Entry
from vcog_train.reporting.headlines import OUTCOMES, REFERENCES, headline
from vcog_train.reporting.panels import panels
from vcog_train.studies.formats import Table
from vcog_train.studies.table import percent

MARK = '<meta name="generator" content="vcog-train report 1">'


def render(entries: Sequence[Entry], tables: Sequence[Table], puzzles_of: PuzzlesOf) -> str:
    groups = panels(entries)
    headlines = [headline(panel) for panel in groups]
    lines = [each.references for each in headlines]
    drawn = {
        "groups": [*map(charts.by_group, groups), *(charts.by_group(panel, "category") for panel in groups)],
        "difficulty": map(charts.by_difficulty, groups),
        "sizes": map(charts.by_size, groups, lines),
        "steps": map(charts.by_step, groups, lines),
    }
    browsed, thumbnails = browse(entries, puzzles_of)
    data = json.dumps({"runs": list(map(asdict, browsed)), "outcomes": OUTCOMES}, separators=(",", ":"))
    script = _resource("report.js")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = percent
    environment.filters["at"] = lambda value: f"{100 * value:.2f}%"
    return environment.get_template("report.html.jinja").render(
        mark=MARK,
        entries=entries,
        tables=tables,
        headlines=headlines,
        charts={name: list(filter(None, each)) for name, each in drawn.items()},
        notes=list(dict.fromkeys(note for entry in entries for note in _notes(entry))),
        references=REFERENCES,
        outcomes=OUTCOMES,
        most_browsed=BROWSED_PUZZLES,
        is_cut=sum(len(run.rows) for run in browsed) < sum(len(e.predictions) for e in entries),
        # With no "<" in it, nothing in a reply can end the element that holds it.
        data=data.replace("<", r"\u003c"),
        images=" ".join(thumbnails),
        style=_resource("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _notes(entry: Entry) -> list[str]:
    notes = [
        f"The options-only control does not apply to {name}, where puzzles have no separate images of their options."
        for name, score in entry.metrics.benchmarks.items()
        if score.without_option_images
    ]
    return [entry.metrics.note, *notes] if entry.metrics.note else notes


def _resource(name: str) -> str:
    return files("vcog_train.reporting").joinpath("assets", name).read_text(encoding="utf-8")
