"""Pictures with the statistics of photographs: dead leaves, blocks, subjects, clouds of 1/f noise, and gradients."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from copyrisk.images.generated.fields import Planes, coordinates, log_uniform, noise, normal, palette, texture
from copyrisk.settings import Size

MOST_LEAVES = 1500  # Each is drawn by a call of its own.
SMALLEST_LEAF = 200  # pixels, on average
LEAVES_PER_TEXTURE, MOST_TEXTURES = 20, 3  # Textures are most of the work, so leaves share them.


def leaf_numbers(size: Size, count: int, rng: Generator) -> NDArray[np.int32]:
    """Which of `count` overlapping shapes, with sizes from a power law, lies on top at each pixel."""
    owner = Image.new("I", size[::-1])
    draw, extent = ImageDraw.Draw(owner), np.array(size[::-1])
    for index, radius in enumerate(_radii(size, count, rng)):
        centre, kind = rng.random(2) * extent, rng.random()
        corners = (centre + rng.normal(0, radius, (3, 2))).ravel().tolist()
        if kind < 0.4:
            draw.circle(centre.tolist(), radius, fill=index)
        elif kind < 0.7:
            draw.polygon(corners, fill=index)
        elif kind < 0.8:
            draw.rectangle([*centre, *(centre + rng.uniform(0.1, 2, 2) * radius)], fill=index)
        else:
            draw.line(corners, fill=index, width=int(rng.integers(1, 8)))
    return np.asarray(owner)


def dead_leaves(size: Size, channels: int, rng: Generator) -> Planes:
    """Overlapping shapes. Half of the time their edges are ragged."""
    count = _leaf_count(size, rng)
    leaf = leaf_numbers(size, count, rng).astype(np.intp)
    if rng.random() < 0.5:
        leaf = _warped(leaf, rng.uniform(0.1, 0.6) * max(size) / math.sqrt(count), rng)
    return _filled(leaf, count, channels, rng)


def blocks(size: Size, channels: int, rng: Generator) -> Planes:
    """Overlapping upright rectangles, as in things that people build."""
    count, leaf = 2 * _leaf_count(size, rng), np.zeros(size, np.intp)
    halves = _radii(size, count, rng)[:, None] * np.exp(rng.normal(0, 0.6, (count, 1)) * [1, -1])
    centres = rng.random((count, 2)) * size
    corners = np.hstack([centres - halves, centres + halves + 1]).clip(0).astype(int).tolist()
    for index, (top, left, bottom, right) in enumerate(corners):
        leaf[top:bottom, left:right] = index
    return _filled(leaf, count, channels, rng)


def landscape(size: Size, channels: int, rng: Generator) -> Planes:
    """A few bands, one above the other, with uneven horizons between them."""
    (down, across), count = coordinates(size), int(rng.integers(2, 5))
    level = down + rng.normal(0, 0.1) * across + rng.uniform(0, 0.08) * noise(size, 1.6, rng)[0]
    return _filled(np.searchsorted(np.sort(rng.uniform(-0.4, 0.4, count - 1)), level), count, channels, rng)


def subject(size: Size, channels: int, rng: Generator) -> Planes:
    """A lump of one scene before another, near the middle. It is lit from above, and some are symmetric."""
    (down, across), (top, left) = coordinates(size), rng.normal(0, 0.05, 2).tolist()
    height, width = rng.uniform(0.15, 0.45, 2).tolist()
    roughness = rng.uniform(0.1, 0.5) * noise(size, rng.uniform(1.3, 2.2), rng)[0]
    inside = np.hypot((down - top) / height, (across - left) / width) + roughness < 1
    front = (dead_leaves, dead_leaves, blocks, clouds)[rng.integers(4)](size, channels, rng)
    behind = (landscape, landscape, blocks, clouds)[rng.integers(4)](size, channels, rng)
    if rng.random() < 0.3:
        front, inside = (np.where(across < 0, each, each[..., ::-1]) for each in (front, inside))
    light = 1 - rng.uniform(0, 0.6) * ((down - top) / height).clip(-1, 1)
    shadow = np.where(np.roll(inside, size[0] // 12, 0), np.float32(rng.uniform(0.2, 1)), 1)
    return np.where(inside, front * light, behind * shadow)


def clouds(size: Size, channels: int, rng: Generator) -> Planes:
    """Coloured noise with a spectrum near 1/f."""
    fields = noise(size, rng.uniform(0.9, 1.8), rng, 1 + channels, stretch=log_uniform(1, 3, rng))
    variation = rng.uniform(0.1, 0.5) * (fields[:1] + log_uniform(0.1, 1, rng) * fields[1:])
    return palette(1, channels, rng)[..., None] * (1 + variation)


def gradient(size: Size, channels: int, rng: Generator) -> Planes:
    """A few colours that blend along a line or a curve, with a little texture."""
    (down, across), (a, b, bend) = coordinates(size), rng.normal(0, 1, 3).tolist()
    position = a * down + b * across + bend * (down**2 + across**2)
    colours = palette(int(rng.integers(2, 6)), channels, rng)
    stops = position.min() + np.ptp(position) * np.sort(rng.random(colours.shape[1]))
    ramps = np.array([np.interp(position, stops, plane) for plane in colours], np.float32)
    return ramps * (1 + log_uniform(0.003, 0.15, rng) * texture(size, rng))


def _leaf_count(size: Size, rng: Generator) -> int:
    most = min(max(size[0] * size[1] / SMALLEST_LEAF, 24), MOST_LEAVES)
    return round(log_uniform(max(most / 30, 4), most, rng))


def _radii(size: Size, count: int, rng: Generator) -> NDArray[np.float64]:
    """The largest first, so that they hide none of the others."""
    side = math.sqrt(size[0] * size[1])
    return np.sort(np.minimum(side / np.sqrt(count) * 0.4 * rng.random(count) ** -0.6, side / 2))[::-1]


def _filled(leaf: NDArray[np.intp], count: int, channels: int, rng: Generator) -> Planes:
    """Each of the numbered regions gets its own colour, shading and texture."""
    size = leaf.shape[0], leaf.shape[1]
    down, across = coordinates(size)
    slopes = normal((2, count), rng) * rng.uniform(0, 1.5) * math.sqrt(count)
    phases = 7 * rng.random(count, np.float32)
    light = rng.uniform(0.05, 0.4) * np.sin(slopes[0][leaf] * down + slopes[1][leaf] * across + phases[leaf])
    textures = np.stack([texture(size, rng) for _ in range(min(-(-count // LEAVES_PER_TEXTURE), MOST_TEXTURES))])
    strengths = log_uniform(0.1, 0.7, rng) * rng.random(count, np.float32) ** 2
    light += strengths[leaf] * np.take_along_axis(textures, (leaf % len(textures))[None], 0)[0]
    return palette(count, channels, rng).take(leaf, 1) * (1 + light)


def _warped(leaf: NDArray[np.intp], reach: float, rng: Generator) -> NDArray[np.intp]:
    height, width = leaf.shape
    down, across = (reach * noise((height, width), rng.uniform(1.4, 2.2), rng, 2)).astype(np.intp)
    return leaf[(np.arange(height)[:, None] + down).clip(0, height - 1), (np.arange(width) + across).clip(0, width - 1)]
