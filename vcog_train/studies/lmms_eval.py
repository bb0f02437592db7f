"""General benchmarks before and after tuning, by lmms-eval. It has its own environment, since it breaks OmegaConf."""

import logging
import math
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from vcog_train.errors import UserError
from vcog_train.evaluation.responders.opening import resolve_responder
from vcog_train.files import digest_of, exclusive, read_json, read_versioned, staged, write_json
from vcog_train.runs.model_files import SMALL_FILES, model_folder
from vcog_train.runs.resolving import ResolvedModel
from vcog_train.studies.specification import Cell, LmmsEval, Study

log = logging.getLogger(__name__)

FORMAT = 1
FOLDER, SCORES = "lmms_eval", "scores.json"

_SET_UP = (
    "`python -m venv lmms && lmms/bin/pip install lmms-eval decord 'filelock<4'`, "
    "and add lmms_eval.python=lmms/bin/python"
)


class TaskScores(BaseModel, frozen=True):
    """What is kept of lmms-eval's results for one task."""

    format: int = FORMAT
    task: str
    metrics: dict[str, float]
    questions: int | None

    @classmethod
    def read(cls, path: Path) -> "TaskScores":
        try:
            return cls.model_validate(read_versioned(path, FORMAT))
        except ValidationError:
            raise UserError(f"{path} does not hold a task's scores: delete its folder to run it again") from None


@dataclass(frozen=True)
class Scored:
    cell: Cell
    scores: TaskScores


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
                raise UserError(f"lmms-eval is given full models on this machine, and {cell.scoring.model} is not one")
            model_type = read_json(model_folder(resolved.base, SMALL_FILES) / "config.json").get("model_type")
            if not (settings.backend or _backend(model_type)):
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
        return [task for task in self.settings.tasks if self.settings.judge or not self.settings.task(task).judged]

    def command(self, task: str, model_type: str, device: str, output: Path) -> list[str]:
        """To be run beside a folder named `model`, since a comma in a path would split --model_args."""
        settings = self.settings
        options = {
            "model": settings.backend or _backend(model_type),
            "model_args": ",".join(filter(None, ["pretrained=model", f"device_map={device}", settings.model_args])),
            "tasks": task,
            "device": device,
            "batch_size": settings.batch_size,
            "limit": settings.limit,
            "include_path": Path(settings.include_path).resolve() if settings.include_path else None,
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
        from vcog_train.model.loading import PretrainedVLM

        base = PretrainedVLM.open(resolved.base, None, resolved.revision)
        weights = [base.fingerprint, adapter_digest(resolved.adapter) if resolved.adapter else None]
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
        return [Scored(cell, TaskScores.read(folder / SCORES)) for folder in folders.values()]


def _backend(model_type: str) -> str | None:
    from vcog_train.model.families import FAMILIES

    return FAMILIES[model_type].lmms_backend if model_type in FAMILIES else None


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
        if "," in key and "_stderr" not in key and isinstance(value, int | float) and math.isfinite(value)
    }
    if code or not metrics:
        raise UserError(f"lmms-eval gave no result for {task}; its own messages are above. Finished tasks are kept")
    questions = found[0].get("n-samples", {}).get(task, {}).get("effective")
    write_json(folder / SCORES, TaskScores(task=task, metrics=metrics, questions=questions).model_dump())
