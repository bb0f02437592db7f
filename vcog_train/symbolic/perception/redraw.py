"""Redraws a matched cell with its overlaps, to measure its colours and to see whether the match explains it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vcog_train.symbolic.drawing.geometry import CELL
from vcog_train.symbolic.perception.cells import Floats, blur
from vcog_train.symbolic.perception.matching import Stencil

# Compression smears colour further than shape, so colours are summed over this wider blur.
_COLOUR_BLUR = 2.0
_STRAY_INK = 60


@dataclass(frozen=True, eq=False)
class Redrawn:
    inks: NDArray[np.float64]  # (slots, 3)
    picture: Floats  # (CELL, CELL, 3), to compare with the cell
    residual: float  # the energy of the difference
    misfit: float  # the same around the worst element, as a share of the ink drawn there
    stray: int  # inked pixels away from every element


def redraw(cell: Floats, stencils: Sequence[Stencil]) -> Redrawn:
    sharp = np.zeros((len(stencils), CELL, CELL), np.float32)
    uncovered = np.ones((CELL, CELL), np.float32)
    soft, wide = np.zeros((2, len(stencils), CELL * CELL), np.float32)
    for slot, stencil in enumerate(stencils):  # earlier slots lie on top
        sharp[slot][stencil.window] = stencil.coverage * uncovered[stencil.window]
        uncovered[stencil.window] *= 1 - stencil.coverage
        window = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in stencil.window)
        soft[slot].reshape(CELL, CELL)[window] = blur(sharp[slot][window])
        wide[slot].reshape(CELL, CELL)[window] = blur(sharp[slot][window], _COLOUR_BLUR)
    seen = cell.reshape(-1, 3)
    mixing = (wide @ soft.T).astype(np.float64) + 1e-3 * np.eye(len(stencils))
    inks = np.linalg.solve(mixing, wide @ seen).clip(0, 255)
    picture = soft.T @ inks.astype(np.float32)
    errors = np.square(seen - picture) @ np.ones(3, np.float32)
    misfit = max(errors[stencil.pixels].sum() / (np.square(picture[stencil.pixels]).sum() + 1) for stencil in stencils)
    stray = np.count_nonzero((errors > _STRAY_INK**2) & (wide.sum(axis=0) < 0.01))
    return Redrawn(inks, picture.reshape(cell.shape), float(errors.sum()), float(misfit), int(stray))
