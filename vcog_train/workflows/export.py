"""A run's adapter or merged model as a folder that stock transformers loads, on disk or on the Hub."""

import logging
import shlex
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from os import PathLike, fspath
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.config import Export, Precision, validate
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import GeneratedPuzzles
from vcog_train.errors import UserError
from vcog_train.files import StrPath, cache_folder, require_unused
from vcog_train.publishing.upload import Repository, read_export, require_hub_id
from vcog_train.runs.export_record import ExportRecord
from vcog_train.runs.layout import EXPORT_RECORD, OWN_RECORD
from vcog_train.runs.resolving import ResolvedModel, resolve_model

log = logging.getLogger(__name__)

_CHECKED_PUZZLES = 4


@dataclass(frozen=True)
class Exported:
    folder: Path | None  # None where it was only uploaded
    url: str | None
    record: ExportRecord = field(repr=False)  # what its vcog.json holds


def export(
    run: StrPath,
    output: StrPath | None = None,
    *,
    merge: bool | None = None,
    repo: str | None = None,
    public: bool = False,
    base: StrPath | None = None,
    base_id: str | None = None,
    scores: StrPath | Sequence[StrPath] = (),
    precision: Precision = "auto",
) -> Exported:
    """Write a run or a checkpoint to `output`, upload it to `repo`, or both. An earlier export is only uploaded.

    It is reloaded and compared with the run before it is kept. Its model card has the scores that the run has
    recorded, and those of the evaluation folders in `scores`.

    >>> import vcog_train as vcog
    >>> exported = vcog.export(RUN, "adapter")
    >>> (exported.folder / "adapter_model.safetensors").is_file()
    True
    """
    folders = [scores] if isinstance(scores, str | PathLike) else scores
    given = {
        "output": None if output is None else fspath(output),
        "merge": merge,
        "repo": repo,
        "public": public,
        "base": None if base is None else fspath(base),
        "base_id": base_id,
        "scores": [fspath(folder) for folder in folders],
        "precision": precision,
    }
    source, settings = Path(run).expanduser(), validate(Export, given, {})
    if not (settings.output or settings.repo):
        raise UserError("say where the export goes: output=DIR, repo=USER/NAME, or both")
    if settings.public and not settings.repo:
        raise UserError("public=true needs repo=USER/NAME")
    repository = Repository(settings.repo, settings.public) if settings.repo else None
    if not (source / EXPORT_RECORD).is_file():
        return _export_run(source, settings, repository)
    if not repository or settings.model_dump(exclude_defaults=True, exclude={"repo", "public"}):
        raise UserError(f"{source} is already an export, so it takes only repo= and public=. Export its run again")
    record = read_export(source)
    repository.check()
    repository.create()
    return Exported(source, _upload(source, repository), record)


def _export_run(source: Path, settings: Export, repository: Repository | None) -> Exported:
    if settings.base_id:
        require_hub_id("base_id", settings.base_id)
    resolved, samples = _open_run(source, settings.base)
    output = Path(settings.output) if settings.output else cache_folder("exports") / uuid.uuid4().hex[:12]
    require_unused(output)
    if repository:
        repository.check()

    from vcog_train.publishing.write import Exporter

    exporter = Exporter.open(resolved, settings)
    if repository:
        repository.create()
    record = exporter.write(output, samples)
    if settings.output:
        log.info("Exported to %s", output)
    if not record.export.scores:
        log.info("The card has no scores. To add them, run `vcog eval model=%s output=DIR` before exporting.", source)
    if not (record.base.on_hub or record.export.merged):
        log.info("The base model goes by its folder's name. If it is on the Hub, name it with base_id=OWNER/NAME.")
    url = _upload(output, repository) if repository else None
    if not settings.output:
        shutil.rmtree(output)
    return Exported(output if settings.output else None, url, record)


def _open_run(source: Path, base: str | None) -> tuple[ResolvedModel, list[Sample]]:
    """The weights, and the samples on which the export is compared with them."""
    resolved = resolve_model(str(source.resolve()), base) if source.is_dir() else None
    if not (resolved and resolved.record and (resolved.run or (resolved.weights / OWN_RECORD).is_file())):
        raise UserError(
            f"{source} is not a run, a checkpoint in its run, or a copy of one that has {OWN_RECORD}: export its run"
        )
    puzzles = []
    if resolved.run:
        data = Prepared.open(resolved.run / "data")
        puzzles = [*islice(chain(data.stream("validation"), data.stream("train")), _CHECKED_PUZZLES)]
    if not puzzles:  # a curriculum stores none of its own, and a copy has left them behind
        puzzles = [*GeneratedPuzzles(resolved.record.recipe.data.generator, "train", _CHECKED_PUZZLES)]
    return resolved, [Sample.shuffled(puzzle, seed=0) for puzzle in puzzles]


def _upload(folder: Path, repository: Repository) -> str:
    try:
        return repository.upload(folder)
    except UserError as error:
        retry = ["vcog", "export", str(folder), f"repo={repository.name}"]
        if repository.public:
            retry.append("public=true")
        raise UserError(f"{error}. The export is kept. To upload it, run: {shlex.join(retry)}") from None
