"""What surrounds a puzzle's cells, and what its pictures have been through: frames, margins, scaling, blur and JPEG."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from PIL import Image, ImageDraw, ImageFilter, ImageOps

from vcog_train.symbolic.drawing.palettes import RGB
from vcog_train.symbolic.looks.paints import mixed
from vcog_train.symbolic.looks.roles import Role

Line = tuple[float, float, float, float]  # two ends, as `Role` gives places


@dataclass(frozen=True)
class Sheet:
    """Lengths are in pixels, before `scale`."""

    side: int  # cells across the matrix
    cell: int
    paper: RGB
    ink: RGB
    guides: tuple[Line, ...]  # the same in every cell
    guide_colour: RGB
    line: int  # the width of the frame round each cell, or 0
    frames_options: bool
    gutter: int
    margin: float  # of each picture's side
    scale: float
    blur: float
    quality: int | None  # of JPEG
    miscut: tuple[float, float]  # how far the cuts are off: in place, and in pitch

    @classmethod
    def random(
        cls, rng: Random, side: int, cell: int, paper: RGB, ink: RGB, roles: Sequence[Role], has_lines: bool
    ) -> "Sheet":
        def sometimes(share: float, low: float, high: float) -> float:
            return rng.uniform(low, high) if rng.random() < share else 0

        line = max(1, round(cell * rng.uniform(0.004, 0.02))) if has_lines else 0
        gutter = round(cell * sometimes(0.3, 0.03, 0.15))
        return cls(
            side,
            cell,
            paper,
            ink,
            guides=_guides(rng, roles) if rng.random() < 0.35 else (),
            guide_colour=mixed(paper, ink, rng.choice((rng.uniform(0.06, 0.3), rng.uniform(0.06, 1)))),
            line=line,
            frames_options=has_lines and rng.random() < 0.5,
            gutter=gutter,
            margin=0 if gutter or line else sometimes(0.3, 0.02, 0.1),
            scale=sometimes(0.3, 0.5, 1.4) or 1,
            blur=sometimes(0.1, 0.4, 0.009 * cell),
            quality=round(sometimes(0.15, 35, 95)) or None,
            miscut=(sometimes(0.3, -0.025, 0.025), sometimes(0.3, -0.015, 0.015)),
        )

    def background(self) -> Image.Image:
        image = Image.new("RGB", (self.cell, self.cell), self.paper)
        pen = ImageDraw.Draw(image)
        for line in self.guides:
            pen.line([(each + 0.5) * self.cell for each in line], self.guide_colour)
        return image

    def matrix(self, cells: Sequence[Image.Image]) -> Image.Image:
        image, pitch = Image.new("RGB", (self._width, self._width), self.paper), self.cell + self.gutter
        for place in range(self.side**2):
            row, column = divmod(place, self.side)
            cell = cells[place] if place < len(cells) else Image.new("RGB", cells[0].size, self.paper)
            image.paste(self._framed(cell), (self._start + column * pitch, self._start + row * pitch))
        return self._worn(image)

    def option(self, cell: Image.Image) -> Image.Image:
        framed = self._framed(cell) if self.frames_options else cell
        return self._worn(ImageOps.expand(framed, round(self.margin * self.cell), self.paper))

    @property
    def cuts(self) -> tuple[float, ...]:
        """A little off, as they can be when they must be looked for."""
        width, (aside, stretch) = round(self._width * self.scale), self.miscut
        pitch, extent = ((self.cell + gap) * (1 + stretch) * self.scale for gap in (self.gutter, 0))
        span = (self.side - 1) * pitch + extent
        if span > width:
            pitch, extent, span = pitch * width / span, extent * width / span, width
        start = min(max(0, (width - span) / 2 + aside * extent), width - span)
        return (
            width,
            start,
            pitch,
            int(extent),
            0 if self.frames_options else (self.line + bool(self.line)) * self.scale,
        )

    @property
    def _start(self) -> int:
        return self.gutter + round(self.margin * self.side * self.cell)

    @property
    def _width(self) -> int:
        return self.side * (self.cell + self.gutter) - self.gutter + 2 * self._start

    def _framed(self, cell: Image.Image) -> Image.Image:
        if self.line:
            ImageDraw.Draw(cell).rectangle((0, 0, self.cell - 1, self.cell - 1), outline=self.ink, width=self.line)
        return cell

    def _worn(self, image: Image.Image) -> Image.Image:
        if self.blur:
            image = image.filter(ImageFilter.BoxBlur(self.blur))
        if self.scale != 1:
            image = image.resize((round(image.width * self.scale),) * 2, Image.Resampling.BILINEAR)
        if self.quality:
            image.save(buffer := io.BytesIO(), "JPEG", quality=self.quality)
            image = Image.open(buffer).convert("RGB")
        return image


def _guides(rng: Random, roles: Sequence[Role]) -> tuple[Line, ...]:
    """Lines that mean nothing: towards the elements' places, between them, or anywhere."""
    kind = rng.randrange(3)
    if kind == 0:
        return tuple((0, 0, x, y) for x, y in rng.choice(roles).spots)
    if kind == 1:
        steps = rng.choice(([0.0], [-1 / 6, 1 / 6], [-0.47, -1 / 6, 1 / 6, 0.47]))
        across, down = ([(-0.5, each, 0.5, each) for each in steps], [(each, -0.5, each, 0.5) for each in steps])
        return tuple(rng.choice((across, down, across + down, across + down)))
    ends = [rng.uniform(-0.5, 0.5) for _ in range(4)]
    return ((-0.5, ends[0], 0.5, ends[1]), (ends[2], -0.5, ends[3], 0.5))[: rng.randint(1, 2)]
