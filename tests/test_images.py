import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from vcog_train.errors import UserError
from vcog_train.puzzles.images import load_image


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def drawing(mode, background, ink):
    image = Image.new(mode, (6, 4), background)
    image.paste(ink, (0, 0, 2, 1))
    return image


def saved_forms():
    palette = drawing("P", 0, 1)
    palette.putpalette([0] * 6)
    exif = Image.Exif()
    exif[0x0112] = 6
    return {
        "RGBA": encoded(drawing("RGBA", (0, 0, 0, 0), (0, 0, 0, 255))),
        "LA": encoded(drawing("LA", (0, 0), (0, 255))),
        "palette": encoded(palette, transparency=0),
        "16-bit": encoded(Image.fromarray(np.asarray(drawing("L", 255, 0), np.uint16) * 256 + 255)),
        "turned": encoded(drawing("RGB", "white", "black").rotate(90, expand=True), exif=exif),
        "WebP": encoded(drawing("RGB", "white", "black"), "WEBP", lossless=True),
    }


@pytest.mark.parametrize("form", saved_forms())
def test_every_saved_form_gives_upright_pixels_on_white(form, tmp_path):
    (tmp_path / "image.jpeg").write_bytes(saved_forms()[form])
    for source in (tmp_path / "image.jpeg", saved_forms()[form]):
        assert np.array_equal(load_image(source), drawing("RGB", "white", "black"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an image"),
        (b"version https://git-lfs.github.com/spec/v1", "not an image"),
        (encoded(Image.effect_noise((64, 64), 50))[:900], "corrupt"),
        (encoded(Image.new("1", (6000, 5000))), "limit"),
    ],
    ids=["empty", "pointer", "cut short", "huge"],
)
def test_a_bad_image_is_named(content, message, tmp_path):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.png.*{message}"):
        load_image(tmp_path / "bad.png")


GREYS = np.array([[0, 40, 128], [200, 254, 255]])


@pytest.mark.parametrize(
    ("values", "format"),
    [
        ((GREYS / 255).astype(np.float32), "TIFF"),
        (GREYS.astype(np.float32), "TIFF"),
        ((GREYS * 257).astype(np.float32), "TIFF"),
        (GREYS.astype(np.uint16), "PNG"),
        ((GREYS << 2).astype(np.uint16), "TIFF"),
        ((GREYS << 4).astype(np.uint16), "TIFF"),
        ((GREYS * 4095 // 255).astype(np.uint16), "PNG"),
        ((GREYS << 4).astype(">u2"), "TIFF"),
        (GREYS.astype(np.int32), "TIFF"),
        ((GREYS * 257).astype(np.int32), "TIFF"),
        ((GREYS << 23).astype(np.int32), "TIFF"),
    ],
)
def test_deep_grey_loads_as_it_was_drawn(values, format):
    assert np.array_equal(np.asarray(load_image(encoded(Image.fromarray(values), format)))[..., 0], GREYS)


def test_unsigned_32_bits_load_as_they_were_drawn():
    signed = encoded(Image.fromarray((GREYS * 0x01010101).astype(np.uint32).view(np.int32)), "TIFF")
    sample_format = b"\x53\x01\x03\x00\x01\x00\x00\x00"  # the tag, its type and its count
    unsigned = signed.replace(sample_format + b"\x02", sample_format + b"\x01")
    assert np.array_equal(np.asarray(load_image(unsigned))[..., 0], GREYS)


def test_a_dark_16_bit_image_stays_dark():
    assert load_image(encoded(Image.fromarray(np.full((4, 4), 15 * 257, np.uint16)))).getpixel((0, 0)) == (15, 15, 15)


def colour_png(values):
    """48-bit colour, which Pillow cannot write."""
    height, width, _ = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def test_deep_colour_loads_or_is_named():
    colours = np.dstack([GREYS] * 3)
    assert np.array_equal(load_image(colour_png(colours * 257)), colours)
    with pytest.raises(UserError, match=r"scan\.png uses at most 12"):
        load_image(colour_png(colours << 4), "scan.png")


@pytest.mark.parametrize("values", [GREYS / 127.5 - 1, GREYS * np.nan])
def test_an_unknown_range_is_named(values):
    with pytest.raises(UserError, match=r"scan\.tif has values from"):
        load_image(encoded(Image.fromarray(values.astype(np.float32)), "TIFF"), "scan.tif")
