"""Reads cells as scenes, and refuses any reading whose redrawing does not explain the picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vcog_train.symbolic.align import realigned
from vcog_train.symbolic.cells import Floats, Sheet, Unreadable, sheet
from vcog_train.symbolic.matching import Bank, Choices, likely_banks
from vcog_train.symbolic.palettes import NAMES, name_colours
from vcog_train.symbolic.redraw import Redrawn, redraw
from vcog_train.symbolic.scenes import Scene

_MAX_MISFIT = 0.2
_MAX_STRAY = 12
_MIN_INK = 70  # in the strongest channel; a fainter element is an artefact of the match
_ALIGNED = 0.025  # a mean misfit below which cutting the cells better gains nothing
_ALIGNMENTS = 5
_SAME_COLOUR = 55  # the distance in RGB up to which two groups of elements have one colour


@dataclass(frozen=True, eq=False)
class Reading:
    """What some cells show, before their colours have names."""

    bank: Bank
    choices: Choices
    redrawn: tuple[Redrawn, ...]

    @property
    def faint(self) -> bool:
        return any(cell.inks.max(axis=1).min() < _MIN_INK for cell in self.redrawn)

    @property
    def residual(self) -> float:
        return sum(cell.residual for cell in self.redrawn)

    @property
    def misfit(self) -> float:
        return sum(cell.misfit for cell in self.redrawn) / len(self.redrawn)

    @property
    def explains(self) -> bool:
        return not self.faint and all(cell.misfit <= _MAX_MISFIT and cell.stray <= _MAX_STRAY for cell in self.redrawn)


def _read_with(bank: Bank, cells: list[Floats], spare: bool) -> Reading:
    choices, _ = bank.match(cells, spare)
    stencils = ([bank.stencils[row] for row in rows] for rows in choices)
    return Reading(bank, choices, tuple(map(redraw, cells, stencils)))


def _read(sheets: Sequence[Sheet], bank: Bank | None) -> Reading:
    """The best reading, of a matrix in whichever bank suits it, or of options in their matrix's bank."""
    best = None
    for _ in range(_ALIGNMENTS):
        cells = [cell for each in sheets for cell in each.cells()]
        readings = [_read_with(each, cells, bool(bank)) for each in ([bank] if bank else likely_banks(cells[0]))]
        reading = min(readings, key=lambda each: (each.faint, each.residual))
        if best and reading.residual > 0.9 * best.residual:
            return min(best, reading, key=lambda each: (not each.explains, each.residual))
        best = reading
        if reading.explains and reading.misfit < _ALIGNED:
            break
        sheets = realigned(sheets, cells, [cell.picture for cell in reading.redrawn])
    return reading


def read_matrix(matrix: Image.Image) -> Reading:
    reading = _read([sheet(matrix, 3)], None)
    if not reading.explains:
        raise Unreadable("no known layout and glyphs explain the matrix")
    return reading


def read_options(options: Sequence[Image.Image], matrix: Reading) -> Reading:
    reading = _read([sheet(option, 1) for option in options], matrix.bank)
    if not reading.explains:
        raise Unreadable("the matrix's layout and glyphs do not explain every option")
    return reading


def _group_colours(inks: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[list[int], NDArray[np.float64]]:
    """Each element's group, and each group's ink. The two nearest groups merge until all are far apart."""
    means, weights, groups = inks.copy(), weights.copy(), np.arange(len(inks))
    distances = np.linalg.norm(means[:, None] - means, axis=2)
    np.fill_diagonal(distances, np.inf)
    while True:
        kept, merged = divmod(int(distances.argmin()), len(inks))
        if distances[kept, merged] > _SAME_COLOUR:
            found, indices = np.unique(groups, return_inverse=True)
            return indices.tolist(), means[found]
        total = weights[kept] + weights[merged]
        means[kept] += (means[merged] - means[kept]) * weights[merged] / total
        weights[kept], groups[groups == merged] = total, kept
        distances[merged] = distances[:, merged] = np.inf
        row = np.where(np.isinf(distances[kept]), np.inf, np.linalg.norm(means - means[kept], axis=1))
        distances[kept] = distances[:, kept] = row


def scenes(matrix: Reading, options: Reading) -> list[Scene]:
    """The eight cells and then the options, with colours named over the whole puzzle."""
    bank, choices = matrix.bank, np.concatenate([matrix.choices, options.choices])
    inks = np.concatenate([cell.inks for cell in (*matrix.redrawn, *options.redrawn)])
    groups, means = _group_colours(inks, bank.energies[choices.ravel()])
    if len(means) > len(NAMES):
        raise Unreadable("the puzzle has too many colours to name")
    names = name_colours((255 - means).tolist())
    colours = (names[group] for group in groups)
    return [tuple({"colour": next(colours), **bank.elements[row]} for row in rows) for rows in choices]
