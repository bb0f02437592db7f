"""The paper's figures beside ours, and what stands in the way of comparing them."""

import re
from dataclasses import dataclass
from pathlib import Path

from vcog_train.evaluation.responders.opening import public_name
from vcog_train.runs.record import read_run
from vcog_train.studies.specification import Cell, Published, Study

QUOTED = "The paper's figures are quoted from Cao et al. 2025 and were not measured here."


@dataclass(frozen=True)
class Quote:
    figure: float  # in the table's own unit
    label: str
    differs: str  # what was otherwise in the paper

    def __str__(self) -> str:
        caveat = f"; not comparable: other {self.differs}" if self.differs else ""
        return f"{self.figure:.2f} ({self.label}{caveat})"


def quote_for(study: Study, cell: Cell, key: str, output: Path, **differences: bool) -> Quote | None:
    """The paper's figure under `key`, if it has one. `differences` are those that only the caller knows of."""
    entry = next((entry for entry in study.paper if key in entry.scores and _is_beside(entry, study, cell)), None)
    if entry is None:
        return None
    other_split = bool(cell.training) and read_run(output / cell.run).recipe.data.split != "paper"
    unlike = {"model": not _is_same_model(entry, cell), **differences, "training split": other_split}
    return Quote(entry.scores[key], entry.label, ", ".join(what for what, differs in unlike.items() if differs))


def _is_beside(entry: Published, study: Study, cell: Cell) -> bool:
    """Whether it is for this row, or for the same model in a row that the user added."""
    if not (study.models[cell.row.model].responder and _is_same_model(entry, cell)):
        return entry.beside == cell.row.name
    model, _, protocol = (entry.beside or "").partition("/")
    return protocol == cell.row.protocol and not (model in study.models and study.models[model].train)


def _is_same_model(entry: Published, cell: Cell) -> bool:
    theirs, ours = (re.split("[/:]", name)[-1].lower() for name in (entry.model, public_name(cell.scoring.model)))
    return theirs == ours
