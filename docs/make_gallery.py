"""Draws docs/gallery.png: puzzles of each kind, their keys outlined. Run it as `python docs/make_gallery.py`."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from vcog_train.config import Generator, Kind
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.scenes import CONFIGURATIONS, LAYOUTS

SHOWN = (*LAYOUTS, *CONFIGURATIONS, "raven_out_in_four", "elements1", "elements2", "elements3")
LEVELS = (1, 3, 4, 2, 3, 4, 2, 4, 5, 2, 3, 4, 2, 1, 3, 3, 4, 2, 3, 4)
KINDS = ("cycles",) * 9 + ("progressions", "arithmetic", "progressions", "arithmetic", "sets", "sets", "counts")
KINDS += ("raven", "looks", "looks", "looks")
WIDTH, HEIGHT = 700, 440


def panel(layout: str, kind: Kind, level: int, seed: int) -> Image.Image:
    grey = layout in CONFIGURATIONS and seed % 3 > 0
    puzzle = generate(
        Generator(kinds=(kind,), layouts=(layout,), levels=(level,), greyscale=grey, seed=seed), "train", 0
    )
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    pen.text((12, 8), f"{kind}, {layout}, level {level}", fill="black", font=ImageFont.load_default(22))
    image.paste(puzzle.matrix.load().resize((384, 384)), (12, 42))
    pen.rectangle((11, 41, 396, 426), outline="grey")
    for index, option in enumerate(puzzle.options):
        left, top = 412 + 138 * (index % 2), 100 + 138 * (index // 2)
        image.paste(option.load().resize((128, 128)), (left, top))
        colour, width = ("black", 3) if index == puzzle.key else ("silver", 1)
        pen.rectangle((left - width, top - width, left + 127 + width, top + 127 + width), outline=colour, width=width)
    return image


def main() -> None:
    sheet = Image.new("RGB", (4 * WIDTH, 5 * HEIGHT))
    for index, (layout, kind, level) in enumerate(zip(SHOWN, KINDS, LEVELS, strict=True)):
        sheet.paste(panel(layout, kind, level, index), (WIDTH * (index % 4), HEIGHT * (index // 4)))
    sheet.save(Path(__file__).with_name("gallery.png"), optimize=True)


if __name__ == "__main__":
    main()
