"""RAVEN and its variants: their configurations, how they are told apart, and how people do."""

import re
from dataclasses import replace

from vcog_train.suites.benchmark import Benchmark, Facts, HumanStudy

RAVEN_SPLIT = "raven"  # the split of the whole family, and of nothing else; stored files have this name
RAVEN_CONFIGURATIONS = {
    "center_single": "Center",
    "distribute_four": "2x2Grid",
    "distribute_nine": "3x3Grid",
    "left_center_single_right_center_single": "L-R",
    "up_center_single_down_center_single": "U-D",
    "in_center_single_out_center_single": "O-IC",
    "in_distribute_four_out_center_single": "O-IG",
}

RAVEN_OPTIONS = 8
OWN_SUFFIX = "-own"  # ends the name of a user's set that would otherwise pass for a built-in benchmark

_RAVEN_SPELLINGS = {
    "raven": "raven",
    "iraven": "i-raven",
    "impartialraven": "i-raven",
    "balancedraven": "i-raven",  # its name before publication
    "ravenf": "raven-fair",
    "ravenfair": "raven-fair",
    "fairraven": "raven-fair",
}
# Words in a folder's name that say how much of a data set it holds or where that came from, and not which one it is.
_NO_VARIANT = re.compile(
    r"paper|orig(inal)?|official|release|full|small|mini|subset|samples?|data(sets?)?|npz|main|master|copy|backup"
    r"|train(ing)?|val(id|idation)?|dev|test(ing)?|set|part|vcog|bench|v|k"
)
# Zhang et al. 2019 give people's accuracy by configuration only, on their own sample of RAVEN. Its variants have
# other options, on which people were not tested.
_PEOPLE = {
    "Center": 0.9545,
    "2x2Grid": 0.8182,
    "3x3Grid": 0.7955,
    "L-R": 0.8636,
    "U-D": 0.8181,
    "O-IC": 0.8636,
    "O-IG": 0.8181,
}


def raven_variant(folder: str) -> str | None:
    """Which known variant a folder is named after: `RAVEN-10000` and `i_raven`, but not `i-raven-mesh`."""
    words = re.findall(r"[^\W\d_]+", folder.lower())
    return _RAVEN_SPELLINGS.get("".join(word for word in words if not _NO_VARIANT.fullmatch(word)))


def official_split(puzzle_id: str) -> str:
    """By the end of its file's name. One that names no split is a test."""
    return {"train": "train", "val": "validation"}.get(puzzle_id.lower().rpartition("_")[2], RAVEN_SPLIT)


def is_raven(benchmark: str, layout: str | None = None) -> bool:
    """Whether it is of the RAVEN family. A variant is named after its folder, so that may show only in its layout."""
    is_named_so = re.search(r"(?<![a-z])i?raven", benchmark) and OWN_SUFFIX not in benchmark
    return bool(is_named_so) or layout in RAVEN_CONFIGURATIONS.values()


def _facts(puzzle_id: str) -> Facts | None:
    *folders, name = puzzle_id.split("/")
    configuration, separator, _ = name.partition("RAVEN_")
    if not separator:
        return None
    # In a source with several variants, an id starts with its folders.
    folder = next((own.lower() for own in reversed(folders) if own != name and is_raven(own.lower())), RAVEN.name)
    layout = RAVEN_CONFIGURATIONS.get(configuration.removesuffix("_"))
    # RAVEN draws each puzzle's rules afresh, so each is its own template. Each configuration repeats the file names.
    return Facts(raven_variant(folder) or folder, puzzle_id, layout=layout, is_published=layout is not None)


def _option_of(stem: str, puzzle_id: str) -> int | None:
    return int(stem) if stem in map(str, range(RAVEN_OPTIONS)) else None


def _people(puzzle: Facts) -> float | None:
    return _PEOPLE.get(puzzle.layout or "")


def variant(name: str, title: str | None = None, licence_note: str | None = None) -> Benchmark:
    return Benchmark(
        name=name,
        title=title or name,
        licence_note=licence_note
        or f"The {name} puzzles are a variant of RAVEN (GPL-3.0), under their source's licence.",
        options=RAVEN_OPTIONS,
        grouped_by="configuration",
        trainable=False,
        option_of=_option_of,
        has_own_reader=True,
    )


RAVEN = replace(
    variant("raven", "RAVEN", "The RAVEN puzzles come from the generator of Zhang et al. 2019 (GPL-3.0)."),
    people=HumanStudy(
        _people, "configuration", "by configuration, on other puzzles of the original RAVEN, Zhang et al. 2019"
    ),
    paper_puzzles=560,
    facts=_facts,
)
I_RAVEN = variant(
    "i-raven", "I-RAVEN", "The I-RAVEN puzzles come from the generator of Hu et al. 2021, built on RAVEN's (GPL-3.0)."
)
RAVEN_FAIR = variant(
    "raven-fair",
    "RAVEN-FAIR",
    "The RAVEN-FAIR puzzles come from the generator of Benny et al. 2021, built on RAVEN's (GPL-3.0).",
)
