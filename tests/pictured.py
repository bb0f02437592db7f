"""Small puzzles of each kind."""

from dataclasses import replace
from random import Random

from PIL import Image, ImageDraw

from vcog_train import Puzzle, Text
from vcog_train.puzzles.grids import assemble
from vcog_train.puzzles.images import Picture


def shapes(count, seed=0, size=64):
    """Cells that each show a disc or a square of a colour of its own."""
    random, cells = Random(seed), []
    for _ in range(count):
        cell, edge = Image.new("RGB", (size, size), "white"), round(size * random.uniform(0.12, 0.25))
        draw = getattr(ImageDraw.Draw(cell), random.choice(["ellipse", "rectangle"]))
        draw((edge, edge, size - 1 - edge, size - 1 - edge), tuple(random.randrange(150) for _ in range(3)))
        cells.append(cell)
    return cells


def joined(cells):
    return assemble([Picture.of(cell) for cell in cells]).load()


def puzzle_of(kind, seed=0):
    *cells, a, b, c = shapes(11, seed)
    sheet = Image.new("RGB", (192, 264), "white")
    sheet.paste(joined(cells))
    for place, option in enumerate((a, b, c)):
        sheet.paste(option, (64 * place, 200))
    matrix, options, question = {
        "3x3": (joined(cells), [a, b, c], None),
        "2x2": (joined(cells[:3]), [a, b, c], None),
        "cells": (cells, [a, b, c], None),
        "three cells": (cells[:3], [a, b, c], None),
        "composite": (sheet, 3, "Which figure comes next?"),
        "texts": (joined(cells), [Text("a disc"), Text("a square"), Text("both A and B")], None),
        "mixed": (joined(cells), [a, Text("none of these"), c], None),
    }[kind]
    puzzle = Puzzle.of(matrix, options, seed % 3, id=f"{kind}-{seed}", question=question)
    return replace(puzzle, benchmark="mine", own_set=True)


KINDS = ("3x3", "2x2", "cells", "three cells", "composite", "texts", "mixed")
