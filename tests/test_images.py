import io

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
