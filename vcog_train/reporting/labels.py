"""Names by which a reader tells a report's rows apart: the user's, or else ours."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vcog_train.errors import UserError
from vcog_train.reporting.entries import Entry, Gathered
from vcog_train.studies.formats import one_line


def labelled(found: Gathered, labels: Mapping[str, str]) -> Gathered:
    """A key of `labels` is a row's name in the report or in its study, or its folder."""
    shown = _told_apart(found.entries)
    rows = [row for study in found.studies for row in study.rows]
    of_series: dict[str, str] = {}
    of_rows: dict[str, str] = {}
    for key, text in labels.items():
        if not (label := one_line(text)):
            raise UserError(f"the label for '{key}' is empty")
        old = {row.label for row in rows if row.label == key}
        old |= {row.label for study in found.studies for row in study.scores if row.name == key}
        named = [e for e, apart in zip(found.entries, shown, strict=True) if key == apart.label or _is_named(e, key)]
        old |= {entry.label for entry in named if entry.seed is not None}
        named += [entry for entry in found.entries if entry.seed is not None and entry.label in old]
        if not named and not old:
            names = dict.fromkeys([*(entry.label for entry in shown), *(row.label for row in rows)])
            raise UserError(f"there is no row or folder '{key}' to label. The rows are: {'; '.join(names)}")
        of_series |= dict.fromkeys((entry.series for entry in named), label)
        of_rows |= dict.fromkeys(old, label)
    entries = [replace(entry, label=of_series.get(entry.series, one_line(entry.label))) for entry in found.entries]
    return replace(found, entries=_told_apart(entries), studies=[study.relabelled(of_rows) for study in found.studies])


def _is_named(entry: Entry, key: str) -> bool:
    folder = entry.folder
    return key == entry.label or bool(folder and (key == folder.name or Path(key).resolve() == folder))


def _told_apart(entries: list[Entry]) -> list[Entry]:
    """Labels that are shared gain the first part of their folders' paths that differs."""
    sharers = defaultdict(set)
    for entry in entries:
        sharers[entry.label].add(entry.series)

    def label(entry: Entry) -> str:
        own, others = Path(entry.series).parts, [Path(series).parts for series in sharers[entry.label]]
        if len(others) == 1:
            return entry.label
        depth = next(n for n in range(1, len(own) + 1) if sum(other[-n:] == own[-n:] for other in others) == 1)
        return one_line(f"{entry.label} ({'/'.join(own[-depth:])})")

    return [replace(entry, label=label(entry)) for entry in entries]
