"""One page that holds everything it shows, and runs no script but its own."""

import base64
import hashlib
import json
from dataclasses import asdict
from datetime import date
from importlib.resources import files

import jinja2

from vcog_train.data_prep.review import page_asset
from vcog_train.evaluation.paired import PuzzlesOf
from vcog_train.reporting import bars, charts, svg
from vcog_train.reporting.browser import browse, without_blanks
from vcog_train.reporting.comparison import Comparison
from vcog_train.reporting.curves import training_charts
from vcog_train.reporting.entries import Entry
from vcog_train.reporting.headlines import OUTCOMES, columns
from vcog_train.reporting.people import people_table
from vcog_train.reporting.placing import BROWSED_PUZZLES
from vcog_train.reporting.plots import plot
from vcog_train.reporting.responders import descriptions, responder_table
from vcog_train.studies.table import percent
from vcog_train.studies.terms import explained
from vcog_train.version import version

MARK = '<meta name="generator" content="vcog-train report 1">'


def render(comparison: Comparison, puzzles_of: PuzzlesOf) -> str:
    entries, headlines = comparison.entries, comparison.headlines
    panels, levels = [each.panel for each in headlines], [each.references for each in headlines]
    drawn = {
        "groups": [*map(charts.by_group, panels), *(charts.by_group(panel, "category") for panel in panels)],
        "difficulty": map(charts.by_difficulty, panels),
        "sizes": map(charts.by_size, panels, levels),
        "steps": map(charts.by_step, panels, levels),
        "training": training_charts(entries, comparison.other_runs),
    }
    browsed = browse(entries, puzzles_of)
    data = {
        "responders": list(map(asdict, browsed.responders)),
        "cards": [asdict(card, dict_factory=without_blanks) for card in browsed.cards],
        "outcomes": OUTCOMES,
    }
    script = "\n".join([page_asset("browsing.js"), _asset("puzzles.js"), _asset("report.js")])
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.globals.update(bars=bars, svg=svg, plot=plot)
    environment.filters["percent"] = percent
    page = environment.get_template("report.html.jinja").render(
        mark=MARK,
        report=comparison,
        today=date.today().isoformat(),
        version=version(),
        described=descriptions(entries),
        responders=responder_table(entries) if entries else None,
        baselines=list(dict.fromkeys(baseline.name for each in headlines for baseline in each.baselines)),
        columns=columns(headlines),
        people=people_table(headlines),
        charts={name: list(filter(None, each)) for name, each in drawn.items()},
        notes=[*explained(columns(headlines)), *dict.fromkeys(note for entry in entries for note in _notes(entry))],
        most_browsed=BROWSED_PUZZLES,
        is_cut=sum(len(card.replies) for card in browsed.cards) < sum(len(entry.predictions) for entry in entries),
        # With no "<" in it, nothing in a reply can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        images=" ".join(browsed.thumbnails),
        style=page_asset("browsing.css") + _asset("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # One other character can make Chromium decode megabytes of pictures slowly. Scripts and styles have none.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _notes(entry: Entry) -> list[str]:
    notes = [
        f"The options-only control does not apply to {name}, where puzzles have no separate images of their options."
        for name, score in entry.metrics.benchmarks.items()
        if score.without_option_images
    ]
    return [entry.metrics.note, *notes] if entry.metrics.note else notes


def _asset(name: str) -> str:
    return files("vcog_train.reporting").joinpath("assets", name).read_text(encoding="utf-8")
