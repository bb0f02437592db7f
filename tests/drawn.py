"""Users' own puzzles, in a look that the solver cannot read, and the ways in which people copy a picture."""

import io
import random

from PIL import Image, ImageDraw, ImageOps

COLOURS = [(220, 30, 30), (20, 150, 50), (30, 80, 230)]


def scribble(rng, side):
    image = Image.new("RGB", (side, side), "white")
    for _ in range(side // 24):
        corners = [(rng.uniform(0.05, 0.95) * side, rng.uniform(0.05, 0.95) * side) for _ in range(3)]
        ImageDraw.Draw(image).line(corners, fill=rng.choice(COLOURS), width=6)
    return image


def own_images(number):
    rng = random.Random(number)
    return [scribble(rng, 192), *(scribble(rng, 64) for _ in range(4))]


def write_puzzle(folder, images, key=0, suffix="png"):
    matrix, *options = images
    files = {"question/image/q": matrix, f"answer/image/{'abcdefgh'[key]}": options[key]}
    files |= {f"choice/image/{letter}": option for letter, option in zip("abcdefgh", options, strict=False)}
    for name, image in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{name}.{suffix}")


def write_own(folder, numbers, change=lambda image: image, name="p{}", suffix="png"):
    for number in numbers:
        write_puzzle(folder / name.format(number), [*map(change, own_images(number))], number % 4, suffix)
    return folder


def write_plain(folder, puzzle, suffix="png"):
    """A generated or published puzzle with nothing left that says so."""
    write_puzzle(folder, [picture.load() for picture in puzzle.pictures], puzzle.key, suffix)


def compressed(image):
    image.save(buffer := io.BytesIO(), "JPEG")
    return Image.open(buffer).convert("RGB")


def recoloured(image):
    red, green, blue = image.split()
    return Image.merge("RGB", (green, blue, red))


def scaled(image):
    return image.resize((image.width * 3 // 4, image.height * 3 // 4))


def with_margin(image):
    return ImageOps.expand(image, image.width // 20, "white")


COPIES = [compressed, recoloured, scaled, with_margin, lambda image: compressed(recoloured(scaled(image)))]
