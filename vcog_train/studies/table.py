"""A study's evaluations as one table, with the controls and the paper's figures beside each score."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vcog_train.config import Recipe
from vcog_train.evaluation import metrics
from vcog_train.evaluation.paired import PuzzlesOf, by_puzzle, compare, identified, read_with_content
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.responders.opening import public_name
from vcog_train.evaluation.statistics import interval
from vcog_train.files import digest_of, read_versioned
from vcog_train.runs.binding import binding_settings
from vcog_train.runs.resolving import read_run
from vcog_train.studies.formats import Table
from vcog_train.studies.specification import Cell, Published, Row, Study

BENCHMARKS = {
    "mars": "MaRs",
    "raven": "RAVEN",
    "i-raven": "I-RAVEN",
    "raven-fair": "RAVEN-FAIR",
    "generated": "Generated",
    "generated_ood": "Generated, held out",
}

_PAPER_PUZZLES = {"mars": 480, "raven": 560}
_OF_A_SEED: tuple[str, ...] = ("seed", "samples", "wording")  # among an evaluation's settings
_OF_A_RUN = ("base", "adapter")
_SEEN = (
    "Puzzles that a responder saw in training are left out of its figures, and a difference is over the puzzles that "
    "neither saw. Where it saw every one, its row says so: such a figure is no test of new puzzles."
)
_METHOD = (
    "Figures are percentages. In brackets are 95% intervals, clustered by template, of each puzzle's mean over seeds; "
    "they do not cover other seeds. Differences are paired by the puzzles' content. No answer counts as wrong. "
    "The options-only control never sees the matrix."
)
PAPER_NOTE = (
    "The paper's figures are quoted from Cao et al. 2025 and were not measured here. "
    "Even with the same model and puzzles, the prompts, reasoning text and hyperparameters are ours."
)


def pooled(seeds: Sequence[Sequence[Prediction]]) -> dict[str, Any]:
    """One responder on one benchmark, over seeds. The figures are of its headline's puzzles."""
    answered = [prediction for seed in seeds for prediction in seed]
    seeds = [metrics.headline(seed) for seed in seeds]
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
        "seen": len({p.content for p in answered if p.seen}),
        "all_seen": all(p.seen for p in answered),
        "including_seen": fmean(p.correct for p in answered) if len(answered) > len(predictions) else None,
        "in_format": measured.get("in_format"),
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


def tabulate(study: Study, cells: Sequence[Cell], folder: Path, puzzles_of: PuzzlesOf) -> tuple[Table, list[str]]:
    """The table, and the label of the line that each cell went into."""
    answers = identified([(cell.row.name, read_with_content(folder / cell.folder, puzzles_of)) for cell in cells])
    lines = _lines(cells, answers, folder)
    # (test set, benchmark, level or 0) -> line -> one list for each seed
    columns: dict[tuple[str, str, int], dict[Row, list[list[Prediction]]]] = defaultdict(lambda: defaultdict(list))
    for cell, line, answered in zip(cells, lines, answers, strict=True):
        for benchmark, predictions in metrics.grouped(answered, lambda p: p.benchmark).items():
            columns[cell.test, benchmark, 0][line].append(predictions)
            # A level that was wholly seen in training is no part of the headline, so it has no figure.
            for level in {p.level for p in metrics.headline(predictions) if p.level and study.by_level}:
                columns[cell.test, benchmark, level][line].append([p for p in predictions if p.level == level])
    examples = {(line, cell.test): cell for cell, line in zip(cells, lines, strict=True)}
    records, quoted = [], set()
    for test, benchmark, level in sorted(columns, key=lambda key: (list(study.tests).index(key[0]), *key[1:])):
        whole = {line: [p for seed in seeds for p in seed] for line, seeds in columns[test, benchmark, 0].items()}
        title = [study.tests[test].label or test, BENCHMARKS.get(benchmark, benchmark), level and f"level {level}"]
        for line, seeds in columns[test, benchmark, level].items():
            cell = examples[line, test]
            rival = next((other for other in whole if other.name == line.against), None)
            gap = rival and compare(whole[line], whole[rival], level or None)
            key = f"{benchmark} level {level}" if level else benchmark
            entry = paper_entry(study, cell, key)
            quoted.add(entry and entry.label)
            records.append(
                {"test": ", ".join(map(str, filter(None, title))), "row": line.name, "label": line.label}
                | pooled(seeds)
                | {
                    "against": gap and rival and rival.label,
                    "difference": gap and gap.mean,
                    "difference_low": gap and gap.interval[0],
                    "difference_high": gap and gap.interval[1],
                    "difference_basis": gap and gap.basis,
                    "p": gap and gap.p,
                    "paper": entry and entry.scores[key] / 100,
                    "paper_label": entry and entry.label,
                    "paper_differs": entry and _differences(entry, cell, benchmark, folder),
                }
            )
    notes = [*facts(study, cells, folder), *_scoring_facts(cells, folder), _METHOD]
    if any(record["seen"] for record in records):
        notes.append(_SEEN)
    if any(record["people"] for record in records):
        notes.append(
            "People: on MaRs, adults with 30 s a puzzle on those of these puzzles that have data (Zorowitz et al. "
            "2023); on RAVEN, by configuration, on other puzzles (Zhang et al. 2019)."
        )
    if others := [_quote(entry) for entry in study.paper if entry.label not in quoted]:
        notes.append(f"Also in the paper, on its own puzzles, with no counterpart here: {'; '.join(others)}.")
    if study.paper:
        notes.append(PAPER_NOTE)
    return Table.of(study.title, list(map(_shown, records)), notes, records), [line.label for line in lines]


