"""What each kind of puzzle hands to the generator to be drawn and explained."""

from collections.abc import Mapping
from dataclasses import dataclass

from vcog_train.symbolic.drawing.glyphs import Kit
from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.scenes import Symbols


@dataclass(frozen=True)
class Draft:
    symbols: Symbols
    key: int
    distractors: str
    palette: str
    colours: Mapping[str, RGB]  # by the names that the symbols use
    marks: Kit | None = None  # polygons need none
