"""Takes the frames out of a composite. A set's puzzles all have the same ones, and would pass for copies."""

import cv2
import numpy as np
from PIL import Image

_SIDE = 768  # composites are searched at this size
_INK = 32  # this far from the background in some channel, a pixel is ink
_LONG = 77  # the shortest side of a frame: a tenth of the picture's
_THICK = 13  # from this thickness on, it is a filled shape


def without_frames(composite: Image.Image) -> Image.Image:
    """Long, thin lines that are level or upright take the colour of the background."""
    pixels = np.array(composite.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=2))
    background = np.median(pixels[4::8, 4::8].reshape(-1, 3), axis=0).astype(np.int16)
    ink = (np.abs(pixels - background).max(axis=2) > _INK).astype(np.uint8)
    level, upright, filled = (
        cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for shape in ((1, _LONG), (_LONG, 1), (_THICK, _THICK))
    )
    with_blur = cv2.dilate((np.maximum(level, upright) > filled).astype(np.uint8), np.ones((5, 5), np.uint8))
    pixels[with_blur > 0] = background
    return Image.fromarray(pixels)
