"""General benchmarks before and after tuning, by lmms-eval. It has its own environment, since it breaks OmegaConf."""

import logging
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.opening import resolve_responder
from vcog_train.files import digest_of, exclusive, read_json, read_versioned, staged, write_json
from vcog_train.runs.model_files import SMALL_FILES, model_folder
from vcog_train.runs.resolving import ResolvedModel
from vcog_train.studies.formats import Table
from vcog_train.studies.record import finished_cell, joined
from vcog_train.studies.specification import Cell, LmmsEval, Row, Study, Task, name_from
from vcog_train.studies.table import beside_paper, facts, paper_entry, unlike_paper

log = logging.getLogger(__name__)

FORMAT = 1
FOLDER, SCORES = "lmms_eval", "scores.json"

_BACKENDS = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl")  # named after the model types that they load
_SET_UP = (
    "`python -m venv lmms && lmms/bin/pip install lmms-eval decord 'filelock<4'`, "
    "and add lmms_eval.python=lmms/bin/python"
)


@dataclass(frozen=True)
class Scored:
    cell: Cell
    task: str
    metrics: dict[str, float]
    questions: int | None


@dataclass(frozen=True)
class Harness:
    study: Study
    settings: LmmsEval
    python: Path
    version: str

    @classmethod
    def open(cls, study: Study, cells: Sequence[Cell]) -> "Harness":
        settings = study.lmms_eval
        assert settings
        if not settings.python:
            raise UserError(f"this study needs lmms-eval in an environment of its own. Run {_SET_UP}")
        if not (found := shutil.which(settings.python)):
            raise UserError(f"lmms_eval.python={settings.python} is not a program. Run {_SET_UP}")
        python = Path(found).absolute()  # not resolved: an environment's python is a link that leads out of it
        code = "import importlib.metadata as m; print(m.version('lmms_eval'))"
        asked = subprocess.run([python, "-c", code], capture_output=True, text=True)
        if asked.returncode:
            raise UserError(f"lmms_eval.python={settings.python} does not have lmms-eval. Run {_SET_UP}")
        if settings.include_path and not Path(settings.include_path).is_dir():
            raise UserError(f"lmms_eval.include_path={settings.include_path} is not a folder")
        if len(study.protocols) > 1 or len(study.tests) > 1:
            raise UserError("a study with lmms_eval has tasks in place of protocols and tests")
        for cell in cells:
            if not (resolved := resolve_responder(cell.scoring)) or resolved.adapter:
                raise UserError(f"lmms-eval is given whole models on this machine, and {cell.scoring.model} is not one")
            model_type = read_json(model_folder(resolved.base, SMALL_FILES) / "config.json").get("model_type")
            if model_type not in _BACKENDS and not settings.backend:
                raise UserError(
                    f"{cell.scoring.model} is a {model_type} model: name the lmms-eval --model that loads it, "
                    "with lmms_eval.backend="
                )
        harness = cls(study, settings, python, asked.stdout.strip())
        if not harness.tasks:
            raise UserError(f"lmms-eval has {settings.tasks[0]} marked by OpenAI's API: add lmms_eval.judge=true")
        return harness

    @property
    def tasks(self) -> list[str]:
        return [task for task in self.settings.tasks if self.settings.judge or not self._shown(task).judged]

    def command(self, task: str, model_type: str, device: str, output: Path) -> list[str]:
        """To be run beside a folder named `model`, since a comma in a path would split --model_args."""
        settings = self.settings
        options = {
            "model": settings.backend or model_type,
            "model_args": ",".join(filter(None, ["pretrained=model", f"device_map={device}", settings.model_args])),
            "tasks": task,
            "device": device,
            "batch_size": settings.batch_size,
            "limit": settings.limit,
            "include_path": settings.include_path and Path(settings.include_path).resolve(),
            "output_path": output,
        }
        words = [f"--{name}={value}" for name, value in options.items() if value]
        return [str(self.python), "-m", "lmms_eval", *words, "--log_samples"]

    def score(
        self, cell: Cell, resolved: ResolvedModel, merge: Callable[[Path, Path], None], output: Path
    ) -> list[Scored]:
        """A task is run once for each set of weights and settings. The merged model lasts only as long as it must."""
        from vcog_train.distributed import start_ranks
        from vcog_train.model.adapters import adapter_digest
        from vcog_train.model.loading import Base

        base = Base.open(resolved.base, None, resolved.revision)
        weights = [base.fingerprint, resolved.adapter and adapter_digest(resolved.adapter)]
        settings = self.settings.model_dump(exclude={"python", "tasks", "shown", "judge"})
        root = (output / FOLDER / cell.folder.name).resolve()
        folders = {task: root / digest_of([task, weights, settings, self.version])[:12] for task in self.tasks}
        if todo := [task for task, folder in folders.items() if not folder.exists()]:
            with exclusive(root), tempfile.TemporaryDirectory(dir=root.parent, prefix=".model-") as scratch:
                model = Path(scratch, "model")
                if resolved.run:
                    merge(resolved.run, model)
                    _dress_as(model, base.folder)
                else:
                    model.symlink_to(base.folder)
                for task in todo:
                    with staged(folders[task]) as stage:
                        command = self.command(task, base.config.model_type, start_ranks().device.type, stage)
                        _run(command, task, model.parent, stage)
        saved = {task: read_versioned(folder / SCORES, FORMAT) for task, folder in folders.items()}
        return [Scored(cell, task, found["metrics"], found["questions"]) for task, found in saved.items()]

    def tabulate(self, scored: Sequence[Scored], earlier: Table | None, output: Path) -> Table:
        """With the rows of the `earlier` table that were not scored again."""
        kept = self._finished(earlier, output) if earlier else []
        study, cells = joined(self.study, [each.cell for each in scored], [each.cell for each in kept])
        newest = {(each.cell.folder, each.task): each for each in (*kept, *scored)}
        tasks = dict.fromkeys(task for _, task in newest)
        every = [replace(newest[key], cell=c) for task in tasks for c in cells if (key := (c.folder, task)) in newest]
        return replace(self, study=study)._table(every, output)

    def _finished(self, table: Table, output: Path) -> list[Scored]:
        """The newest result on disk of each of a table's rows, in the order of its tasks."""
        listed = [(record.get("task"), record["label"]) for record in table.records]
        found = []
        for path in sorted(output.glob(f"{FOLDER}/*/[!.]*/{SCORES}"), key=lambda path: path.stat().st_mtime_ns):
            name, _, seed = path.parents[1].name.rpartition("-seed")
            saved, model = read_versioned(path, FORMAT), self.study.models.get(name)
            for place, (task, label) in enumerate(listed):
                is_row = label == (model.label or name) if model else name.rpartition("_")[0] == name_from(label)
                if is_row and task == (self._shown(saved["task"]).label or saved["task"]):
                    untrained = Recipe(model=_responder_of(label, table))
                    cell = finished_cell(self.study, Row(name, "", label, None), "", int(seed), untrained, output)
                    found.append((place, Scored(cell, saved["task"], saved["metrics"], saved["questions"])))
        return [each for _, each in sorted(found, key=lambda pair: pair[0])]

    def _table(self, scored: Sequence[Scored], output: Path) -> Table:
        groups: dict[tuple[str, str, int | None], dict[str, list[Scored]]] = defaultdict(lambda: defaultdict(list))
        for each in scored:
            for metric in self._shown(each.task).metrics or each.metrics:
                if metric not in each.metrics:
                    raise UserError(f"{each.task} has no metric {metric}. It has: {', '.join(each.metrics)}")
                groups[each.task, metric, each.questions][each.cell.row.name].append(each)
        records = [
            record for (task, metric, _), rows in groups.items() for record in self._records(task, metric, rows, output)
        ]
        notes = [
            *facts(self.study, [each.cell for each in scored], output),
            f"Scored by lmms-eval {self.version}. Tuned models are merged, and get the base model's own image sizes "
            "and decoding settings.",
        ]
        if self.settings.limit:
            notes.append(f"With lmms_eval.limit, only the first {self.settings.limit} questions of a task were asked.")
        if skipped := [task for task in self.settings.tasks if task not in {each.task for each in scored}]:
            notes.append(f"Not run without lmms_eval.judge=true, since OpenAI's API marks it: {', '.join(skipped)}.")
        if any(record["paper_label"] for record in records):
            notes.append(
                "The paper's figures are quoted from Cao et al. 2025 and were not measured here. "
                "Which metric each of them is, is our reading."
            )
        return Table.of(self.study.title, list(map(_shown, records)), notes, records)

    def _records(self, task: str, metric: str, rows: dict[str, list[Scored]], output: Path) -> list[dict[str, Any]]:
        shown = self._shown(task)
        values = {name: [shown.scale * each.metrics[metric] for each in seeds] for name, seeds in rows.items()}
        records = []
        for name, (first, *_) in rows.items():
            cell, key = first.cell, f"{task} {metric}"
            entry, rival = paper_entry(self.study, cell, key), values.get(cell.row.against or "")
            records.append(
                {
                    "task": shown.label or task,
                    "metric": metric,
                    "questions": first.questions,
                    "label": cell.row.label,
                    "seeds": len(values[name]),
                    "score": fmean(values[name]),
                    "seed_sd": stdev(values[name]) if len(values[name]) > 1 else None,
                    "change": fmean(values[name]) - fmean(rival) if rival else None,
                    "paper": entry and entry.scores[key],
                    "paper_label": entry and entry.label,
                    "paper_differs": entry and unlike_paper(entry, cell, output, questions=bool(self.settings.limit)),
                }
            )
        return records

    def _shown(self, task: str) -> Task:
        return self.settings.shown.get(task, Task())


