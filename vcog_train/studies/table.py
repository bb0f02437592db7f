"""A study's evaluations as one table, with the controls and the paper's figures beside each score."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vcog_train.evaluation.metrics import grouped, headline, in_order
from vcog_train.evaluation.paired import Difference, PuzzlesOf, compare, identified, read_with_content
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.responders.opening import public_name
from vcog_train.files import digest_of
from vcog_train.runs.binding import binding_settings
from vcog_train.runs.metrics import Metrics
from vcog_train.runs.record import read_run
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.notes import model_notes, scoring_notes
from vcog_train.studies.paper import QUOTED, Quote, quote_for
from vcog_train.studies.pooling import PooledScore, pooled
from vcog_train.studies.specification import Cell, Published, Row, Study
from vcog_train.studies.terms import explained
from vcog_train.suites import benchmark_named

_OF_A_SEED: tuple[str, ...] = ("seed", "samples", "wording")  # among an evaluation's settings
_OF_A_RUN = ("base", "adapter")
SEEN_NOTE = (
    "Puzzles that a responder saw in training are left out of its figures, and a difference is over the puzzles that "
    "neither saw. Where it saw every one, its row says so: such a figure is no test of new puzzles."
)
METHOD_NOTE = (
    "Figures are percentages. In brackets are 95% intervals, clustered by template, of each puzzle's mean over seeds; "
    "they do not cover other seeds. Differences are paired by the puzzles' content. No answer counts as wrong. "
    "The options-only control never sees the matrix."
)
PEOPLE_NOTE = (
    "People: on MaRs, adults with 30 s a puzzle on those of these puzzles that have data (Zorowitz et al. "
    "2023); on RAVEN, by configuration, on other puzzles (Zhang et al. 2019)."
)
_PAPER = f"{QUOTED} Even with the same model and puzzles, the prompts, reasoning text and hyperparameters are ours."


@dataclass(frozen=True)
class ScoreRow:
    """One responder on one test set's benchmark, or on a level of it."""

    test: str
    name: str  # MODEL or MODEL/PROTOCOL
    label: str
    score: PooledScore
    against: str | None  # the label of the row that `difference` is from
    difference: Difference | None
    paper: Quote | None
    against_stated: bool = False  # by the study's file, and not just for being the first row

    def values(self) -> dict[str, Value]:
        paper = self.paper
        return {
            "test": self.test,
            "row": self.name,
            "label": self.label,
            **asdict(self.score),
            **difference_values(self.against, self.difference),
            "paper": paper.figure / 100 if paper else None,
            "paper_label": paper.label if paper else None,
            "paper_differs": paper.differs if paper else None,
            "against_stated": self.against_stated,
        }

    def shown(self) -> dict[str, str]:
        score, undecidable = self.score, self.score.undecidable_by_descriptions
        return {
            "Puzzles": f"{self.test} ({score.answered})",
            "Responder": self.label,
            "Accuracy": with_interval(score.accuracy, score.low, score.high),
            "Training": score.seen_note,
            "In format": percent(score.in_format),
            "SD over seeds": percent(score.seed_sd),
            "Difference": self._shown_difference(),
            "Descriptions cannot decide": "" if undecidable is None else f"{undecidable} puzzles",
            "No answer": percent(score.no_answer),
            "By letter likelihood": percent(score.letter_likelihood),
            "Chance": percent(score.chance),
            "Options only": percent(score.options_only),
            "People": f"{percent(score.people)} on {score.people_puzzles}" if score.people else "",
            "The paper's": str(self.paper or ""),
        }

    def _shown_difference(self) -> str:
        if not self.difference:
            return ""
        basis = f", {self.difference.basis}" if self.difference.basis else ""
        return f"{signed(self.difference)} from {self.against}{basis}"


