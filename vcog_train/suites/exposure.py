"""What a model's training has shown it of a benchmark, which its scores there must say."""

from collections.abc import Collection, Iterable

from vcog_train.config import Exposure
from vcog_train.suites.benchmark import Benchmark
from vcog_train.suites.mars import MARS
from vcog_train.suites.raven import RAVEN

NOTES: dict[Exposure, str] = {
    "mars_look": "This model is trained on generated pictures modelled on MaRs', so that look is not new to it.",
    "raven_puzzles": "This model is trained on RAVEN or a variant of it, so RAVEN is not out of domain for it.",
    "raven_look": (
        "This model is trained on generated puzzles in RAVEN's own grammar and look, "
        "so RAVEN is not out of domain for it."
    ),
    "raven_kinds": (
        "This model is trained on generated puzzles with RAVEN's kinds of rule, greys or eight options, "
        "so RAVEN is no longer fully out of domain for it."
    ),
}


def exposure_notes(exposure: Collection[Exposure], scored: Iterable[Benchmark] = (MARS, RAVEN)) -> list[str]:
    """For MaRs, and for RAVEN with its variants, the strongest that applies."""
    families = {RAVEN.name if each.grouped_by == RAVEN.grouped_by else each.name for each in scored}
    notes: dict[str, str] = {}
    for name, note in NOTES.items():
        if name in exposure and (family := name.partition("_")[0]) in families:
            notes.setdefault(family, note)
    return list(notes.values())


def exposure_of_format_1(resembles_raven: bool, is_generated: bool) -> list[Exposure]:
    """That format did not record MaRs' look, which its generator drew by default."""
    applies: dict[Exposure, bool] = {"mars_look": is_generated, "raven_kinds": resembles_raven}
    return [name for name in applies if applies[name]]
