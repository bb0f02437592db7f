"""The recipe schema and its loader."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Generator(Section):
    """What the generator draws. `None` means everything that it knows."""

    count: int = Field(1000, ge=1, le=10_000_000)  # training puzzles
    validation_count: int = Field(0, ge=0, le=1_000_000)
    test_count: int = Field(0, ge=0, le=1_000_000)  # for `test`, and again for `ood` if anything is held out for it
    seed: int = Field(0, ge=0)
    levels: tuple[int, ...] = (1, 2, 3, 4, 5)
    options: Literal[4, 8] = 4
    distractors: Literal["balanced", "md", "pd"] = "balanced"
    layouts: tuple[str, ...] | None = None
    attributes: tuple[str, ...] | None = None  # those that may vary, in the matrix or among the options
    glyphs: tuple[str, ...] | None = None
    palettes: tuple[str, ...] | None = None
    grid_lines: bool | Literal["mixed"] = "mixed"
    cell_size: int = Field(128, ge=32, le=512)
    hold_out_templates: bool = True  # train, validation and test share no template
    held_out_layouts: tuple[str, ...] = ()  # these and the next appear only in the `ood` split
    held_out_glyphs: tuple[str, ...] = ()
