"""Reads cells as scenes, and refuses any reading whose redrawing does not explain the picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vcog_train.symbolic.drawing.palettes import NAMES, name_colours
from vcog_train.symbolic.perception.align import realigned
from vcog_train.symbolic.perception.cells import Floats, Sheet, Unreadable, sheet
from vcog_train.symbolic.perception.matching import Bank, Choices, likely_banks
from vcog_train.symbolic.perception.redraw import Redrawn, redraw
from vcog_train.symbolic.scenes import Scene

_MAX_MISFIT = 0.2  # see `Redrawn`; a clean picture stays under 0.04, and the rest allows for compression
_MAX_STRAY = 12
_MIN_INK = 70  # in the strongest channel; a fainter element is an artefact of the match
_ALIGNED = 0.025  # a mean misfit below which cutting the cells better gains nothing
_ALIGNMENTS = 5
_HOPELESS = 0.85  # with this share of the ink unexplained, a drawing is no guide to where the cells are
_TIE = 1.1  # a reading with up to this many times the best one's residual is as good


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


def _read(sheets: Sequence[Sheet], banks: Sequence[Bank] = ()) -> list[Reading]:
    """The readings that explain the cells, best first: of a matrix in any bank, or of options in their matrix's."""
    best: list[Reading] = []
    for _ in range(_ALIGNMENTS):
        cells = [cell for each in sheets for cell in each.cells()]
        readings = [_read_with(bank, cells, spare=bool(banks)) for bank in banks or likely_banks(cells[0])]
        readings.sort(key=lambda reading: (reading.faint, reading.residual))
        first = readings[0]
        stalled = best and first.residual > 0.9 * best[0].residual
        best = min(best or readings, readings, key=lambda each: (not each[0].explains, each[0].residual))
        if stalled or (first.explains and first.misfit < _ALIGNED):
            break
        if first.residual > _HOPELESS * sum(np.square(cell).sum() for cell in cells):
            break
        sheets = realigned(sheets, cells, [cell.picture for cell in first.redrawn])
    return [reading for reading in best if reading.explains and reading.residual <= _TIE * best[0].residual]


def read_matrix(matrix: Image.Image) -> dict[Bank, Reading]:
    """Several readings if the matrix shows only glyphs that several kits share. The options then decide."""
    readings = _read([sheet(matrix, 3)])
    if not readings:
        raise Unreadable("no known layout and glyphs explain the matrix")
    return {reading.bank: reading for reading in readings}


def read_options(options: Sequence[Image.Image], banks: Sequence[Bank]) -> Reading:
    readings = _read([sheet(option, 1) for option in options], banks)
    if not readings:
        raise Unreadable("the matrix's layout and glyphs do not explain every option")
    return readings[0]


def _group_colours(
    inks: NDArray[np.float64], weights: NDArray[np.float64], tolerance: float
) -> tuple[list[int], NDArray[np.float64]]:
    """Each element's group, and each group's ink. The two nearest groups merge until all are far apart."""
    means, weights, groups = inks.copy(), weights.copy(), np.arange(len(inks))
    distances = np.linalg.norm(means[:, None] - means, axis=2)
    np.fill_diagonal(distances, np.inf)
    while True:
        kept, merged = divmod(int(distances.argmin()), len(inks))
        if distances[kept, merged] > tolerance:
            found, indices = np.unique(groups, return_inverse=True)
            return indices.tolist(), means[found]
        total = weights[kept] + weights[merged]
        means[kept] += (means[merged] - means[kept]) * weights[merged] / total
        weights[kept], groups[groups == merged] = total, kept
        distances[merged] = distances[:, merged] = np.inf
        row = np.where(np.isinf(distances[kept]), np.inf, np.linalg.norm(means - means[kept], axis=1))
        distances[kept] = distances[:, kept] = row


def scenes(matrix: Reading, options: Reading, tolerance: float) -> list[Scene]:
    """The eight cells and then the options, with colours named over the whole puzzle.

    `tolerance` is the distance in RGB up to which two groups of elements count as one colour.
    """
    bank, choices = matrix.bank, np.concatenate([matrix.choices, options.choices])
    inks = np.concatenate([cell.inks for cell in (*matrix.redrawn, *options.redrawn)])
    groups, means = _group_colours(inks, bank.energies[choices.ravel()], tolerance)
    if len(means) > len(NAMES):
        raise Unreadable("the puzzle has too many colours to name")
    names = name_colours((255 - means).tolist())
    colours = (names[group] for group in groups)
    return [tuple({"colour": next(colours), **bank.elements[row]} for row in rows) for rows in choices]
