"""What a table says below its rows about what was run, read back from the runs and evaluations themselves."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vcog_train.evaluation.responders.opening import public_name
from vcog_train.evaluation.trained import trained_on
from vcog_train.runs.metrics import Metrics
from vcog_train.runs.record import read_run
from vcog_train.studies.specification import Cell, Study


def model_notes(study: Study, cells: Sequence[Cell], output: Path) -> list[str]:
    notes = [study.description] if study.description else []
    seeds = defaultdict(set)
    for cell in cells:
        label = study.models[cell.row.model].label or cell.row.model
        seeds[label].add(cell.seed)
        text = f"{label}: {public_name(cell.scoring.model)}"
        if cell.training:
            text += f", tuned on {trained_on(read_run(output / cell.run))}"
        size = cell.scoring.image_size if cell.training or not study.lmms_eval else None
        notes.append(f"{text}, image_size={size}." if size else f"{text}.")
    lists = {label: ", ".join(map(str, sorted(own))) for label, own in seeds.items()}
    if len(set(lists.values())) > 1:
        lists = {label: f"{own} ({label})" for label, own in lists.items()}
    return [*dict.fromkeys(notes), f"Seeds: {'; '.join(dict.fromkeys(lists.values()))}."]


def scoring_notes(cells: Sequence[Cell], metrics: Sequence[Metrics]) -> list[str]:
    notes = []
    for cell, found in zip(cells, metrics, strict=True):
        if found.note:
            notes.append(found.note)
        if found.settings and found.settings.get("blank_matrix"):
            notes.append(f"{cell.row.label}: the matrix was blank.")
        if failed := sum(score.statuses["error"] for score in found.benchmarks.values()):
            notes.append(f"{cell.folder.name}: {failed} requests failed and count as wrong; run again to retry them.")
    return list(dict.fromkeys(notes))
