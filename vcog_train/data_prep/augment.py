"""What cutting a cell from a rescaled matrix, or from one with margins or grid lines, may do to it."""

from random import Random

from PIL import Image

_MOST_SCALED = 0.04  # far less than the step from one size of a glyph to the next
_MOST_MOVED = 0.02  # of the side
_SMALLEST = 0.6  # of the resolution
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


def augmented(image: Image.Image, rng: Random) -> Image.Image:
    """Of the same size and in the same colours."""
    image, (width, height) = image.copy(), image.size
    if rng.random() < 0.3:
        edges = ((0, 0, width, 1), (0, 0, 1, height), (width - 1, 0, width, height), (0, height - 1, width, height))
        grey = rng.randrange(200)
        for edge in rng.sample(edges, rng.randint(1, len(edges))):
            image.paste((grey, grey, grey), edge)
    if rng.random() < 0.3:
        kept = rng.uniform(_SMALLEST, 1)
        small = image.resize((round(width * kept), round(height * kept)), Image.Resampling.LANCZOS)
        image = small.resize(image.size, rng.choice(_FILTERS))
    scale = 1 + rng.uniform(-_MOST_SCALED, _MOST_SCALED)
    x, y = (side * ((1 - scale) / 2 + rng.uniform(-_MOST_MOVED, _MOST_MOVED)) for side in image.size)
    moved = (scale, 0, x, 0, scale, y)
    return image.transform(image.size, Image.Transform.AFFINE, moved, rng.choice(_FILTERS), fillcolor="white")
