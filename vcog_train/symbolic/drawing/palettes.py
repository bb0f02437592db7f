"""The colours that puzzles are drawn in, and everyday names for colours read from a picture."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from vcog_train.symbolic.scenes import RANKS

RGB = tuple[int, int, int]

PALETTES: dict[str, dict[str, RGB]] = {
    "basic": {
        "red": (225, 30, 35),
        "green": (20, 150, 50),
        "blue": (25, 90, 230),
        "orange": (250, 150, 10),
        "purple": (145, 35, 180),
        "black": (0, 0, 0),
    },
    # The colours of MaRs-IB's first item set.
    "lagoon": {"teal": (13, 124, 123), "blue": (38, 155, 255), "orange": (233, 89, 41)},
    "parrot": {"green": (4, 124, 95), "blue": (65, 0, 255), "red": (232, 52, 12)},
    "neon": {"blue": (31, 135, 255), "purple": (129, 28, 232), "red": (255, 43, 74)},
    "royal": {"blue": (65, 0, 255), "purple": (140, 7, 119), "red": (232, 52, 12)},
    "garden": {"green": (14, 153, 72), "blue": (31, 112, 204), "pink": (229, 29, 126)},
    "berry": {"green": (4, 129, 3), "purple": (129, 28, 232), "red": (255, 43, 74)},
    "meadow": {"green": (14, 153, 72), "blue": (31, 112, 204), "orange": (245, 141, 11)},
    "flamingo": {"teal": (13, 124, 123), "blue": (38, 155, 255), "pink": (255, 6, 178)},
    # Colour-vision-friendly, mostly from the palette of Okabe and Ito.
    "friendly_sky": {"black": (0, 0, 0), "blue": (86, 180, 233), "orange": (230, 159, 0)},
    "friendly_sun": {"black": (0, 0, 0), "blue": (0, 114, 178), "yellow": (240, 228, 66)},
    "friendly_rose": {"black": (0, 0, 0), "green": (0, 158, 115), "pink": (204, 121, 167), "yellow": (240, 228, 66)},
    "friendly_ember": {"black": (0, 0, 0), "blue": (86, 180, 233), "orange": (213, 94, 0), "yellow": (240, 228, 66)},
    "friendly_contrast": {"blue": (0, 68, 136), "yellow": (240, 228, 66), "red": (187, 60, 80)},
    "earth": {"brown": (130, 75, 25), "green": (70, 175, 60), "blue": (40, 110, 220), "yellow": (245, 205, 0)},
    "print": {"cyan": (0, 200, 225), "pink": (240, 50, 160), "yellow": (245, 205, 0), "black": (0, 0, 0)},
    "slate": {"grey": (125, 125, 125), "red": (215, 25, 30), "blue": (20, 60, 220), "orange": (250, 150, 10)},
}

GREYSCALE = "greyscale"  # in the place of a palette's name
GREYS: dict[str, RGB] = {"black": (0, 0, 0), "dark grey": (65,) * 3, "grey": (125,) * 3, "light grey": (180,) * 3}
_LUMA = (0.299, 0.587, 0.114)
_SHADE_LUMAS = (255, 195, 135, 75, 0)
_NEUTRAL = 12  # the most by which the channels of a grey differ

# Shades that no palette has, so that every colour is near some name.
_OTHER_SHADES: tuple[tuple[str, RGB], ...] = (
    ("black", (45, 45, 45)),
    ("grey", (90, 90, 90)),
    ("grey", (175, 175, 175)),
    ("red", (140, 10, 20)),
    ("red", (255, 0, 0)),
    ("yellow", (255, 255, 0)),
    ("olive", (128, 128, 0)),
    ("green", (0, 80, 30)),
    ("green", (0, 230, 0)),
    ("green", (150, 210, 90)),
    ("blue", (10, 10, 130)),
    ("purple", (170, 130, 220)),
    ("purple", (80, 10, 100)),
    ("pink", (255, 160, 190)),
    ("pink", (255, 0, 255)),
)
_SHADES = sorted({*_OTHER_SHADES, *(shade for palette in PALETTES.values() for shade in palette.items())})
NAMES = tuple(dict.fromkeys(name for name, _ in _SHADES))


def hues(palette: str) -> list[RGB]:
    return [GREYS["grey"]] if palette == GREYSCALE else [rgb for rgb in PALETTES[palette].values() if len(set(rgb)) > 1]


@cache
def shades(hue: RGB) -> dict[str, RGB]:
    """From white through the hue to black. Each shade is equally light in every hue."""
    own = float(np.dot(hue, _LUMA))

    def mixed(luma: int) -> RGB:
        red, green, blue = (round(float(np.interp(luma, (0, own, 255), (0, channel, 255)))) for channel in hue)
        return red, green, blue

    return dict(zip(RANKS["shade"].values(), map(mixed, _SHADE_LUMAS), strict=True))


def _lab(rgbs: ArrayLike) -> NDArray[np.float32]:
    scaled = np.clip(np.array([rgbs], dtype=np.float32) / 255, 0, 1)
    return np.asarray(cv2.cvtColor(scaled, cv2.COLOR_RGB2Lab)[0], dtype=np.float32)


@cache
def _washed_shades() -> NDArray[np.float32]:
    """Each shade as it is and as compression leaves thin strokes of it: as light, but greyer; (3, shades, 3)."""
    rgbs = np.array([rgb for _, rgb in _SHADES])
    greys = (rgbs @ _LUMA)[:, None]
    return np.stack([_lab(greys + kept * (rgbs - greys)) for kept in (1, 0.9, 0.8)])


def name_colours(rgbs: Sequence[Sequence[float]]) -> tuple[str, ...]:
    """A different name for each colour. Where two want one name, the nearer has it and the other its next best."""
    if len(rgbs) > len(NAMES):
        raise ValueError(f"{len(rgbs)} colours cannot have distinct names: there are {len(NAMES)}")
    if not len(rgbs):
        return ()
    if 2 < len(rgbs) <= len(GREYS) and np.ptp(rgbs, axis=1).max() <= _NEUTRAL:  # more than black and grey can name
        known, labs = list(GREYS.items()), _lab(list(GREYS.values()))[None]
    else:
        known, labs = _SHADES, _washed_shades()
    distances = np.linalg.norm(_lab(rgbs)[:, None, None] - labs, axis=3).min(axis=1)  # (colours, shades)
    names: dict[int, str] = {}
    for flat in np.argsort(distances, axis=None, kind="stable").tolist():
        colour, shade = divmod(flat, len(known))
        if colour not in names and known[shade][0] not in names.values():
            names[colour] = known[shade][0]
    return tuple(names[colour] for colour in range(len(rgbs)))