def _lines(cells: Sequence[Cell], answers: Sequence[Sequence[Prediction]], folder: Path) -> list[Row]:
    """Each cell's row. Seeds that separate commands ran with other settings are not one experiment, and stay apart."""
    experiments = []
    seeds: dict[tuple[Row, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell, predictions in zip(cells, answers, strict=True):
        settings = read_versioned(folder / cell.folder / metrics.METRICS, metrics.FORMAT)["settings"]
        own, training = _OF_A_SEED, None
        if cell.training:
            recipe = Recipe.model_validate(read_run(folder / cell.run)["recipe"])
            training = binding_settings(recipe) | {"seed": None, "model": public_name(recipe.model)}
            own = (*own, *_OF_A_RUN)
        shared = {key: value for key, value in settings.items() if key not in own}
        experiments.append(digest_of([shared, training, sorted({str(p.content) for p in predictions})]))
        seeds[cell.row, cell.test][experiments[-1]].append(cell.seed)
    lines = []
    for cell, experiment in zip(cells, experiments, strict=True):
        found = seeds[cell.row, cell.test]
        label = f"{cell.row.label}, as run with seeds {', '.join(map(str, found[experiment]))}"
        lines.append(replace(cell.row, label=label) if len(found) > 1 else cell.row)
    return lines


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
    seeds = defaultdict(set)
    for cell in cells:
        name = cell.row.model
        seeds[study.models[name].label or name].add(cell.seed)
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
    lists = {label: ", ".join(map(str, sorted(own))) for label, own in seeds.items()}
    if len(set(lists.values())) > 1:
        lists = {label: f"{own} ({label})" for label, own in lists.items()}
    return [*dict.fromkeys(notes), f"Seeds: {'; '.join(dict.fromkeys(lists.values()))}."]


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


def seen_note(score: Mapping[str, Any]) -> str:
    """What training means for a `pooled` score."""
    if score["all_seen"]:
        return "every puzzle was seen in training"
    if score["including_seen"] is None:
        return ""
    return f"on {score['puzzles']} unseen puzzles; {100 * score['including_seen']:.1f} with the {score['seen']} seen"


def _shown(record: Mapping[str, Any]) -> dict[str, str]:
    def percent(key: str, sign: str = "") -> str:
        return "" if record[key] is None else f"{100 * record[key]:{sign}.1f}"

    gap = f"{percent('difference', '+')} ({percent('difference_low', '+')} to {percent('difference_high', '+')})"
    basis = f", {record['difference_basis']}" if record["difference_basis"] else ""
    answered = record["puzzles"] + (0 if record["all_seen"] else record["seen"])
    undecidable = record["undecidable_by_descriptions"]
    paper = record["paper_label"] and beside_paper(
        f"{100 * record['paper']:.2f}", record["paper_label"], record["paper_differs"]
    )
    return {
        "Puzzles": f"{record['test']} ({answered})",
        "Responder": record["label"],
        "Accuracy": f"{percent('accuracy')} ({percent('low')} to {percent('high')})",
        "Training": seen_note(record),
        "In format": percent("in_format"),
        "SD over seeds": percent("seed_sd"),
        "Difference": f"{gap} from {record['against']}{basis}" if record["against"] else "",
        "Descriptions cannot decide": "" if undecidable is None else f"{undecidable} puzzles",
        "No answer": percent("no_answer"),
        "By letter likelihood": percent("letter_likelihood"),
        "Chance": percent("chance"),
        "Options only": percent("options_only"),
        "People": f"{percent('people')} on {record['people_puzzles']}" if record["people"] else "",
        "The paper's": paper or "",
    }
