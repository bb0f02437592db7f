"""A study's evaluations as one table, with the controls and the paper's figures beside each score."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vcog_train.eval import metrics
from vcog_train.eval.paired import by_puzzle, difference
from vcog_train.eval.predictions import Prediction, read_predictions
from vcog_train.eval.responders import public_name
from vcog_train.eval.statistics import interval
from vcog_train.eval.study import Cell, Published, Study
from vcog_train.eval.tables import Table
from vcog_train.files import read_versioned
from vcog_train.model.runs import read_run

BENCHMARKS = {"mars": "MaRs", "raven": "RAVEN", "generated": "Generated", "generated_ood": "Generated, held out"}

_PAPER_PUZZLES = {"mars": 480, "raven": 560}
_METHOD = (
    "Figures are percentages. In brackets are 95% intervals, clustered by template, of each puzzle's mean over seeds; "
    "they do not cover other seeds. Differences are paired by puzzle. No answer counts as wrong. "
    "The options-only control never sees the matrix."
)
PAPER_NOTE = (
    "The paper's figures are quoted from Cao et al. 2025 and were not measured here. "
    "Even with the same model and puzzles, the prompts, reasoning text and hyperparameters are ours."
)


def pooled(seeds: Sequence[Sequence[Prediction]]) -> dict[str, Any]:
    """One responder on one benchmark, over seeds."""
    predictions = [prediction for seed in seeds for prediction in seed]
    outcomes = by_puzzle(predictions).values()
    (measured,) = metrics.measure(predictions).values()
    rotated = [r for seed in seeds for r in metrics.measure(seed).values()] if "all_rotations_right" in measured else []
    low, high = interval(outcomes)
    people = measured.get("people", {})
    return {
        "puzzles": len(outcomes),
        "templates": measured["templates"],
        "seeds": len(seeds),
        "accuracy": fmean(score for _, score in outcomes),
        "low": low,
        "high": high,
        "seed_sd": stdev(fmean(p.correct for p in seed) for seed in seeds) if len(seeds) > 1 else None,
        "no_answer": fmean(p.status != "ok" for p in predictions),
        "chance": measured["chance"],
        **{
            key: measured.get(key, {}).get("accuracy")
            for key in ("options_only", "where_options_only_fails", "letter_likelihood")
        },
        # A puzzle's rotations are those of one seed.
        "all_rotations_right": fmean(each)
        if (each := [r["all_rotations_right"]["accuracy"] for r in rotated])
        else None,
        "letter_bias": measured.get("letters", {}).get("bias"),
        "undecidable_by_descriptions": measured.get("undecidable_by_descriptions"),
        "people": people.get("accuracy"),
        "people_puzzles": people.get("puzzles"),
        "on_people_puzzles": people.get("model_accuracy"),
        "people_rank_correlation": people.get("rank_correlation"),
    }


def tabulate(study: Study, cells: Sequence[Cell], folder: Path) -> Table:
    # (test set, benchmark, level or 0) -> row -> one list for each seed
    columns: dict[tuple[str, str, int], dict[str, list[list[Prediction]]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        parts = defaultdict(list)
        for p in read_predictions(folder / cell.folder):
            for level in {0, p.level or 0} if study.by_level else {0}:
                parts[cell.test, p.benchmark, level].append(p)
        for column, predictions in parts.items():
            columns[column][cell.row.name].append(predictions)
    examples = {(cell.row.name, cell.test): cell for cell in cells}
    labels = {cell.row.name: cell.row.label for cell in cells}
    records, quoted = [], set()
    for test, benchmark, level in sorted(columns, key=lambda key: (list(study.tests).index(key[0]), *key[1:])):
        rows = columns[test, benchmark, level]
        outcomes = {name: by_puzzle(p for seed in seeds for p in seed) for name, seeds in rows.items()}
        title = [study.tests[test].label or test, BENCHMARKS.get(benchmark, benchmark), level and f"level {level}"]
        for name, seeds in rows.items():
            cell = examples[name, test]
            gap = difference(outcomes[name], outcomes.get(cell.row.against or "", {}))
            key = f"{benchmark} level {level}" if level else benchmark
            entry = paper_entry(study, cell, key)
            quoted.add(entry and entry.label)
            records.append(
                {"test": ", ".join(map(str, filter(None, title))), "row": name, "label": cell.row.label}
                | pooled(seeds)
                | {
                    "against": gap and labels[str(cell.row.against)],
                    "difference": gap and gap.mean,
                    "difference_low": gap and gap.interval[0],
                    "difference_high": gap and gap.interval[1],
                    "p": gap and gap.p,
                    "paper": entry and entry.scores[key] / 100,
                    "paper_label": entry and entry.label,
                    "paper_differs": entry and _differences(entry, cell, benchmark, folder),
                }
            )
    notes = [*facts(study, cells, folder), *_scoring_facts(cells, folder), _METHOD]
    if any(record["people"] for record in records):
        notes.append(
            "People: on MaRs, adults with 30 s a puzzle on those of these puzzles that have data (Zorowitz et al. "
            "2023); on RAVEN, by configuration, on other puzzles (Zhang et al. 2019)."
        )
    if others := [_quote(entry) for entry in study.paper if entry.label not in quoted]:
        notes.append(f"Also in the paper, on its own puzzles, with no counterpart here: {'; '.join(others)}.")
    return Table.of(study.title, list(map(_shown, records)), notes + [PAPER_NOTE] * bool(study.paper), records)


def paper_entry(study: Study, cell: Cell, key: str) -> Published | None:
    """The paper's figure for this row, or for the same model in a row that the user added."""
    for entry in study.paper:
        if study.models[cell.row.model].responder and same_model(entry, cell):
            model, _, protocol = (entry.beside or "").partition("/")
            fits = protocol == cell.row.protocol and not (model in study.models and study.models[model].train)
        else:
            fits = entry.beside == cell.row.name
        if fits and key in entry.scores:
            return entry
    return None


