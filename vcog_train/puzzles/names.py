"""What the published data sets' file names and ids say about a puzzle."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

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
RAVEN_BENCHMARKS = {"raven": "RAVEN", "i-raven": "I-RAVEN", "raven-fair": "RAVEN-FAIR"}  # with their names in print

RAVEN_NOTE = (
    "This model is trained on generated puzzles with RAVEN's kinds of rule, greys or eight options, "
    "so RAVEN is no longer fully out of domain for it."
)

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
_MARS = re.compile(r"(?:(.*)_)?(\d+)_(M|T[1-4])_ss(\d)(?:_(md|pd))?", re.IGNORECASE)
_MARS_ID = re.compile(r"(?:.*/)?(?:(md|pd)_)?(?:.*_)?(\d+)_M_ss\d", re.IGNORECASE)


@dataclass(frozen=True)
class MarsName:
    """`tf1_12_M_ss3` or `tf1_12_T2_ss3_md`. Labs rename or drop the prefix, and some drop the distractor kind."""

    prefix: str
    item: int
    part: str  # M, or T1 (always the key) to T4
    shape_set: int
    distractors: str | None

    def stem(self, part: str) -> str:
        kind = self.distractors if part != "M" else None
        return "_".join(str(word) for word in (self.prefix, self.item, part, f"ss{self.shape_set}", kind) if word)

    @property
    def puzzle_id(self) -> str:
        """As in the paper's prediction files: `pd_tf2_78_M_ss1`."""
        return "_".join(filter(None, (self.distractors, self.stem("M"))))


def mars_name(stem: str) -> MarsName | None:
    match = _MARS.fullmatch(stem)
    if not match:
        return None
    prefix, item, part, shape_set, distractors = match.groups()
    return MarsName(
        (prefix or "").lower(), int(item), part.upper(), int(shape_set), distractors and distractors.lower()
    )


def raven_variant(folder: str) -> str | None:
    """Which of `RAVEN_BENCHMARKS` a folder is named after: `RAVEN-10000` and `i_raven`, but not `i-raven-mesh`."""
    words = re.findall(r"[^\W\d_]+", folder.lower())
    return _RAVEN_SPELLINGS.get("".join(word for word in words if not _NO_VARIANT.fullmatch(word)))


def is_raven(benchmark: str, layout: str | None = None) -> bool:
    """Whether it is of the RAVEN family. A variant is named after its folder, so that may show only in its layout."""
    return bool(re.search(r"(?<![a-z])i?raven", benchmark)) or layout in RAVEN_CONFIGURATIONS.values()


def table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files("vcog_train.puzzles").joinpath(name).read_text(encoding="utf-8").splitlines()))


@cache
def mars_templates() -> dict[str, tuple[str, int]]:
    """Layout and level of the 80 MaRs-IB items (Chierchia et al. 2019, through ndawlab/mars-irt)."""
    return {f"mars-{row['item']}": (row["layout"], int(row["level"])) for row in table("mars_templates.csv")}


@cache
def mars_rules() -> dict[str, str]:
    """What the generator calls the layout and rules of each MaRs-IB item, as the solver reads them."""
    return {f"mars-{row['item']}": f"{row['layout']}/{row['rules']}" for row in table("mars_templates.csv")}


@dataclass(frozen=True)
class Facts:
    benchmark: str
    template: str
    level: int | None = None
    layout: str | None = None
    distractors: str | None = None


def facts_from_id(puzzle_id: str) -> Facts | None:
    """For ids in the paper's style: `pd_tf2_78_M_ss1` and `center_single_RAVEN_7_val`."""
    if match := _MARS_ID.fullmatch(puzzle_id):
        template = f"mars-{int(match[2])}"
        layout, level = mars_templates().get(template, (None, None))
        return Facts("mars", template, level, layout, match[1] and match[1].lower())
    *folders, name = puzzle_id.split("/")
    configuration, separator, _ = name.partition("RAVEN_")
    if separator:
        # In a source with several variants, an id starts with its folders.
        folder = next((own.lower() for own in reversed(folders) if own != name and is_raven(own.lower())), "raven")
        layout = RAVEN_CONFIGURATIONS.get(configuration.removesuffix("_"))
        # RAVEN draws each puzzle's rules afresh, so each is its own template.
        return Facts(raven_variant(folder) or folder, puzzle_id, layout=layout)
    return None


def licence_note(benchmark: str) -> str:
    notes = {
        "mars": "The MaRs-VQA puzzles use MaRs-IB's images (Chierchia et al. 2019) under CC BY-NC 3.0: "
        "**non-commercial use only**. Their option descriptions are by Cao et al. 2025.",
        "raven": "The RAVEN puzzles come from the generator of Zhang et al. 2019 (GPL-3.0).",
        "i-raven": "The I-RAVEN puzzles come from the generator of Hu et al. 2021, built on RAVEN's (GPL-3.0).",
        "raven-fair": "The RAVEN-FAIR puzzles come from the generator of Benny et al. 2021, "
        "built on RAVEN's (GPL-3.0).",
        "generated": "The generated puzzles were drawn by vcog-train (Apache-2.0) and hold no third-party images.",
    }
    if benchmark not in notes and is_raven(benchmark):
        return f"The {benchmark} puzzles are a variant of RAVEN (GPL-3.0), under their source's licence."
    return notes.get(benchmark, f"The {benchmark} puzzles keep the licence of their source.")
