"""Altered copies of a puzzle's pictures, like those that users have. Each alteration treats the whole puzzle alike."""

import io
import math
from collections.abc import Callable
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from vcog_train.symbolic.drawing.palettes import PALETTES

Images = list[Image.Image]  # the matrix, then the options

FIRST_SET = ("lagoon", "parrot", "neon", "royal", "garden", "berry", "meadow", "flamingo")
FRIENDLY = sorted({rgb for name in PALETTES if name.startswith("friendly") for rgb in PALETTES[name].values()})


def _inks(pixels: np.ndarray) -> np.ndarray:
    """Which colours of MaRs-IB's first item set these pixels show. Both are given as ink, 255 - RGB."""
    known = 255.0 - np.array(sorted({rgb for name in FIRST_SET for rgb in PALETTES[name].values()}))
    hues = known / np.linalg.norm(known, axis=1, keepdims=True)
    strong = pixels[pixels.max(axis=1) > 110].astype(float)
    cosines = strong @ hues.T / np.linalg.norm(strong, axis=1, keepdims=True)
    counts = np.bincount(cosines.argmax(axis=1)[cosines.max(axis=1) > 0.9995], minlength=len(known))
    found: list[int] = []
    for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= 8)]:
        if all(hues[index] @ hues[other] < 0.97 for other in found):
            found.append(index)
    return known[found[:4]]


def _recolour(images: Images, pick: Callable[[], tuple[int, ...]]) -> Images:
    """Each coloured pixel keeps its coverage and takes its colour's replacement. Grey guides stay."""
    arrays = [255 - np.asarray(image) for image in images]
    masks = [
        np.maximum(abs(a[..., 0].astype(int) - a[..., 1]), abs(a[..., 1].astype(int) - a[..., 2])) > 8 for a in arrays
    ]
    old = _inks(np.concatenate([array[mask] for array, mask in zip(arrays, masks, strict=True)]))
    while True:
        colours = [pick() for _ in old]
        if all(min(a) < 130 and all(math.dist(a, b) > 90 for b in colours[:n]) for n, a in enumerate(colours)):
            break
    lengths = np.linalg.norm(old, axis=1)
    for array, mask in zip(arrays, masks, strict=True):
        along = array[mask] @ old.T / lengths
        nearest = along.argmax(axis=1)
        coverage = np.minimum(along.max(axis=1) / lengths[nearest], 1)
        array[mask] = np.rint(coverage[:, None] * (255 - np.array(colours))[nearest])
    return [Image.fromarray(255 - array) for array in arrays]


def _compressed(image: Image.Image, kind: str, **settings: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, kind, **settings)
    return Image.open(buffer).convert("RGB")


def friendly_colours(images: Images, rng: Random) -> Images:
    return _recolour(images, lambda: rng.choice(FRIENDLY))


def random_colours(images: Images, rng: Random) -> Images:
    return _recolour(images, lambda: tuple(rng.randrange(256) for _ in range(3)))


def jpeg(images: Images, rng: Random) -> Images:
    quality = rng.randint(50, 95)
    return [_compressed(image, "JPEG", quality=quality) for image in images]


def avif(images: Images, rng: Random) -> Images:
    quality = rng.randint(40, 80)
    return [_compressed(image, "AVIF", quality=quality, speed=10, max_threads=1) for image in images]


def rescaled(images: Images, rng: Random) -> Images:
    factor = 2 ** rng.uniform(-0.75, 1)
    how = rng.choice([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
    return [image.resize((round(image.width * factor), round(image.height * factor)), how) for image in images]


def grid_lines(images: Images, rng: Random) -> Images:
    """Lines over the cells' edges, and for half of the puzzles a frame on every picture."""
    width, colour, framed = rng.randint(1, 4), (rng.choice([0, 80, 160]),) * 3, rng.random() < 0.5
    images = [image.copy() for image in images]
    pen, side = ImageDraw.Draw(images[0]), images[0].width
    for edge in (side // 3, 2 * side // 3):
        pen.line((edge, 0, edge, side), colour, width)
        pen.line((0, edge, side, edge), colour, width)
    for image in images if framed else ():
        ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), None, colour, (width + 1) // 2)
    return images


def margins(images: Images, rng: Random) -> Images:
    """From 2 px cropped off each side to 4 px of white added."""
    border = tuple(rng.randint(-2, 4) for _ in range(4))
    return [ImageOps.expand(image, border, "white") for image in images]


def combined(images: Images, rng: Random) -> Images:
    """Recoloured, given grid lines half of the time, rescaled and then JPEG-compressed."""
    images = rng.choice([friendly_colours, random_colours])(images, rng)
    return jpeg(rescaled(grid_lines(images, rng) if rng.random() < 0.5 else images, rng), rng)


ALTERATIONS = (friendly_colours, random_colours, jpeg, avif, rescaled, grid_lines, margins, combined)
RECOLOURING = (friendly_colours, random_colours, combined)
