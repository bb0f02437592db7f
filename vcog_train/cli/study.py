"""`vcog study`"""

import ctypes
import gc
import logging
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from vcog_train.cli.arguments import Arguments
from vcog_train.cli.eval import score_model
from vcog_train.cli.train import train
from vcog_train.config import Data
from vcog_train.data_prep.prepare import check_settings
from vcog_train.data_prep.selection import select
from vcog_train.errors import UserError
from vcog_train.eval.controls import CONTROLS
from vcog_train.eval.responders import locate_model, open_responder
from vcog_train.eval.results import tabulate
from vcog_train.eval.runner import require_own
from vcog_train.eval.study import EVALS, FORMAT, RECORD_SUFFIX, RUNS, Cell, load_study
from vcog_train.files import require_unused, write_json
from vcog_train.model.api import is_api_model

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1, required=["output"])
    name, output = Path(arguments.words[0]).stem, arguments.output
    study, cells = load_study(arguments.words[0], arguments.without("output"))
    _check(cells, output)
    _score(cells, output)
    table = tabulate(study, cells, output)
    table.write(output, name)
    scored = [{"folder": c.folder.as_posix(), "label": c.row.label, "test": c.test, "seed": c.seed} for c in cells]
    write_json(output / f"{name}{RECORD_SUFFIX}", {"format": FORMAT, "table": asdict(table), "cells": scored})
    log.info("\n%s\nWritten to %s.md, .csv and .tex. Next: vcog report %s output=report.html",
             table.markdown(), output / name, output)  # fmt: skip


def _check(cells: Sequence[Cell], output: Path) -> None:
    """Whatever can be known to fail without training or asking a model."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError(f"a study runs in one process. Launch its runs with output={output / RUNS}/MODEL-seedN first")
    if not any((output / part).is_dir() for part in (RUNS, EVALS)):
        require_unused(output)
    for cell in cells:
        require_own(output / cell.folder)
        if cell.training and (cell.training.model in CONTROLS or is_api_model(cell.training.model)):
            raise UserError(
                f"the study trains its model '{cell.row.model}', and {cell.training.model} cannot be trained: "
                f"add it with also={cell.training.model}, or choose the other rows with only="
            )
    # A seed changes nothing that is checked here.
    firsts = [cell for cell in cells if cell.seed == cells[0].seed]
    trained = [cell.training for cell in firsts if cell.training]
    for recipe in trained:
        check_settings(recipe.data)
    tested = [cell.scoring.data.model_copy(update={"think": False}) for cell in firsts if cell.has_source]
    sources: list[Data] = [*(recipe.data for recipe in trained), *tested]
    for data in dict.fromkeys(sources):
        select(data)
    for cell in firsts:
        open_responder(cell.scoring, locate_model(cell.scoring))
    if trained:
        from vcog_train.model.ranks import start_ranks
        from vcog_train.train.sft import open_base

        for recipe in dict.fromkeys(trained):
            open_base(recipe, start_ranks())
    for place, cell in {output / cell.run: cell for cell in cells if cell.training}.items():
        if cell.training and (place / "adapter").is_dir():
            train(cell.training, place)  # refuses a finished run of other settings, and changes nothing


def _score(cells: Sequence[Cell], output: Path) -> None:
    # Untrained models first: they meet a protocol's or a test set's faults before any time goes into training.
    ordered = sorted(cells, key=lambda cell: (bool(cell.training), cell.seed))
    for number, cell in enumerate(ordered, 1):
        log.info("\n[%d/%d] %s", number, len(cells), cell.folder.name)
        recipe = cell.scoring
        if cell.training:
            recipe = recipe.model_copy(update={"model": str(_trained(cell, output))})
        score_model(recipe, {}, cell.has_source, output / cell.folder)
        _free_memory()


def _trained(cell: Cell, output: Path) -> Path:
    place = (output / cell.run).resolve()
    if cell.training and not (place / "adapter").is_dir():
        train(cell.training, place)
        _free_memory()
    return place


def _free_memory() -> None:
    """The next cell measures what is free, so the allocators must hand back what they keep for reuse."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
