"""What a run must go on saying about the runs that its weights have been through."""

import logging

from vcog_train.runs.inheriting import Parent
from vcog_train.runs.record import ParentRecord, RunRecord

log = logging.getLogger(__name__)


def with_lineage(record: RunRecord, parent: Parent) -> RunRecord:
    """A new run's record, which then speaks for everything that the weights were ever trained on."""
    before, data = parent.resolved.record, record.data
    trained, held_out = set(record.seen.templates), set(record.held_out_templates)
    if before:
        if spent := sorted(trained.intersection(before.held_out_templates)):
            log.warning(
                "This run trains on %d templates that %s held out, such as %s. Its scores will count them as seen.",
                *(len(spent), parent.name, spent[0]),
            )
        if before.recipe.data.contrast and record.recipe.data.thinks and not record.recipe.data.contrast:
            log.warning("%s was trained with data.contrast=true, and this run teaches it another form.", parent.name)
        held_out.update(before.held_out_templates)
        data = data.model_copy(
            update={
                "benchmarks": sorted({*data.benchmarks, *before.data.benchmarks}),
                "exposure": sorted({*data.exposure, *before.data.exposure}),
            }
        )
    return record.model_copy(
        update={"parent": _parent_record(parent), "held_out_templates": sorted(held_out - trained), "data": data}
    )


def parent_changes(earlier: RunRecord, parent: Parent) -> list[str]:
    """Why a run cannot be resumed from this parent."""
    then, now = (each.adapter if each else None for each in (earlier.parent, _parent_record(parent)))
    return [] if then == now else [f"the adapter of model={parent.name} is not the one that it started from"]


def _parent_record(parent: Parent) -> ParentRecord | None:
    from vcog_train.model.adapters import adapter_digest

    record, adapter = parent.resolved.record, parent.resolved.adapter
    if record is None:
        return None
    return ParentRecord(
        name=parent.name,
        method=record.recipe.train.method,
        reasoning=record.recipe.data.reasoning,
        source=record.data.source,
        adapter=adapter_digest(adapter) if adapter else None,
        from_scratch=record.from_scratch,
        parent=record.parent,
    )