def _responder_of(label: str, table: Table) -> str:
    """The model that a table's notes name for a row."""
    notes = (note.removeprefix(f"{label}: ") for note in table.notes if note.startswith(f"{label}: "))
    return next(notes, label).removesuffix(".")


def _dress_as(merged: Path, base: Path) -> None:
    """An export has the run's image size and greedy decoding. Here only the weights may differ from the base."""
    for path in merged.iterdir():
        if ".safetensors" not in path.name:
            path.unlink()
    for path in base.iterdir():
        if path.is_file() and ".safetensors" not in path.name:
            (merged / path.name).symlink_to(path)


def _run(command: list[str], task: str, beside: Path, folder: Path) -> None:
    log.info("lmms-eval: %s", task)
    code = subprocess.run(command, cwd=beside, stdin=subprocess.DEVNULL).returncode
    # lmms-eval also exits with 0 after an error, so only its results count.
    found = [read_json(path) for path in folder.rglob("*_results.json")]
    results = found[0].get("results", {}).get(task, {}) if found else {}
    metrics = {
        key.removesuffix(",none"): value
        for key, value in results.items()
        if "," in key and "_stderr" not in key and isinstance(value, int | float) and value == value
    }
    if code or not metrics:
        raise UserError(f"lmms-eval gave no result for {task}; its own messages are above. Finished tasks are kept")
    questions = found[0].get("n-samples", {}).get(task, {}).get("effective")
    write_json(folder / SCORES, {"format": FORMAT, "task": task, "metrics": metrics, "questions": questions})


def _shown(record: dict[str, Any]) -> dict[str, str]:
    def figure(key: str, sign: str = "") -> str:
        return "" if record[key] is None else f"{record[key]:{sign}.2f}"

    paper = record["paper_label"] and beside_paper(figure("paper"), record["paper_label"], record["paper_differs"])
    return {
        "Benchmark": record["task"],
        "Metric": record["metric"],
        "Questions": str(record["questions"] or ""),
        "Model": record["label"],
        "Score": figure("score"),
        "SD over seeds": figure("seed_sd"),
        "Change": figure("change", "+"),
        "The paper's": paper or "",
    }
