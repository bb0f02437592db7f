"""The one image loader. Only upright RGB pixels on white go onward, since libraries disagree about everything else."""

import hashlib
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vcog_train.errors import UserError

MAX_PIXELS = 25_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"})


def load_image(source: Path | bytes, name: str = "") -> Image.Image:
    """Decode by content, apply EXIF rotation and put transparency on white."""
    name = name or (str(source) if isinstance(source, Path) else "an image")
    too_large = UserError(f"{name} has more than {MAX_PIXELS:,} pixels, the limit for an image")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise UserError(f"{name} does not exist") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{name} is corrupt or is not an image ({', '.join(FORMATS)})") from None
    except (OSError, SyntaxError) as error:
        raise UserError(f"{name} is corrupt or cannot be read: {error}") from None
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = on_white(image)
    image.info = {}
    return image


def on_white(image: Image.Image) -> Image.Image:
    """As RGB, with white behind whatever is transparent."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def png_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def pixel_digest(image: Image.Image) -> str:
    """Names the pixels. It starts with the size, so that tokens can be counted without decoding the image."""
    return f"{image.width}x{image.height}-{hashlib.sha256(image.tobytes()).hexdigest()[:32]}"


@dataclass(frozen=True)
class Picture:
    """An image that is decoded only when it is needed. `load` must be picklable, to cross to worker processes."""

    name: str  # for messages and for matching annotations; never shown to a model
    load: Callable[[], Image.Image] = field(repr=False)
    path: Path | None = None  # the file that holds it, if any
    stored: tuple[bytes, str] | None = field(default=None, repr=False)  # its clean PNG and digest, once worked out

    @classmethod
    def from_file(cls, path: Path) -> "Picture":
        return cls(path.name, partial(load_image, path), path)

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "Picture":
        return cls(name, partial(load_image, data, name))

    @classmethod
    def from_image(cls, name: str, image: Image.Image) -> "Picture":
        return cls(name, image.copy)

    @classmethod
    def from_stored(cls, name: str, png: bytes, digest: str) -> "Picture":
        return cls(name, partial(load_image, png, name), stored=(png, digest))

    @cached_property
    def digest(self) -> str:
        return self.stored[1] if self.stored else pixel_digest(self.load())

    @property
    def png(self) -> bytes:
        return self.stored[0] if self.stored else png_bytes(self.load())

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.digest.partition("-")[0].split("x")
        return int(width), int(height)
