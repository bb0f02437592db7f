"""Corrects where cells are cut, for pictures that were cropped, padded or given gutters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vcog_train.symbolic.drawing.geometry import CELL
from vcog_train.symbolic.perception.cells import Axis, Floats, Sheet, blur

_REACH = 2.0  # a further blur, in pixels, which lets a drawing find ink that lies several pixels away
_DAMPING = 0.002  # keeps still what the picture does not fix, such as the scale of one small glyph
_LIMIT = 4.0  # pixels in one step


def _moved(axis: Axis, change: NDArray[np.float64]) -> Axis:
    shift, stretch, drift = (float(pixels) * axis.extent / CELL for pixels in change)
    return Axis(axis.middle + shift, axis.pitch + drift, axis.extent + 2 * stretch)


def realigned(sheets: Sequence[Sheet], cells: Sequence[Floats], drawings: Sequence[Floats]) -> list[Sheet]:
    """One Gauss-Newton step that brings the cells onto their drawings. All the sheets move alike."""
    steps = [step for sheet in sheets for step in sheet.steps]
    normal, pull = np.zeros((6, 6)), np.zeros(6)
    for (across, down), cell, drawing in zip(steps, cells, drawings, strict=True):
        seen, drawn = (blur(picture @ np.ones(3, np.float32), _REACH) for picture in (cell, drawing))
        # A misplaced drawing is given too faint a colour.
        drawn *= seen.sum() / (drawn.sum() + 1)
        y, x = np.nonzero(seen + drawn > 10)
        dy, dx = (slope[y, x] for slope in np.gradient((seen + drawn) / 2))
        u, v = (x + 0.5) * 2 / CELL - 1, (y + 0.5) * 2 / CELL - 1
        slopes = np.stack([dx, dx * u, dx * across, dy, dy * v, dy * down])
        normal += slopes @ slopes.T
        pull += slopes @ (drawn - seen)[y, x]
    change = np.linalg.solve(normal + (_DAMPING * normal[0, 0] + 1) * np.eye(6), pull).clip(-_LIMIT, _LIMIT)
    return [replace(sheet, x=_moved(sheet.x, change[:3]), y=_moved(sheet.y, change[3:])) for sheet in sheets]
