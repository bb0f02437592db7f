"""The run folder: its record, when it may be resumed, and checkpoints that count only once they are complete."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vcog_train.config import Recipe
from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.files import exclusive, removed_if_unused, require_unused, staged
from vcog_train.runs.binding import binding_settings
from vcog_train.runs.layout import PERCEPTION, RESUME, RUN_RECORD, SEAL, checkpoint_step, checkpoints, result
from vcog_train.runs.record import RunRecord, read_run
from vcog_train.runs.seal import Seal, damage
from vcog_train.training.record import public_recipe

log = logging.getLogger(__name__)

_PARTIAL = ".*.partial"  # what a killed write leaves behind
_RESUMABLE_CHECKPOINTS = 2  # older ones keep their adapter, and lose the optimiser's much larger state


@dataclass(frozen=True)
class RunFolder:
    path: Path
    ranks: Ranks
    is_writer: bool  # writes what ranks have in common; one rank for each disk

    @classmethod
    @contextmanager
    def hold(cls, path: Path, ranks: Ranks) -> Iterator["RunFolder"]:
        path = path.resolve()
        with removed_if_unused(path), ExitStack() as stack:
            is_writer = ranks.sharing(path)[0] == ranks.rank
            with ranks.together():
                if is_writer:
                    stack.enter_context(exclusive(path))
                    _require_run_or_unused(path)
            yield cls(path, ranks, is_writer)

    def earlier(self, recipe: Recipe, is_same_data: Callable[[RunRecord], bool]) -> RunRecord | None:
        """The record of work that this job carries on. A run that never saved has nothing to lose, and restarts."""
        has_saved = any(checkpoints(path) or result(path) for path in (self.path, self.path / PERCEPTION))
        if not any(self.ranks.gather(has_saved)):
            return None
        with self.ranks.together():
            if not (self.path / RUN_RECORD).exists():
                raise UserError(
                    f"{self.path} holds a run on some of the machines only: resume on those that it started on, "
                    "or choose another output="
                )
            record = read_run(self.path)
        self.ranks.require_same({f"the run that {self.path.name} holds": record.started})
        before, now = (binding_settings(public_recipe(each)) for each in (record.recipe, recipe))
        self.refuse_changes(
            [f"{key} was {before[key]} and is now {now[key]}" for key in now if now[key] != before[key]]
        )
        if not is_same_data(record):
            self.refuse_changes([f"the puzzles or annotations of data.source={recipe.data.source} have changed"])
        return record

    def refuse_changes(self, changes: list[str]) -> None:
        if changes:
            state = "a finished" if self.is_finished else "an unfinished"
            raise UserError(f"{self.path} holds {state} run, and {'; '.join(changes)}. Choose another output=")

    @property
    def is_finished(self) -> bool:
        return result(self.path) is not None

    def begin(self, record: RunRecord, copies: Mapping[str, Path]) -> None:
        """The record comes first, since it marks the folder as a run. Nothing relies on the rest before a save."""
        with self.ranks.together():
            if self.is_writer:
                self.path.mkdir(exist_ok=True)
                record.write(self.path / RUN_RECORD)
                for name, original in copies.items():
                    with staged(self.path / name) as stage:
                        for file in filter(Path.is_file, original.iterdir()):
                            shutil.copyfile(file, stage / file.name)
                        shutil.rmtree(self.path / name, ignore_errors=True)

    def write_record(self, record: RunRecord) -> None:
        with self.ranks.together():
            if self.is_writer:
                record.write(self.path / RUN_RECORD)

    def newest_checkpoint(self) -> Path | None:
        """The last one that is intact on every disk."""
        everywhere = self.ranks.gather({path.name for path in checkpoints(self.path)})
        for name in sorted(set.intersection(*everywhere), key=lambda name: -checkpoint_step(Path(name))):
            own = damage(self.path / name, resuming=True) if self.is_writer else None
            problems = [problem for problem in self.ranks.gather(own) if problem]
            if not problems:
                log.info("Resuming from %s.", name)
                return self.path / name
            log.warning("Cannot resume from %s (%s): falling back to the checkpoint before it.", name, problems[0])
        if any(everywhere):
            log.warning("No checkpoint is intact, so training starts again.")
        return None

    @contextmanager
    def sealed(self, name: str) -> Iterator[Path]:
        """A folder that all ranks write into. It takes its name once its files are on disk and listed."""
        stage = self.path / f".{name}.partial"
        try:
            with self.ranks.together():
                if self.is_writer:
                    _remove_partial(self.path)
                    stage.mkdir()
            yield stage  # not `together`, since DeepSpeed's save holds collectives
            self.ranks.wait()
            with self.ranks.together():
                if self.is_writer:
                    self._seal(stage, self.path / name)
        finally:
            if self.is_writer:
                shutil.rmtree(stage, ignore_errors=True)

    def _seal(self, stage: Path, final: Path) -> None:
        seal = Seal.of(stage)
        seal.write(stage)
        for name in [*seal.files, SEAL]:
            with (stage / name).open("rb") as file:
                os.fsync(file.fileno())
        shutil.rmtree(final, ignore_errors=True)  # a damaged checkpoint of the same step
        stage.rename(final)

    def prune(self, step: int | None) -> None:
        """Drop optimiser states that are no longer needed after saving at `step`, or at all once finished."""
        if not self.is_writer:
            return
        spent = checkpoints(self.path)
        if step is not None:
            spent = [path for path in spent if checkpoint_step(path) <= step][:-_RESUMABLE_CHECKPOINTS]
        for checkpoint in spent:
            shutil.rmtree(checkpoint / RESUME, ignore_errors=True)


def _remove_partial(run: Path) -> None:
    for stale in run.glob(_PARTIAL):
        if stale.is_dir():
            shutil.rmtree(stale)
        else:
            stale.unlink()


def _require_run_or_unused(path: Path) -> None:
    if (path / RUN_RECORD).exists():
        try:
            read_run(path)
        except UserError as error:  # other tools write a file of this name too
            raise UserError(f"{path} already exists and is not empty: choose another output=. {error}") from None
    else:
        require_unused(path)
