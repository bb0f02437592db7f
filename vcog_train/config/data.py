"""Where puzzles and their reasoning come from."""

import json
import os
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BeforeValidator

from vcog_train.config.evaluation import Api
from vcog_train.config.section import Section, setting

Kind = Literal["cycles", "counts", "progressions", "arithmetic", "sets", "raven", "looks", "looks_2x2"]
# What training can show a model of a benchmark, beyond MaRs' puzzles, which are known by their content.
Exposure = Literal["mars_look", "raven_kinds", "raven_look", "raven_puzzles"]
TABLE_SETTINGS = ("columns", "image_root", "answer_base", "option_count")  # of `Data`
SET_SETTINGS = (*TABLE_SETTINGS, "benchmark", "grid")  # those that describe one source, and no other
DEFAULT_SOURCE = "hf:IrohXu/VCog-Bench@0e0a5586c4b3361831f0272b69646eadd8f477a8"


class Generator(Section):
    """What the generator draws."""

    count: int = setting(1000, "Training puzzles", ge=1, le=10_000_000)
    validation_count: int = setting(0, "Validation puzzles. In a recipe, by default a tenth, up to 64", ge=0, le=10**6)
    test_count: int = setting(0, "Puzzles of test, and of ood. In a recipe, by default half, up to 500", ge=0, le=10**6)
    seed: int = setting(0, "Decides the puzzles, but not which split a template belongs to", ge=0)
    levels: tuple[int, ...] = setting((1, 2, 3, 4, 5), "Levels of difficulty, from 1 to 5")
    kinds: tuple[Kind, ...] = setting(("cycles",), "Kinds of rule; each entry is drawn equally often", min_length=1)
    greyscale: float = setting(0, "The share of puzzles that are drawn in greys", ge=0, le=1)
    options: Annotated[Literal[4, 5, 6, 7, 8], BeforeValidator(int)] | Literal["mixed"] = setting(
        4, "Options of a puzzle"
    )
    distractors: Literal["balanced", "md", "pd", "mixed"] = setting(
        "balanced", "Balanced options give nothing away; md and pd are MaRs' own, which do"
    )
    shape_sets: Literal["own", "mars", "mixed"] = setting("own", "Any legible glyphs, or MaRs' three sets of them")
    layouts: tuple[str, ...] | None = setting(None, "Layouts to draw; by default, all")
    attributes: tuple[str, ...] | None = setting(None, "Attributes that may vary; by default, all")
    glyphs: tuple[str, ...] | None = setting(None, "Glyphs to draw, or for looks their families; by default, all")
    palettes: tuple[str, ...] | None = setting(None, "Palettes to draw in; by default, all")
    jitter: float = setting(0, "The share of puzzles whose glyphs are a little moved and scaled", ge=0, le=1)
    grid_lines: bool | Literal["mixed"] = setting("mixed", "Whether the matrix has lines between its cells")
    cell_size: int = setting(128, "The side of a cell, in pixels", ge=32, le=512)
    hold_out_templates: bool = setting(True, "Splits share no template. If false, they only share no matrix")
    held_out_layouts: tuple[str, ...] = setting((), "Layouts that appear only in the ood split")
    held_out_glyphs: tuple[str, ...] = setting((), "Glyphs that appear only in the ood split")

    @property
    def exposure(self) -> set[Exposure]:
        applies: dict[Exposure, bool] = {
            "mars_look": "cycles" in self.kinds,
            "raven_kinds": set(self.kinds) != {"cycles"} or self.greyscale > 0 or self.options in (8, "mixed"),
            "raven_look": "raven" in self.kinds,
        }
        return {name for name in applies if applies[name]}


class Curriculum(Section):
    """Generated puzzles that are streamed, each seen once, from easy to hard."""

    enabled: bool = setting(False, "Train on data.generator.count streamed puzzles")
    ramp: float = setting(0.3, "The share of the run over which the harder levels come in", ge=0, le=1)
    source_share: float = setting(0.05, "The share of samples from the source's own training split", ge=0, le=0.9)
    avoid: Literal["tested", "mars"] = setting("tested", "Leave out held-out templates, or all 80 of MaRs too")


