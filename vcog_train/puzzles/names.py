"""TEMPORARY: all of this is in `vcog_train.suites`."""

from dataclasses import dataclass

from vcog_train import suites
from vcog_train.suites.mars import mars_name, mars_rules
from vcog_train.suites.raven import RAVEN_CONFIGURATIONS, RAVEN_NOTE, RAVEN_OPTIONS, is_raven

__all__ = ["RAVEN_CONFIGURATIONS", "RAVEN_NOTE", "RAVEN_OPTIONS", "is_raven", "mars_name", "mars_rules"]
RAVEN_BENCHMARKS = {"raven": "RAVEN", "i-raven": "I-RAVEN", "raven-fair": "RAVEN-FAIR"}


@dataclass(frozen=True)
class Facts:
    benchmark: str
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None


def facts_from_id(puzzle_id: str) -> Facts | None:
    f = suites.facts_from_id(puzzle_id)
    return Facts(f.benchmark, f.template, f.level, f.layout, f.distractors) if f else None


def licence_note(benchmark: str) -> str:
    return suites.benchmark_named(benchmark).licence_note
