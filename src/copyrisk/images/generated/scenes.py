"""Pictures with the statistics of photographs: dead leaves, clouds of 1/f noise, and gradients."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from copyrisk.images.generated.fields import Planes, coordinates, log_uniform, noise, normal, palette, texture
from copyrisk.settings import Size

MOST_LEAVES = 1500  # Each is drawn by a call of its own.
SMALLEST_LEAF = 200  # pixels, on average
TEXTURES = 3  # in one picture


def leaf_numbers(size: Size, count: int, rng: Generator) -> NDArray[np.int32]:
    """Which of `count` overlapping shapes, with sizes from a power law, lies on top at each pixel."""
    owner, side = Image.new("I", size[::-1]), math.sqrt(size[0] * size[1])
    draw, extent = ImageDraw.Draw(owner), np.array(size[::-1])
    radii = np.sort(np.minimum(side / np.sqrt(count) * 0.4 * rng.random(count) ** -0.6, side / 2))[::-1]
    for index, radius in enumerate(radii):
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
    """Overlapping shapes, each with its own colour, shading and texture. Half of the time their edges are ragged."""
    most = min(max(size[0] * size[1] / SMALLEST_LEAF, 24), MOST_LEAVES)
    count = round(log_uniform(max(most / 30, 4), most, rng))
    leaf = leaf_numbers(size, count, rng).astype(np.intp)
    if rng.random() < 0.5:
        leaf = _warped(leaf, rng.uniform(0.1, 0.6) * max(size) / math.sqrt(count), rng)
    down, across = coordinates(size)
    slopes = normal((2, count), rng) * rng.uniform(0, 1.5) * math.sqrt(count)
    phases = 7 * rng.random(count, np.float32)
    light = rng.uniform(0.05, 0.4) * np.sin(slopes[0][leaf] * down + slopes[1][leaf] * across + phases[leaf])
    textures = np.stack([texture(size, rng) for _ in range(TEXTURES)])
    strengths = log_uniform(0.1, 0.7, rng) * rng.random(count, np.float32) ** 2
    light += strengths[leaf] * np.take_along_axis(textures, (np.arange(count) % TEXTURES)[leaf][None], 0)[0]
    return palette(count, channels, rng).take(leaf, 1) * (1 + light)


def subject(size: Size, channels: int, rng: Generator) -> Planes:
    """A lump of dead leaves near the middle, before a calmer background."""
    (down, across), (top, left) = coordinates(size), rng.normal(0, 0.07, 2).tolist()
    height, width = rng.uniform(0.15, 0.45, 2).tolist()
    distance = np.hypot((down - top) / height, (across - left) / width)
    inside = distance + rng.uniform(0.1, 0.5) * noise(size, rng.uniform(1.3, 2.2), rng)[0] < 1
    background = clouds if rng.random() < 0.5 else gradient
    return np.where(inside, dead_leaves(size, channels, rng), background(size, channels, rng))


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


def _warped(leaf: NDArray[np.intp], reach: float, rng: Generator) -> NDArray[np.intp]:
    height, width = leaf.shape
    down, across = (reach * noise((height, width), rng.uniform(1.4, 2.2), rng, 2)).astype(np.intp)
    return leaf[(np.arange(height)[:, None] + down).clip(0, height - 1), (np.arange(width) + across).clip(0, width - 1)]
