"""Pictures of marks on a ground, as in writing, drawings and signs: one large mark, or many small ones."""

import math
import string
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from copyrisk.images.generated.fields import Planes, palette
from copyrisk.images.generated.scenes import gradient
from copyrisk.settings import Size

CHARACTERS = string.ascii_letters + string.digits + "#$%&()+<=>?@[]{}"
GLYPH_SIDE = 96  # pixels, at which a character is drawn before it is turned and scaled
SMALLEST_MARK = 32  # pixels a side, where there are many
MOST_MARKS = 16  # along one side
# The weights of a cubic Bézier curve's four points, at each of 16 places along it.
BEZIER = np.array([[math.comb(3, k) * t**k * (1 - t) ** (3 - k) for k in range(4)] for t in np.linspace(0, 1, 16)])

Mark = Callable[[int, float, Generator], Image.Image]  # takes a side and a weight from 0 to 1, and gives a square mask


def strokes(size: Size, channels: int, rng: Generator) -> Planes:
    return _inked(_laid_out(_strokes, size, rng), channels, rng)


def glyphs(size: Size, channels: int, rng: Generator) -> Planes:
    return _inked(_laid_out(_glyph, size, rng), channels, rng)


def _strokes(side: int, weight: float, rng: Generator) -> Image.Image:
    """Up to three lines and curves of one pen, which often go on from one another."""
    mask, width = Image.new("L", (side, side)), max(round(side * (0.03 + 0.11 * weight)), 1)
    draw, curves = ImageDraw.Draw(mask), [BEZIER @ rng.normal(0, 1, (4, 2))]
    for _ in range(rng.integers(3)):
        curve = BEZIER @ (rng.normal(0, 1, (4, 2)) * [[0.6], [1.5], [1.5], [0.6]])
        curve = np.linspace(curve[0], 2 * curve[-1], len(curve)) if rng.random() < 0.3 else curve
        curves.append(curve + (curves[-1][-1] - curve[0]) * (rng.random() < 0.6))
    points = np.stack(curves)
    low, high = points.min((0, 1)), points.max((0, 1))
    points = side * (0.5 + (points - (low + high) / 2) / (high - low).max() * rng.uniform(0.5, 0.85))
    for curve in points:
        draw.line(curve.ravel().tolist(), 255, width, joint="curve")
    return mask


def _glyph(side: int, weight: float, rng: Generator) -> Image.Image:
    """A character, a little turned, slanted and stretched."""
    upright = _character(CHARACTERS[rng.integers(len(CHARACTERS))], round(5 * weight))
    linear = (np.eye(2) + rng.normal(0, 0.17, (2, 2))) * GLYPH_SIDE / side * rng.uniform(0.8, 1.2)
    shift = GLYPH_SIDE / 2 - linear @ rng.normal(side / 2, side / 30, 2)
    matrix = np.column_stack([linear, shift]).ravel().tolist()
    return upright.transform((side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


@cache
def _character(character: str, boldness: int) -> Image.Image:
    """In the middle of a square, in the font that comes with Pillow."""
    mask, font = Image.new("L", (GLYPH_SIDE, GLYPH_SIDE)), ImageFont.load_default(0.9 * GLYPH_SIDE)
    left, top, right, bottom = font.getbbox(character)
    corner = (GLYPH_SIDE - left - right) / 2, (GLYPH_SIDE - top - bottom) / 2
    ImageDraw.Draw(mask).text(corner, character, 255, font, stroke_width=boldness)
    return mask


def _laid_out(mark: Mark, size: Size, rng: Generator) -> Planes:
    """How much ink each pixel has. A picture with room for them mostly gets rows of marks."""
    most = min(max(min(size) / SMALLEST_MARK, 1), MOST_MARKS)
    across = 1 if rng.random() < 0.2 else round(rng.uniform(1, most))
    side, weight, mask = min(size) // across, rng.random(), Image.new("L", size[::-1])
    for top in range(size[0] % side // 2, size[0] - side + 1, side):
        for left in range(size[1] % side // 2, size[1] - side + 1, side):
            mask.paste(mark(side, weight, rng), (left, top))
    return np.asarray(mask, np.float32) / 255


def _inked(mask: Planes, channels: int, rng: Generator) -> Planes:
    """Half are white on black or black on white, and the others in colour, some on a shaded ground."""
    kind, colours = rng.random(), rng.random((2, channels, 1, 1), np.float32)
    if kind < 0.5:
        colours[0], colours[1] = (0, 1) if kind < 0.25 else (1, 0)
    elif kind < 0.75:
        colours = palette(2, channels, rng).T[..., None, None]
    ground = gradient((mask.shape[0], mask.shape[1]), channels, rng) if kind > 0.85 else colours[0]
    return ground + mask * (colours[1] - ground)
