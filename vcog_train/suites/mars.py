"""MaRs-VQA and MaRs-IB: what their file names say, their 80 templates, and how people do."""

import re
from dataclasses import dataclass
from functools import cache

from vcog_train.suites.benchmark import Benchmark, Facts, HumanStudy, read_table

_MARS = re.compile(r"(?:(.*)_)?(\d+)_(M|T[1-4])_ss(\d)(?:_(md|pd))?", re.IGNORECASE)
_MARS_ID = re.compile(r"(?:.*/)?(?:(md|pd)_)?(?:.*_)?(\d+)_M_ss(\d)", re.IGNORECASE)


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
        (prefix or "").lower(), int(item), part.upper(), int(shape_set), distractors.lower() if distractors else None
    )


@cache
def mars_templates() -> dict[str, tuple[str, int]]:
    """Layout and level of the 80 MaRs-IB items (Chierchia et al. 2019, through ndawlab/mars-irt)."""
    return {f"mars-{row['item']}": (row["layout"], int(row["level"])) for row in read_table("mars_templates.csv")}


@cache
def mars_rules() -> dict[str, str]:
    """What the generator calls the layout and rules of each MaRs-IB item, as the solver reads them."""
    return {f"mars-{row['item']}": f"{row['layout']}/{row['rules']}" for row in read_table("mars_templates.csv")}


def _facts(puzzle_id: str) -> Facts | None:
    match = _MARS_ID.fullmatch(puzzle_id)
    if not match:
        return None
    template, distractors = f"mars-{int(match[2])}", match[1].lower() if match[1] else None
    layout, level = mars_templates().get(template, (None, None))
    # One matrix serves an md and a pd puzzle, so an id without either does not say which it is.
    is_published = layout is not None and distractors is not None
    return Facts(MARS.name, template, level, layout, distractors, int(match[3]), is_published)


def _option_of(stem: str, puzzle_id: str) -> int | None:
    option = mars_name(stem)
    if option and option.part != "M" and puzzle_id.lower().endswith(option.puzzle_id.lower()):
        return int(option.part[1]) - 1
    return None


@cache
def _people_by_puzzle() -> dict[tuple[str, int | None, str | None], float]:
    rows = read_table("mars_people.csv")
    return {(f"mars-{row['item']}", int(row["shape_set"]), row["distractors"]): float(row["accuracy"]) for row in rows}


def _people(puzzle: Facts) -> float | None:
    return _people_by_puzzle().get((puzzle.template, puzzle.shape_set, puzzle.distractors))


MARS = Benchmark(
    name="mars",
    title="MaRs",
    licence_note="The MaRs-VQA puzzles use MaRs-IB's images (Chierchia et al. 2019) under CC BY-NC 3.0: "
    "**non-commercial use only**. Their option descriptions are by Cao et al. 2025.",
    hub_licence="cc-by-nc-3.0",
    options=4,
    people=HumanStudy(_people, "template", "adults with 30 s a puzzle, Zorowitz et al. 2023"),
    paper_puzzles=480,
    dealt="by template",
    facts=_facts,
    option_of=_option_of,
    has_own_reader=True,
)
