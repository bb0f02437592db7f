"""One record for each benchmark. To add one, write its `Benchmark` in a file here and put it in the table."""

from vcog_train.puzzles.puzzle import CUSTOM as _CUSTOM_NAME
from vcog_train.suites.benchmark import Benchmark, Facts
from vcog_train.suites.mars import MARS
from vcog_train.suites.raven import I_RAVEN, RAVEN, RAVEN_FAIR, RAVEN_SPLIT, is_raven, variant

__all__ = [
    "BENCHMARKS",
    "CUSTOM",
    "GENERATED",
    "GENERATED_OOD",
    "MARS",
    "RAVEN",
    "RAVEN_SPLIT",
    "Benchmark",
    "Facts",
    "benchmark_named",
    "facts_from_id",
]


def _users_set(name: str) -> Benchmark:
    return Benchmark(name, name, f"The {name} puzzles keep the licence of their source.")


_DRAWN = "The generated puzzles were drawn by vcog-train (Apache-2.0) and hold no third-party images."
GENERATED = Benchmark("generated", "Generated", _DRAWN, dealt="as they were generated")
# Scores keep the generator's ood split apart under this name.
GENERATED_OOD = Benchmark("generated_ood", "Generated, held out", _DRAWN, trainable=False)
CUSTOM = _users_set(_CUSTOM_NAME)

# In the order of a table's columns.
BENCHMARKS = {each.name: each for each in (MARS, RAVEN, I_RAVEN, RAVEN_FAIR, GENERATED, GENERATED_OOD)}


def benchmark_named(name: str, layout: str | None = None) -> Benchmark:
    """For any name. A variant of RAVEN is named after its folder, so it may show only in a puzzle's `layout`."""
    if name in BENCHMARKS:
        return BENCHMARKS[name]
    return variant(name) if is_raven(name, layout) else _users_set(name)


def facts_from_id(puzzle_id: str) -> Facts | None:
    """For an id that some benchmark recognises, such as `pd_tf2_78_M_ss1` or `center_single_RAVEN_7_val`."""
    for benchmark in BENCHMARKS.values():
        if benchmark.facts and (facts := benchmark.facts(puzzle_id)):
            return facts
    return None
