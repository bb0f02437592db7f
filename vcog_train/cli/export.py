"""`vcog export`"""

import logging
import shlex
import shutil
import uuid
from itertools import chain, islice
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.cli.arguments import Arguments
from vcog_train.config import Export, Generator, validate
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import GeneratedPuzzles
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, require_unused
from vcog_train.publishing.upload import Repository, export_files, require_hub_id
from vcog_train.runs.resolving import EXPORT_RECORD, OWN_RECORD, ResolvedModel, resolve_model

log = logging.getLogger(__name__)

_CHECKED_PUZZLES = 4


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1)
    export(Path(arguments.words[0]).expanduser(), validate(Export, {}, arguments.settings))


def export(source: Path, settings: Export) -> None:
    """`source` is a run or a checkpoint, or an earlier export that is only to be uploaded."""
    if not (settings.output or settings.repo):
        raise UserError("say where the export goes: output=DIR, repo=USER/NAME, or both")
    if settings.public and not settings.repo:
        raise UserError("public=true needs repo=USER/NAME")
    repository = Repository(settings.repo, settings.public) if settings.repo else None
    if (source / EXPORT_RECORD).is_file():
        if not repository or settings.model_fields_set - {"repo", "public"}:
            raise UserError(f"{source} is already an export, so it takes only repo= and public=. Export its run again")
        export_files(source)
        repository.check()
        repository.create()
        _upload(source, repository)
        return

    resolved, samples = _open_run(source, settings)
    output = Path(settings.output) if settings.output else cache_folder("exports") / uuid.uuid4().hex[:12]
    require_unused(output)
    if repository:
        repository.check()

    from vcog_train.publishing.write import Exporter

    exporter = Exporter.plan(resolved, settings)
    if repository:
        repository.create()
    record = exporter.write(output, samples)
    if settings.output:
        log.info("Exported to %s", output)
    if not record["export"]["scores"]:
        log.info("The card has no scores. To add them, run `vcog eval model=%s output=DIR` before exporting.", source)
    if not (record["base"]["on_hub"] or exporter.merge):
        log.info("The base model goes by its folder's name. If it is on the Hub, name it with base_id=OWNER/NAME.")
    if repository:
        _upload(output, repository)
    if not settings.output:
        shutil.rmtree(output)


def _open_run(source: Path, settings: Export) -> tuple[ResolvedModel, list[Sample]]:
    if settings.base_id:
        require_hub_id("base_id", settings.base_id)
    resolved = resolve_model(str(source.resolve()), settings.base) if source.is_dir() else None
    if not (resolved and resolved.record and (resolved.run or (resolved.weights / OWN_RECORD).is_file())):
        raise UserError(
            f"{source} is not a run, a checkpoint in its run, or a copy of one that has {OWN_RECORD}: export its run"
        )
    puzzles = []
    if resolved.run:
        data = Prepared.open(resolved.run / "data")
        puzzles = [*islice(chain(data.stream("validation"), data.stream("train")), _CHECKED_PUZZLES)]
    if not puzzles:  # a curriculum stores none of its own, and a copy has left them behind
        generator = Generator(**resolved.record["recipe"]["data"]["generator"])
        puzzles = [*GeneratedPuzzles(generator, "train", _CHECKED_PUZZLES)]
    return resolved, [Sample.shuffled(puzzle, seed=0) for puzzle in puzzles]


def _upload(folder: Path, repository: Repository) -> None:
    retry = shlex.join(["vcog", "export", str(folder), f"repo={repository.name}"] + ["public=true"] * repository.public)
    try:
        address = repository.upload(folder)
    except UserError as error:
        raise UserError(f"{error}. The export is kept. To upload it, run: {retry}") from None
    log.info("Uploaded to %s (%s)", address, "public" if repository.public else "private")
