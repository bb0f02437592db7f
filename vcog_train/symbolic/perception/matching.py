"""Finds the glyph and place of each slot that together explain a cell best, whatever their colours.

A cell's ink is close to a sum of stencils, each times a colour. So the best colours for any choice of stencils, and
the ink that they leave unexplained, follow from the stencils' dot products with the cell and with each other.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from vcog_train.symbolic.drawing.geometry import CELL, Place, in_pixels, outline, place
from vcog_train.symbolic.drawing.glyphs import Kit, Mark, kit, mars_kits
from vcog_train.symbolic.drawing.outlines import rasterise
from vcog_train.symbolic.perception.cells import Floats, blur
from vcog_train.symbolic.scenes import FIXED_VALUES, LAYOUTS, SPARE_VALUES, Element

Doubles = NDArray[np.float64]
Choices = NDArray[np.intp]  # (cells, slots): rows of a bank

_MARGIN = 3  # room for the blur
_SWEEPS = 4
_CANDIDATES = 4


@dataclass(frozen=True, eq=False)
class Stencil:
    window: tuple[slice, slice]  # in the cell
    coverage: Floats  # sharp, filling the window
    pixels: NDArray[np.int32]  # where the blurred stencil has ink, as flat indices into the cell
    weights: Floats  # and how much


@cache
def _stencil(mark: Mark, where: Place) -> Stencil:
    drawn, left, top = rasterise(in_pixels(outline(mark, where), CELL))
    height, width = drawn.shape
    coverage = np.zeros((height + 2 * _MARGIN, width + 2 * _MARGIN), np.float32)
    coverage[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = drawn / np.float32(255)
    left, top = left - _MARGIN, top - _MARGIN
    coverage = coverage[max(-top, 0) : CELL - top, max(-left, 0) : CELL - left]
    left, top = max(left, 0), max(top, 0)
    blurred = blur(coverage)
    rows, columns = np.nonzero(blurred > 0.02)
    window = (slice(top, top + coverage.shape[0]), slice(left, left + coverage.shape[1]))
    return Stencil(window, coverage, ((rows + top) * CELL + columns + left).astype(np.int32), blurred[rows, columns])


def _values(attribute: str) -> tuple[str, ...]:
    return FIXED_VALUES[attribute] + ((SPARE_VALUES[attribute],) if attribute in SPARE_VALUES else ())


class Bank:
    """Every stencil that one layout can show with one kit: a row for each slot, glyph and place."""

    def __init__(self, layout: str, marks: Kit) -> None:
        self.layout = layout
        self.elements: list[Element] = []  # without their colours
        self.stencils: list[Stencil] = []
        self.slots: list[slice] = []
        spare: list[bool] = []
        for index, (slot, pool) in enumerate(zip(LAYOUTS[layout], marks, strict=True)):
            attributes = [attribute for attribute in slot.attributes if attribute in FIXED_VALUES]
            first = len(self.elements)
            for values in product(*map(_values, attributes)):
                position = dict(zip(attributes, values, strict=True))
                where = place(layout, index, position)
                self.elements += [{"shape": mark.glyph, **position} for mark in pool]
                self.stencils += [_stencil(mark, where) for mark in pool]
                spare += [mark.spare or bool(position.items() & SPARE_VALUES.items()) for mark in pool]
            self.slots.append(slice(first, len(self.elements)))
        self.spare = np.array(spare)
        self.matrix = sparse.csr_array(
            (
                np.concatenate([stencil.weights for stencil in self.stencils]),
                np.concatenate([stencil.pixels for stencil in self.stencils]),
                np.cumsum([0, *(len(stencil.pixels) for stencil in self.stencils)], dtype=np.int32),
            ),
            shape=(len(self.stencils), CELL * CELL),
        )
        self.energies = np.array([np.square(stencil.weights).sum() for stencil in self.stencils], dtype=np.float64)
        self.outside = np.ones(CELL * CELL, np.bool_)
        self.outside[self.matrix[np.flatnonzero(~self.spare)].indices] = False

    @cached_property
    def _overlaps(self) -> Doubles:
        """The dot products of stencils of different slots; (rows, rows)."""
        overlaps = np.diag(self.energies)
        for rows in self.slots[1:]:
            block = (self.matrix[rows] @ self.matrix[: rows.start].T).toarray()
            overlaps[rows, : rows.start], overlaps[: rows.start, rows] = block, block.T
        return overlaps

    def _gains(self, dots: Doubles, rows: slice, others: Choices, spare: bool) -> Doubles:
        """How much more ink each of these rows explains than the other slots' choices do alone; (cells, rows)."""
        ink, energy = dots[:, rows], self.energies[rows]
        if others.size:
            shared = self._overlaps[others, rows]  # (cells, others, rows)
            taken = np.linalg.inv(self._overlaps[others[:, :, None], others[:, None, :]]) @ shared
            ink = ink - taken.transpose(0, 2, 1) @ dots[np.arange(len(others))[:, None], others]
            energy = energy - (taken * shared).sum(axis=1)
        # A stencil may only add ink, never rub it out.
        ink = np.maximum(ink, 0)
        gains = np.einsum("crk,crk->cr", ink, ink) / np.maximum(energy, 1e-3)
        return np.asarray(gains if spare else gains * ~self.spare[rows])

    def _descend(self, dots: Doubles, slots: list[slice], spare: bool) -> tuple[Choices, Doubles]:
        """Fill the slots in turn, then choose each again given the others until none changes."""
        cells, count = len(dots), len(slots)
        choices, explained = np.zeros((cells, count), np.intp), np.zeros(cells)
        for slot, rows in enumerate(slots):
            gains = self._gains(dots, rows, choices[:, :slot], spare)
            choices[:, slot] = rows.start + gains.argmax(axis=1)
            explained += gains.max(axis=1)
        settled = 1
        for turn in range(_SWEEPS * count):
            if settled == count:
                break
            slot = turn % count
            rows, others = slots[slot], [other for other in range(count) if other != slot]
            gains = self._gains(dots, rows, choices[:, others], spare)
            best = rows.start + gains.argmax(axis=1)
            settled = settled + 1 if (best == choices[:, slot]).all() else 1
            explained += gains.max(axis=1) - gains[np.arange(cells), choices[:, slot] - rows.start]
            choices[:, slot] = best
        return choices, explained

    def match(self, cells: list[Floats], spare: bool = False) -> tuple[Choices, Doubles]:
        """Each cell's best rows, and the energy of the ink that they explain. `spare` allows what only options show."""
        stacked = np.concatenate([cell.reshape(-1, 3) for cell in cells], axis=1)
        dots = (self.matrix @ stacked).reshape(-1, len(cells), 3).transpose(1, 0, 2).astype(np.float64)
        choices, explained = self._descend(dots, self.slots, spare)
        if spare and len(self.slots) > 1:
            # Two slots can have the same spare glyph. The one that is filled first takes it and never gives it up.
            backwards, more = self._descend(dots, self.slots[::-1], spare)
            return np.where((more > explained)[:, None], backwards[:, ::-1], choices), np.maximum(explained, more)
        return choices, explained


@cache
def banks() -> tuple[Bank, ...]:
    return tuple(Bank(layout, marks) for layout in LAYOUTS for marks in (*mars_kits(layout), kit(layout)))


def likely_banks(cell: Floats) -> list[Bank]:
    """The banks that explain one cell about as well as any does, best first."""
    energy = np.einsum("yxk,yxk->yx", cell, cell).ravel()
    inked = np.flatnonzero(energy > 100)
    energy = energy[inked]
    total = float(energy.sum())
    # Ink where no stencil of a bank reaches is certain to stay unexplained, which rules most banks out unseen.
    floors = [float(energy[bank.outside[inked]].sum()) for bank in banks()]
    limit = total
    left: dict[Bank, float] = {}
    for floor, bank in sorted(zip(floors, banks(), strict=True), key=lambda pair: pair[0]):
        if floor > limit:
            break
        left[bank] = max(total - float(bank.match([cell])[1][0]), 0)
        limit = min(limit, 1.5 * left[bank] + 0.02 * total)
    return sorted((bank for bank in left if left[bank] <= limit), key=left.__getitem__)[:_CANDIDATES]