def percent(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{100 * value:{sign}.1f}"


def with_interval(value: float, low: float, high: float, sign: str = "") -> str:
    return f"{percent(value, sign)} ({percent(low, sign)} to {percent(high, sign)})"


def signed(gap: Difference) -> str:
    return with_interval(gap.mean, *gap.interval, "+")


def difference_values(against: str | None, gap: Difference | None) -> dict[str, Value]:
    return {
        "against": against,
        "difference": gap.mean if gap else None,
        "difference_low": gap.interval[0] if gap else None,
        "difference_high": gap.interval[1] if gap else None,
        "difference_basis": gap.basis if gap else None,
        "p": gap.p if gap else None,
    }


def tabulate(
    study: Study, cells: Sequence[Cell], output: Path, puzzles_of: PuzzlesOf
) -> tuple[Table, list[ScoreRow], list[str]]:
    """The table, its rows, and the label of the line that each cell went into."""
    metrics = [Metrics.read(output / cell.folder) for cell in cells]
    answers = identified([(cell.row.name, read_with_content(output / cell.folder, puzzles_of)) for cell in cells])
    lines = _lines(cells, metrics, answers, output)
    # (test set, benchmark, level or None for all) -> line -> one list for each seed
    groups: dict[tuple[str, str, int | str | None], dict[Row, list[list[Prediction]]]]
    groups = defaultdict(lambda: defaultdict(list))
    for cell, line, answered in zip(cells, lines, answers, strict=True):
        for benchmark, predictions in grouped(answered, lambda p: p.benchmark).items():
            groups[cell.test, benchmark, None][line].append(predictions)
            # A level that was wholly seen in training is no part of the headline, so it has no figure.
            for each in {p.level for p in headline(predictions) if p.level is not None and study.by_level}:
                groups[cell.test, benchmark, each][line].append([p for p in predictions if p.level == each])
    examples = {(line, cell.test): (cell, found) for cell, line, found in zip(cells, lines, metrics, strict=True)}
    rows = []
    tests, levels = list(study.tests), [None, *in_order({level for _, _, level in groups if level is not None})]
    for test, benchmark, level in sorted(groups, key=lambda key: (tests.index(key[0]), key[1], levels.index(key[2]))):
        all_levels = {
            line: [p for seed in seeds for p in seed] for line, seeds in groups[test, benchmark, None].items()
        }
        of_level = "" if level is None else f"level {level}"
        parts = [study.tests[test].label or test, benchmark_named(benchmark).title, of_level]
        title, key = ", ".join(filter(None, parts)), f"{benchmark} {of_level}".strip()
        for line, seeds in groups[test, benchmark, level].items():
            cell, found = examples[line, test]
            rival = next((other for other in all_levels if other.name == line.against), None)
            gap = compare(all_levels[line], all_levels[rival], level) if rival else None
            other_puzzles = found.benchmarks[benchmark].puzzles != benchmark_named(benchmark).paper_puzzles
            paper = quote_for(study, cell, key, output, puzzles=other_puzzles)
            against = rival.label if rival and gap else None
            is_stated = bool(rival and rival.model == study.models[line.model].against)
            rows.append(ScoreRow(title, line.name, line.label, pooled(seeds), against, gap, paper, is_stated))
    notes = [*model_notes(study, cells, output), *scoring_notes(cells, metrics), *_reading_notes(study, rows)]
    table = Table.of(study.title, [row.shown() for row in rows], notes, [row.values() for row in rows])
    return replace(table, notes=[*notes, *explained(table.header)]), rows, [line.label for line in lines]


def _lines(
    cells: Sequence[Cell], metrics: Sequence[Metrics], answers: Sequence[Sequence[Prediction]], output: Path
) -> list[Row]:
    """Each cell's row. Seeds that separate commands ran with other settings are not one experiment, and stay apart."""
    experiments = []
    seeds: dict[tuple[Row, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell, found, predictions in zip(cells, metrics, answers, strict=True):
        own, training = _OF_A_SEED, None
        if cell.training:
            recipe = read_run(output / cell.run).recipe
            training = binding_settings(recipe) | {"seed": None, "model": public_name(recipe.model)}
            own = (*own, *_OF_A_RUN)
        shared = {key: value for key, value in (found.settings or {}).items() if key not in own}
        experiments.append(digest_of([shared, training, sorted({str(p.content) for p in predictions})]))
        seeds[cell.row, cell.test][experiments[-1]].append(cell.seed)
    lines = []
    for cell, experiment in zip(cells, experiments, strict=True):
        of_row = seeds[cell.row, cell.test]
        label = f"{cell.row.label}, as run with seeds {', '.join(map(str, of_row[experiment]))}"
        lines.append(replace(cell.row, label=label) if len(of_row) > 1 else cell.row)
    return lines


def _reading_notes(study: Study, rows: Sequence[ScoreRow]) -> list[str]:
    notes = [METHOD_NOTE]
    if any(row.score.seen for row in rows):
        notes.append(SEEN_NOTE)
    if any(row.score.people for row in rows):
        notes.append(PEOPLE_NOTE)
    quoted = {row.paper.label for row in rows if row.paper}
    if others := [_with_scores(entry) for entry in study.paper if entry.label not in quoted]:
        notes.append(f"Also in the paper, on its own puzzles, with no counterpart here: {'; '.join(others)}.")
    if study.paper:
        notes.append(_PAPER)
    return notes


def _with_scores(entry: Published) -> str:
    scores = ", ".join(f"{score:.2f} ({benchmark_named(key).title})" for key, score in entry.scores.items())
    return f"{entry.label} {scores}"
