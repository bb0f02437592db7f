"""What one split gives away about another: templates, whole puzzles, and matrices that differ only in colour.

A matrix is read at a grid of points, and each point is named by which of the matrix's colours it has, whatever that
colour is. Matrices that agree on all of a random subset of the points are compared, so the work is linear.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from vcog_train.data_prep.prepared import Prepared
from vcog_train.files import digest_of
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle

KINDS = ("template", "puzzle", "matrix")
_SPLITS = ("train", "validation", "test", "ood")  # RAVEN is never trained on

_POINTS = 20  # along each side of a cell
_MOST_COLOURS = 12
_EDGE = _MOST_COLOURS + 1  # a point about half covered, which noise could tip either way
_SAME_COLOUR = 48  # the largest difference in a channel
_FLAT = 24
_AGREEMENT = 0.93  # of the points that have ink; an average cell holds an eighth of them
_SUBSETS, _SUBSET_POINTS = 24, 240
_BUCKET = 8  # keeps the work linear where many different matrices are equal at the points of a subset
_EXAMPLES = 5


@dataclass
class _Index:
    """One split's puzzles, by what they may share with another's."""

    ids: dict[str, dict[str, list[str]]] = field(default_factory=lambda: {kind: defaultdict(list) for kind in KINDS})
    looks: dict[str, np.ndarray] = field(default_factory=dict)
    buckets: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, puzzle: Puzzle, names: dict[str, str], look: np.ndarray, keys: list[int]) -> None:
        """Matrices of one look go by the name of the first."""
        if alike := self.alike(names["matrix"], look, keys):
            names = names | {"matrix": alike[0]}
        else:
            self.looks[names["matrix"]] = look
            for key in keys:
                if len(self.buckets[key]) < _BUCKET:
                    self.buckets[key].append(names["matrix"])
        for kind, name in names.items():
            self.ids[kind][name].append(puzzle.id)

    def alike(self, name: str, look: np.ndarray, keys: list[int]) -> list[str]:
        near = {other for key in keys for other in self.buckets.get(key, ())} | ({name} & self.looks.keys())
        return [other for other in sorted(near) if other == name or _agree(look, self.looks[other])]


def find_overlap(prepared: Prepared) -> dict[str, Any]:
    """For each pair of splits, how many puzzles of the later one share each thing with a puzzle of the earlier."""
    splits = [split for split in _SPLITS if split in prepared.manifest["counts"]]
    indexes: dict[str, _Index] = {}
    # (earlier split, later split, kind) -> the shared thing's name -> a puzzle of the earlier split that has it
    shared: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    copies: Counter[str] = Counter()
    for split in reversed(splits):  # the first, and largest, is only looked up, and is never held
        index = _Index()
        for puzzle in prepared.stream(split):
            pixels = digest_of([puzzle.matrix.digest, sorted(option.digest for option in puzzle.options)])
            copies[pixels] += 1
            if len(splits) == 1:
                continue
            names = {"template": puzzle.template, "puzzle": pixels, "matrix": puzzle.matrix.digest}
            look, keys = _look(_ByPixels(puzzle.matrix.digest, puzzle.matrix))
            for later, other in indexes.items():
                for kind, name in names.items():
                    for found in other.alike(name, look, keys) if kind == "matrix" else {name} & other.ids[kind].keys():
                        shared[split, later, kind].setdefault(found, puzzle.id)
            if split != splits[0]:
                index.add(puzzle, names, look, keys)
        indexes[split] = index
    pairs = []
    for earlier, later in combinations(splits, 2):
        ids = indexes[later].ids
        counts = {kind: sum(len(ids[kind][name]) for name in shared[earlier, later, kind]) for kind in KINDS}
        twins = sorted([ids["matrix"][name][0], first] for name, first in shared[earlier, later, "matrix"].items())
        about = {"split": later, "with": earlier, "total": prepared.manifest["counts"][later]}
        pairs.append(about | counts | {"examples": twins[:_EXAMPLES]})
    return {"repeats": copies.total() - len(copies), "pairs": pairs}


def describe_overlap(overlap: dict[str, Any] | None) -> list[str]:
    if not overlap:
        return []
    lines = [
        f"Overlap: of {pair['total']} {pair['split']} puzzles, {pair['template']} share a template with "
        f"{pair['with']}, {pair['matrix']} a near-identical or recoloured matrix, and {pair['puzzle']} every pixel."
        for pair in overlap["pairs"]
        if any(pair[kind] for kind in KINDS)
    ]
    if overlap["pairs"] and not lines:
        lines = ["Overlap: no template, puzzle, or near-identical or recoloured matrix is in two splits."]
    if overlap["repeats"]:
        crossing = any(pair["puzzle"] for pair in overlap["pairs"])
        where = "" if crossing else ", each within its own split"
        lines.append(f"{overlap['repeats']} puzzles repeat the pixels of another under another name{where}.")
    return lines


@dataclass(frozen=True)
class _ByPixels:
    digest: str
    picture: Picture = field(compare=False)


@lru_cache(maxsize=512)  # in MaRs, several puzzles have one matrix
def _look(matrix: _ByPixels) -> tuple[np.ndarray, list[int]]:
    """The number of each point's colour, 0 for white, and a key for each subset of the points."""
    pixels = np.asarray(matrix.picture.load())
    # The points keep clear of the cells' edges, where some copies have grid lines.
    places = (np.arange(3)[:, None] + np.linspace(0.08, 0.92, _POINTS)).ravel() / 3
    rows, columns = ((places * (side - 1)).astype(int).clip(max=side - 2) for side in pixels.shape[:2])
    points = pixels[np.ix_(rows, columns)].reshape(-1, 3).astype(np.int16)
    inked = np.flatnonzero(255 - points.min(axis=1) > _SAME_COLOUR)
    ink = points[inked]
    # The colours are taken from inside the shapes, since their edges are blends.
    around = [pixels[np.ix_(rows - down, columns - right)] for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0))]
    change = np.abs(np.reshape(around, (4, -1, 3))[:, inked] - ink).max(axis=(0, 2), initial=0)
    left = ink[change <= _FLAT] if (change <= _FLAT).any() else ink
    palette = [np.full(3, 255)]
    while len(left) and len(palette) <= _MOST_COLOURS:
        bins = (left >> 4) @ np.array([256, 16, 1])
        palette.append(left[bins == np.bincount(bins).argmax()].mean(axis=0))
        left = left[np.abs(left - palette[-1]).max(axis=1) > _SAME_COLOUR]
    look = np.zeros(len(points), np.uint8)
    if len(palette) > 1:
        # An edge is a blend of one colour with white, so its hue names the colour.
        tints, darkness = 255.0 - np.array(palette[1:]), 255.0 - ink
        cover = (darkness @ tints.T / (tints**2).sum(axis=1)).clip(0, 1)
        misfit = ((darkness[:, None] - cover[:, :, None] * tints) ** 2).sum(axis=2)
        colour = (misfit + (_SAME_COLOUR * (1 - cover)) ** 2).argmin(axis=1)  # a pale shade, not a thin dark one
        covered = cover[np.arange(len(ink)), colour]
        look[inked] = np.select([covered > 0.7, covered > 0.3], [colour + 1, _EDGE])
    keys = []
    for number, subset in enumerate(look[_subsets()] % _EDGE):
        text = subset.tobytes()
        order = bytes(dict.fromkeys(b"\0" + text))  # colours are renamed in the order in which they appear
        if len(order) > 1:
            keys.append(hash((number, text.translate(bytes.maketrans(order, bytes(range(len(order))))))))
    return look, keys


@cache
def _subsets() -> np.ndarray:
    return np.random.default_rng(0).integers((3 * _POINTS) ** 2, size=(_SUBSETS, _SUBSET_POINTS))


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether some one-to-one change of colours turns nearly all of one's ink into the other's."""
    size = _EDGE + 1
    table = np.bincount(first.astype(int) * size + second, minlength=size * size).reshape(size, size)[:_EDGE, :_EDGE]
    both = table[1:, 1:]
    return min(both.max(axis=0).sum(), both.max(axis=1).sum()) >= _AGREEMENT * (table.sum() - table[0, 0])
