"""The vector drawings, each about the origin and reaching out to about 1. Their names go into reasoning text."""

import numpy as np

from vcog_train.symbolic.drawing.outlines import (
    Glyph,
    around,
    band,
    boxed,
    corners,
    curve,
    cut,
    disc,
    ellipse,
    hollow,
    moved,
    polygon,
    rectangle,
    regular,
    star,
)


def _heart() -> Glyph:
    t = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    y = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return polygon(np.stack([np.sin(t) ** 3, -(y + 2) / 16], axis=1))


def _bitten(bites: int) -> Glyph:
    bite = cut(disc(0.5, y=-0.88))
    return disc() + tuple(part for index in range(bites) for part in moved(bite, turn=120 * index))


def cloud(stroke: float) -> Glyph:
    def solid(inset: float) -> Glyph:
        return disc(0.85 - 1.2 * inset) + around(disc(0.28 - inset, y=-0.72), 10)

    return solid(0) + cut(solid(stroke))


_CROSS = rectangle(1, 0.34) + rectangle(0.34, 1)
_BADGE = star(8, 0.765)
_CHEVRON = polygon([(-0.97, -1), (-0.08, -1), (0.97, 0), (-0.08, 1), (-0.97, 1), (0.05, 0)])
_DASH = polygon([(-1, 0), (-0.8, -0.13), (0.8, -0.13), (1, 0), (0.8, 0.13), (-0.8, 0.13)])
_DOT = disc(0.281, y=-0.715)
_PETAL = moved(ellipse(0.142, 0.29), y=-0.71)
_ARROWHEAD = polygon([(0, -1.38), (0.3, -0.8), (0, -0.87), (-0.3, -0.8)])
_POINTER = polygon([(0, 0.52), (0.22, 1.03), (0, 0.92), (-0.22, 1.03)])
_MOON = hollow(disc(), 0.8) + band(0, 0, 180)
_ARCH = [(-1.15, -0.08), (-0.72, -0.5), (-0.28, -0.46), (0.09, -0.09), (0.46, 0.28), (0.56, 0.72), (0.08, 1.15)]
_SNAKE = [(0.04, -1.15), (-0.4, -0.83), (-0.62, -0.62), (-0.3, -0.3), (-0.1, -0.1), (0.1, 0.1), (0.3, 0.3)]

GLYPHS: dict[str, Glyph] = {
    # Solid
    "circle": disc(),
    "square": rectangle(1, 1),
    "triangle": regular(3),
    "star": star(5, 0.42),
    "cross": _CROSS,
    "heart": _heart(),
    "diamond": polygon([(0, -1), (0.68, 0), (0, 1), (-0.68, 0)]),
    "wedge": moved(regular(3), turn=180),
    "badge": _BADGE,
    "pentagon": regular(5),
    "oval": ellipse(1, 0.55),
    "crescent": disc() + cut(disc(0.85, x=0.55)),
    "dome": moved(band(0, -90, 90), y=0.45),
    "drop": disc(0.62, y=0.38) + polygon([(0, -1), (0.555, 0.1), (-0.555, 0.1)]),
    "hourglass": polygon([(-0.7, -0.9), (0.7, -0.9), (0.1, 0), (0.7, 0.9), (-0.7, 0.9), (-0.1, 0)]),
    "bow tie": polygon([(-0.9, -0.7), (-0.9, 0.7), (0, 0.1), (0.9, 0.7), (0.9, -0.7), (0, -0.1)]),
    "arrow": polygon([(0, -1), (0.8, 0), (0.28, 0), (0.28, 1), (-0.28, 1), (-0.28, 0), (-0.8, 0)]),
    "lightning": polygon([(0.45, -1), (0.15, -0.22), (0.7, -0.22), (-0.45, 1), (-0.15, 0.22), (-0.7, 0.22)]),
    "crown": polygon([(-0.95, -0.6), (-0.45, 0), (0, -0.8), (0.45, 0), (0.95, -0.6), (0.7, 0.7), (-0.7, 0.7)]),
    "pinwheel": around(polygon([(0, 0.05), (0, -1), (0.55, -0.5)]), 4),
    "bar": rectangle(1, 0.35),
    "dot": disc(0.4),
    "chevron": _CHEVRON,
    "caret": moved(_CHEVRON, turn=-90),
    "asterisk": around(polygon([(-0.12, 0), (-0.21, 0.7), (0.21, 0.7), (0.12, 0)]) + disc(0.26, y=0.74), 5),
    "single bite": _bitten(1),
    "double bite": _bitten(2),
    "triple bite": _bitten(3),
    "waxing moon": _MOON,
    "waning moon": moved(_MOON, turn=180),
    # Strokes
    "dash": _DASH,
    "post": moved(_DASH, turn=90),
    "plus": around(_DASH, 4)[:2],
    "backslash": boxed(moved(rectangle(1.42, 0.14), turn=45)),
    "arc": boxed(curve(_ARCH, 0.14)),
    "snake": boxed(curve([*_SNAKE, (0.62, 0.62), (0.4, 0.83), (-0.04, 1.15)], 0.14)),
    # Frames, with room for another glyph inside
    "ring": hollow(disc(), 0.81),
    "box": hollow(rectangle(1, 1), 0.71),
    "cloud": cloud(0.16),
    "hollow badge": hollow(_BADGE, 0.76),
    "hollow diamond": hollow(regular(4), 0.76),
    "hollow triangle": hollow(regular(3), 0.66),
    "opening arc": band(0.835, 180, 360),
    "closing arc": band(0.835, 0, 180),
    # Several parts
    "ring wreath": around(moved(hollow(disc(0.255), 0.56), y=-0.745), 8),
    "diamond wreath": around(polygon([(0, -1), (0.23, -0.71), (0, -0.42), (-0.23, -0.71)]), 8),
    "sunburst": around(rectangle(0.07, 0.25, y=-0.75), 8),
    "dotted ring": around(disc(0.17, y=-0.7), 6)[:3] + around(disc(0.17, y=-0.7), 6)[4:] + _POINTER,
    "colon": around(_DOT, 2),
    "twin dots": around(_DOT, 2, turn=90),
    "four dots": around(_DOT, 4),
    "upright petals": around(_PETAL, 2),
    "flat petals": around(_PETAL, 2, turn=90),
    "four petals": around(_PETAL, 4),
    "rising arrows": around(_ARROWHEAD, 2, turn=45),
    "falling arrows": around(_ARROWHEAD, 2, turn=-45),
    "four arrows": around(_ARROWHEAD, 4, turn=45),
    "four dashes": corners(rectangle(0.295, 0.105), 0.705),
    "four posts": corners(rectangle(0.105, 0.295), 0.705),
    "four squares": corners(rectangle(0.235, 0.235), 0.765),
    "four crosses": corners(moved(_CROSS, scale=0.295), 0.705),
}
