"""The one image loader. Only upright RGB pixels on white go onward, since libraries disagree about everything else."""

import hashlib
import io
import math
import os
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vcog_train.errors import UserError
from vcog_train.files import StrPath
from vcog_train.process import owns_process

MAX_PIXELS = 25_000_000
# A model reads far fewer pixels than a camera gives, and every stage would pay for the rest.
LARGE_PIXELS, REDUCED_PIXELS = 2048**2, 1536**2
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
MIN_SIDE = 8
SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".pjp"}
    | {".webp", ".avif", ".bmp", ".dib", ".gif", ".tif", ".tiff"}
)
# Pictures in formats that are not decoded.
UNREAD_SUFFIXES = frozenset(
    {".svg", ".svgz", ".pdf", ".eps", ".ps", ".ai", ".emf", ".wmf", ".psd", ".xcf", ".heic", ".heif", ".jxl", ".jxr"}
    | {".jp2", ".j2k", ".jpx", ".ico", ".tga", ".pcx", ".ppm", ".pgm", ".pbm", ".pnm", ".qoi", ".dds", ".exr", ".dng"}
)
_DEEP_COLOUR = re.compile(r"RGB[AaX]?;16[BLN]")  # Pillow's names for how such pixels are stored
_DEPTHS = (1, 8, 10, 12, 14, 16, 24, 31, 32)
_TOO_LARGE = (Image.DecompressionBombError, Image.DecompressionBombWarning)  # a program may make warnings errors


def _without_size_warning() -> AbstractContextManager[object]:
    """Such an image is refused anyway. Filters are shared by all threads, so only the command line changes them."""
    if owns_process():
        return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    return nullcontext()


def load_image(source: Path | bytes, name: str = "") -> Image.Image:
    """Decode by content, apply EXIF rotation, put transparency on white, and scale a very large picture down."""
    return _reduced(_decoded(source, name))


def reduction(pixels: int) -> int:
    """By how many times the sides of an image of so many pixels are made shorter."""
    return math.ceil(math.sqrt(pixels / REDUCED_PIXELS)) if pixels > LARGE_PIXELS else 1


def _reduced(image: Image.Image) -> Image.Image:
    factor = reduction(image.width * image.height)
    return image.reduce(factor) if factor > 1 else image


def _decoded(source: Path | bytes, name: str) -> Image.Image:
    name = name or (str(source) if isinstance(source, Path) else "an image")
    too_large = UserError(f"{name} has more than {MAX_PIXELS:,} pixels, the limit for an image")
    try:
        with _without_size_warning():
            opened = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            has_deep_colour = bool(_DEEP_COLOUR.search(str(opened.tile)))
            is_signed = opened.mode == "I" and opened.getexif().get(ExifTags.Base.SampleFormat) in (2, (2,))
            image = ImageOps.exif_transpose(opened)
    except _TOO_LARGE:
        raise too_large from None
    except FileNotFoundError:
        raise UserError(f"{name} does not exist") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{name} is corrupt or is not an image ({', '.join(FORMATS)})") from None
    except (OSError, SyntaxError) as error:
        raise UserError(f"{name} is corrupt or cannot be read: {error}") from None
    # Pillow keeps the upper 8 bits.
    if has_deep_colour and image.mode.startswith("RGB") and np.asarray(image).max() < 16:
        raise UserError(f"{name} uses at most 12 of its 16 bits a colour and would load as black: save it with 8 bits")
    return _as_rgb(image, is_signed, name)


def _as_rgb(image: Image.Image, is_signed: bool, name: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips deep grey to white
        image = _eight_bit_grey(image, is_signed, name)
    image = on_white(image)
    image.info = {}
    return image


def _eight_bit_grey(image: Image.Image, is_signed: bool, name: str) -> Image.Image:
    """Files seldom say which value is white, so it is the top of the smallest usual range that holds every pixel."""
    values = np.asarray(image)
    if image.mode == "I" and not is_signed:  # Pillow reads all 32-bit integers as signed
        values = values.view(np.uint32)
    overshoot = 0.25 if image.mode == "F" else 0  # resampling leaves floats a little outside their range
    whites = [2**depth - 1 for depth in _DEPTHS]
    if image.mode != "F" and not (values % 257).any():  # 8 bits widened to 16, however dark the picture
        whites = [white for white in whites if white >= 2**16 - 1]
    white = next((white for white in whites if values.max() <= white * (1 + overshoot)), None)
    if white is None or values.min() < -overshoot * white:
        raise UserError(
            f"{name} has values from {values.min():g} to {values.max():g}, so black and white are unknown: "
            "save it with 8 bits"
        )
    if image.mode == "F" or white < 255:
        grey = np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8)
    else:
        grey = (values >> (white.bit_length() - 8)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def stated_size(path: Path) -> tuple[int, int] | None:
    """From the header alone. None if that is not an image's, or if `load_image` will have more to say about it."""
    try:
        with (
            _without_size_warning(),
            Image.open(path, formats=FORMATS) as opened,
        ):
            return opened.size
    except (OSError, SyntaxError, *_TOO_LARGE):
        return None


def check_size(size: Sequence[int], name: str) -> None:
    if min(size) < MIN_SIDE:
        raise UserError(
            f"{name} is {size[0]}x{size[1]} pixels, too small to be part of a puzzle: "
            f"replace it with an image of at least {MIN_SIDE}x{MIN_SIDE}"
        )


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
    def of(cls, image: object) -> "Picture":
        """From whatever a user has at hand: a file's path, a PIL image or a picture."""
        if isinstance(image, Picture):
            return image
        if isinstance(image, Image.Image):
            return cls.from_image("image", _reduced(_as_rgb(ImageOps.exif_transpose(image), False, "an image")))
        if not isinstance(image, str | os.PathLike):
            raise UserError(f"an image must be a PIL image or a file's path, not {type(image).__name__}")
        return cls.from_file(Path(image).expanduser())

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
        return cls(name, partial(_decoded, png, name), stored=(png, digest))

    @classmethod
    def encoded(cls, name: str, image: Image.Image) -> "Picture":
        return cls.from_stored(name, png_bytes(image), pixel_digest(image))

    def cleaned(self) -> "Picture":
        """Held in memory, and no longer tied to its file."""
        return self if self.stored else Picture.encoded(self.name, self.load())

    def held(self) -> "Picture":
        """Loaded once, where drawing it again for each use would cost more than its memory."""
        return Picture.from_image(self.name, self.load())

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


ImageLike = Picture | Image.Image | StrPath
