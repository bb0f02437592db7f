"""lmms-eval's scores as a study's table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.studies.formats import Table, Value
from vcog_train.studies.lmms_eval import FOLDER, SCORES, Harness, Scored, TaskScores
from vcog_train.studies.notes import model_notes
from vcog_train.studies.paper import QUOTED, Quote, quote_for
from vcog_train.studies.record import finished_cell, joined
from vcog_train.studies.specification import LmmsEval, Row, Study, name_from


@dataclass(frozen=True)
class TaskRow:
    """One model on one metric of a task."""

    task: str
    metric: str
    questions: int | None
    label: str
    seeds: int
    score: float
    seed_sd: float | None
    change: float | None  # from the model that it is compared with
    paper: Quote | None

    def values(self) -> dict[str, Value]:
        return vars(self) | {
            "paper": self.paper.figure if self.paper else None,
            "paper_label": self.paper.label if self.paper else None,
            "paper_differs": self.paper.differs if self.paper else None,
        }

    def shown(self) -> dict[str, str]:
        return {
            "Benchmark": self.task,
            "Metric": self.metric,
            "Questions": str(self.questions or ""),
            "Model": self.label,
            "Score": f"{self.score:.2f}",
            "SD over seeds": "" if self.seed_sd is None else f"{self.seed_sd:.2f}",
            "Change": "" if self.change is None else f"{self.change:+.2f}",
            "The paper's": str(self.paper or ""),
        }


def tabulate_tasks(
    harness: Harness, scored: Sequence[Scored], earlier: Table | None, output: Path
) -> tuple[Table, list[TaskRow]]:
    """With the rows of the `earlier` table that were not scored again."""
    settings = harness.settings
    kept = _finished(harness, earlier, output) if earlier else []
    study, cells = joined(harness.study, [each.cell for each in scored], [each.cell for each in kept])
    newest = {(each.cell.folder, each.scores.task): each for each in (*kept, *scored)}
    tasks = dict.fromkeys(task for _, task in newest)
    every = [replace(newest[key], cell=c) for task in tasks for c in cells if (key := (c.folder, task)) in newest]
    rows = _rows(study, settings, every, output)
    notes = [
        *model_notes(study, [each.cell for each in every], output),
        f"Scored by lmms-eval {harness.version}. Tuned models are merged, and get the base model's own image sizes "
        "and decoding settings.",
    ]
    if settings.limit:
        notes.append(f"With lmms_eval.limit, only the first {settings.limit} questions of a task were asked.")
    if skipped := [task for task in settings.tasks if task not in tasks]:
        notes.append(f"Not run without lmms_eval.judge=true, since OpenAI's API marks it: {', '.join(skipped)}.")
    if any(row.paper for row in rows):
        notes.append(f"{QUOTED} Which metric each of them is, is our reading.")
    return Table.of(study.title, [row.shown() for row in rows], notes, [row.values() for row in rows]), rows


def _rows(study: Study, settings: LmmsEval, scored: Sequence[Scored], output: Path) -> list[TaskRow]:
    # (task, metric, questions) -> a row's name -> one for each seed
    groups: dict[tuple[str, str, int | None], dict[str, list[Scored]]] = defaultdict(lambda: defaultdict(list))
    for each in scored:
        found = each.scores
        for metric in settings.task(found.task).metrics or found.metrics:
            if metric not in found.metrics:
                raise UserError(f"{found.task} has no metric {metric}. It has: {', '.join(found.metrics)}")
            groups[found.task, metric, found.questions][each.cell.row.name].append(each)
    rows = []
    for (task, metric, questions), group in groups.items():
        shown = settings.task(task)
        values = {name: [shown.scale * each.scores.metrics[metric] for each in seeds] for name, seeds in group.items()}
        for name, own in values.items():
            cell = group[name][0].cell
            rival = values.get(cell.row.against or "")
            rows.append(
                TaskRow(
                    task=shown.label or task,
                    metric=metric,
                    questions=questions,
                    label=cell.row.label,
                    seeds=len(own),
                    score=fmean(own),
                    seed_sd=stdev(own) if len(own) > 1 else None,
                    change=fmean(own) - fmean(rival) if rival else None,
                    paper=quote_for(study, cell, f"{task} {metric}", output, questions=bool(settings.limit)),
                )
            )
    return rows


def _finished(harness: Harness, table: Table, output: Path) -> list[Scored]:
    """The newest result on disk of each of a table's rows, in the order of its tasks."""
    listed = list(zip(table.column("task"), table.column("label"), strict=True))
    found = []
    for path in sorted(output.glob(f"{FOLDER}/*/[!.]*/{SCORES}"), key=lambda path: path.stat().st_mtime_ns):
        name, _, seed = path.parents[1].name.rpartition("-seed")
        saved, model = TaskScores.read(path), harness.study.models.get(name)
        for place, (task, label) in enumerate(listed):
            is_row = label == (model.label or name) if model else name.rpartition("_")[0] == name_from(label)
            if is_row and task == (harness.settings.task(saved.task).label or saved.task):
                untrained = Recipe(model=_responder_of(label, table))
                cell = finished_cell(harness.study, Row(name, "", label, None), "", int(seed), untrained, output)
                found.append((place, Scored(cell, saved)))
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def _responder_of(label: str, table: Table) -> str:
    """The model that a table's notes name for a row."""
    notes = (note.removeprefix(f"{label}: ") for note in table.notes if note.startswith(f"{label}: "))
    return next(notes, label).removesuffix(".")