def same_model(entry: Published, cell: Cell) -> bool:
    theirs, ours = (re.split("[/:]", name)[-1].lower() for name in (entry.model, public_name(cell.scoring.model)))
    return theirs == ours


def facts(study: Study, cells: Sequence[Cell], folder: Path) -> list[str]:
    """What was run, read back from the runs themselves."""
    notes = [study.description] * bool(study.description)
    for name, cell in {cell.row.model: cell for cell in cells}.items():
        text = f"{study.models[name].label or name}: {public_name(cell.scoring.model)}"
        if cell.training:
            run = read_run(folder / cell.run)
            data, seen, source = run["recipe"]["data"], run["puzzles_seen"], run["data"]["source"]
            stored = run["data"]["counts"].get("train")
            origin = f"{stored} puzzles from {source} (data.split={data['split']})"
            if data["curriculum"]["enabled"]:
                text += f", tuned on a curriculum of {seen} puzzles" + (f", mixed with {origin}," if stored else "")
            else:
                text += f", tuned on {origin} for {seen / stored:.2f} epochs"
            text += f" in {run['steps']} updates"
        size = cell.scoring.image_size if cell.training or not study.lmms_eval else None
        notes.append(text + (f", image_size={size}." if size else "."))
    return [*notes, f"Seeds: {', '.join(map(str, study.seeds))}."]


def _scoring_facts(cells: Sequence[Cell], folder: Path) -> list[str]:
    notes = []
    for cell in cells:
        found = read_versioned(folder / cell.folder / metrics.METRICS, metrics.FORMAT)
        notes.append(found.get("note"))
        if found["settings"].get("blank_matrix"):
            notes.append(f"{cell.row.label}: the matrix was blank.")
        if failed := sum(result["statuses"]["error"] for result in found["benchmarks"].values()):
            notes.append(f"{cell.folder.name}: {failed} requests failed and count as wrong; run again to retry them.")
    return list(dict.fromkeys(filter(None, notes)))


def _differences(entry: Published, cell: Cell, benchmark: str, folder: Path) -> str:
    found = read_versioned(folder / cell.folder / metrics.METRICS, metrics.FORMAT)
    return unlike_paper(
        entry, cell, folder, puzzles=found["benchmarks"][benchmark]["puzzles"] != _PAPER_PUZZLES.get(benchmark)
    )


def unlike_paper(entry: Published, cell: Cell, folder: Path, **others: bool) -> str:
    """What stands in the way of comparing the paper's figure with ours."""
    unlike = {
        "model": not same_model(entry, cell),
        **others,
        "training split": bool(cell.training) and read_run(folder / cell.run)["recipe"]["data"]["split"] != "paper",
    }
    return ", ".join(what for what, differs in unlike.items() if differs)


def _quote(entry: Published) -> str:
    return f"{entry.label} " + ", ".join(f"{v:.2f} ({BENCHMARKS.get(key, key)})" for key, v in entry.scores.items())


def beside_paper(figure: str, label: str, differs: str) -> str:
    return f"{figure} ({label}{f'; not comparable: other {differs}' if differs else ''})"


def _shown(record: Mapping[str, Any]) -> dict[str, str]:
    def percent(key: str, sign: str = "") -> str:
        return "" if record[key] is None else f"{100 * record[key]:{sign}.1f}"

    gap = f"{percent('difference', '+')} ({percent('difference_low', '+')} to {percent('difference_high', '+')})"
    undecidable = record["undecidable_by_descriptions"]
    paper = record["paper_label"] and beside_paper(
        f"{100 * record['paper']:.2f}", record["paper_label"], record["paper_differs"]
    )
    return {
        "Puzzles": f"{record['test']} ({record['puzzles']})",
        "Responder": record["label"],
        "Accuracy": f"{percent('accuracy')} ({percent('low')} to {percent('high')})",
        "SD over seeds": percent("seed_sd"),
        "Difference": f"{gap} from {record['against']}" if record["against"] else "",
        "Descriptions cannot decide": "" if undecidable is None else f"{undecidable} puzzles",
        "No answer": percent("no_answer"),
        "By letter likelihood": percent("letter_likelihood"),
        "Chance": percent("chance"),
        "Options only": percent("options_only"),
        "People": f"{percent('people')} on {record['people_puzzles']}" if record["people"] else "",
        "The paper's": paper or "",
    }
