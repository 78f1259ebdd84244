"""Random fields and colours, from which pictures are made. Here a picture is float32 C×H×W, where white is 1."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from copyrisk.settings import Size

Planes = NDArray[np.floating]


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return low * (high / low) ** rng.random()


def normal(shape: tuple[int, ...], rng: Generator) -> Planes:
    return rng.standard_normal(shape, np.float32)


def coordinates(size: Size) -> tuple[Planes, Planes]:
    """A column and a row of distances from the centre, in units of the longer side."""
    down, across = ((np.arange(length, dtype=np.float32) - (length - 1) / 2) / max(size) for length in size)
    return down[:, None], across


def noise(size: Size, slope: float, rng: Generator, count: int = 1, stretch: float = 1) -> Planes:
    """Fields of unit variance whose amplitude falls as 1/f to this power, drawn out so far in a random direction."""
    height, width = (fft.next_fast_len(max(length, 2), real=True) for length in size)
    down, across = fft.fftfreq(height)[:, None].astype(np.float32), fft.rfftfreq(width).astype(np.float32)
    angle = rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    squared = (stretch * (cos * down + sin * across)) ** 2 + (cos * across - sin * down) ** 2
    squared[0, 0] = np.inf
    spectrum = normal((count, *squared.shape, 2), rng).view(np.complex64)[..., 0] * squared ** (-slope / 2)
    fields = fft.irfft2(spectrum, (height, width))[:, : size[0], : size[1]]
    return fields / math.sqrt(np.square(fields).mean())


def texture(size: Size, rng: Generator) -> Planes:
    """One plane of about unit variance: grain, clouds, fibres, stripes or blotches."""
    kind = rng.random()
    if kind < 0.7:
        return noise(size, rng.uniform(0.3, 1.5), rng, stretch=log_uniform(1, 12, rng) if kind < 0.3 else 1)[0]
    if kind < 0.85:
        return np.tanh(3 * noise(size, rng.uniform(0.8, 1.6), rng)[0] + rng.normal(0, 2))
    (down, across), angle = coordinates(size), rng.uniform(0, math.pi)
    periods = max(size) / log_uniform(4, 40, rng)
    position = math.cos(angle) * down + math.sin(angle) * across + rng.uniform(0, 0.05) * noise(size, 2.5, rng)[0]
    return np.tanh(log_uniform(1, 5, rng) * np.sin(2 * math.pi * periods * position))


def palette(count: int, channels: int, rng: Generator) -> Planes:
    """C×`count` colours. As in a photograph, they differ more in brightness than in hue, and share a tint."""
    brightness = rng.normal(0.46, 0.08) + rng.uniform(0.12, 0.32) * normal((1, count), rng)
    hues = normal((channels, count), rng) * normal((1, count), rng) + 0.6 * normal((channels, 1), rng)
    # Neighbouring channels are alike, so colours differ more from red to blue than from green to purple.
    spectrum = np.array([0, *(1.6 / np.arange(1, channels) ** 1.3)], np.float32)
    hues = fft.idct(hues * spectrum[:, None], axis=0, norm="ortho")
    return (brightness.clip(0.03, 1) * (1 + log_uniform(0.08, 0.4, rng) * hues)).clip(0, 1)