class Teacher(Api):
    """The model that writes reasoning with data.reasoning=teacher."""

    model: str | None = setting(None, "openai:NAME or anthropic:NAME")
    attempts: int = setting(3, "The misses, beyond those made up for, that leave a puzzle out", ge=1, le=20)
    max_new_tokens: int | None = setting(None, "Tokens for a reply, thinking included; by default, plenty", ge=1)


class Columns(Section):
    """A table's own names for its columns. An empty name leaves that column unread."""

    matrix: str | None = setting(None, "The matrix or the composite; by default matrix, image or image_path")
    image: str | None = setting(None, "The same as data.columns.matrix")
    cells: tuple[str, ...] | None = setting(None, "The shown cells: one column with a list, or a column for each")
    options: tuple[str, ...] | None = setting(None, "One column with a list, or one for each; by default also A, B...")
    answer: str | None = setting(None, "The key: a letter, an option's file name or text, or a number")
    id: str | None = setting(None, "By default id or index. Without one, rows are numbered from 0")
    split: str | None = setting(None, "Train, validation or test")
    template: str | None = setting(None, "Puzzles of one template are dealt to one split")
    level: str | None = setting(None, "The difficulty, as a number or a word")
    category: str | None = setting(None, "Any label to break the scores down by")
    question: str | None = setting(None, "What the prompt asks about this puzzle")
    reasoning: str | None = setting(None, "The text to train on inside <think>")


def _as_number(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _as_one_text(value: object) -> object:
    """A list is kept as JSON, which `listed` reads whatever its names hold."""
    return json.dumps([str(each) for each in value]) if isinstance(value, list | tuple) else value


def listed(text: str) -> list[str]:
    """The sources or names in `a,b` or `[a, b]`. A path that exists is one, whatever is in its name."""
    if os.path.exists(text):  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
        return [text]
    with suppress(json.JSONDecodeError):
        if isinstance(names := json.loads(text), list):
            return [str(name) for name in names]
    if "," not in text and not (text.startswith("[") and text.endswith("]")):
        return [text]
    return [name.strip(" '\"") for name in text.strip("[] ").split(",") if name.strip()]


class Data(Section):
    """The puzzles."""

    source: Annotated[str, BeforeValidator(_as_one_text)] = setting(
        DEFAULT_SOURCE,
        "A table, a folder, a zip, hf:OWNER/NAME[@REVISION] or generated; to score several, a,b",
        min_length=1,
    )
    benchmark: Annotated[str | None, BeforeValidator(_as_one_text)] = setting(
        None, "The name of your own set in scores; by default, its file's or folder's"
    )
    grid: Annotated[Literal["auto", 2, 3], BeforeValidator(_as_number)] = setting(
        "auto", "How many cells wide your own matrices are; by default, as their pictures show"
    )
    image_root: str | None = setting(None, "Where a table's relative paths start; by default, the table's folder")
    answer_base: int | None = setting(None, "What a table's numeric answers call the first option", ge=0, le=1)
    option_count: int | None = setting(None, "The options in the picture, for a table that lists none", ge=2, le=16)
    split: Literal["templates", "official", "paper", "none", "recoloured_test", "recoloured_train"] = setting(
        "templates", "How puzzles are dealt. templates keeps a split that the source states, and official RAVEN's too"
    )
    split_seed: int = setting(0, "Decides the deal; a continued run keeps its parent's", ge=0)
    reasoning: Literal["solver", "descriptions", "teacher", "file", "none"] = setting(
        "solver", "Where the text inside <think> comes from; if not given, a table's own comes first"
    )
    think: bool = setting(True, "If false, the puzzles that have reasoning are trained on their answers alone")
    contrast: bool = setting(False, "The solver's reasoning sets each wrong value against the one needed")
    annotations: str | None = setting(None, "The table of texts for data.reasoning=file, if the source has none")
    limit: int | None = setting(None, "The most puzzles of each split, spread over templates", ge=1)
    columns: Columns = Columns()
    generator: Generator = Generator()
    curriculum: Curriculum = Curriculum()
    teacher: Teacher = Teacher()

    @property
    def holds_out_templates(self) -> bool:
        return self.split in ("templates", "official")

    @property
    def thinks(self) -> bool:
        return self.think and self.reasoning != "none"
