"""The settings of the prompt."""

from typing import Literal

from vcog_train.config.section import Section, setting


class Wording(Section):
    """The prompt. A run keeps its own wherever these are not given."""

    system: str | None = setting(None, "Your own system prompt, used word for word; if empty, there is no system turn")
    question: str | None = setting(None, "Your own last words, after a puzzle's own question if it has one")
    matrix: Literal["whole", "cells"] = setting("whole", "The matrix as one image, or as one image for each cell")
