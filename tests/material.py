"""Generated images, and small targets whose behaviour is known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.networks.geometry import Geometry

ROOT = Path(__file__).parents[1]


def picture(seed, size=(64, 64), channels=3):
    """Detail at several scales, with hard edges, well inside the range."""
    rng = np.random.default_rng(seed)
    layers = [gaussian_filter(rng.normal(size=(*size, channels)), (s, s, 0)) * s for s in (0.7, 2, 5)]
    field = 0.5 + 0.12 * sum(layers) + 0.1 * np.sign(layers[2][..., :1])
    return np.rint(field.clip(0, 1) * 255).astype(np.uint8)


def pictures(count, first=0, **options):
    return [picture(first + index, **options) for index in range(count)]


def save(folder, images, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image.squeeze()).save(folder / f"{index}{suffix}")
    return folder


def lopsided(x):
    """A linear filter with no symmetry, which also swaps channels."""
    kernel = torch.tensor([[0.5, 0.2, 0.0], [0.0, 0.1, 0.0], [0.0, 0.3, -0.1]]).expand(3, 1, 3, 3)
    return F.conv2d(x[:, [2, 0, 1]], kernel, padding=1, groups=3)


def curved(x):
    """Not linear, so that the network has something to learn."""
    return F.max_pool2d(x, 3, 1, 1) ** 2


def answer(model, image):
    """What an outsider would store as a model's 8-bit answer."""
    with torch.no_grad():
        y = model(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    return (y[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy()


class Counted:
    """An audit asks one query of a function twice, and once more each time that it trusts stored answers."""

    def __init__(self, model):
        self.model, self.images = model, []

    def __call__(self, x):
        self.images += list(x.clone())
        return self.model(x)


def command(*words):
    return [sys.executable, "-m", "copyrisk", *map(str, words)]


def run_command(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, check=False, **options)


def training_set(x, y, quantum=0):
    """One query and its answer, each 1×C×H×W."""
    geometry = Geometry(x.shape[1], y.shape[1], y.shape[2] // x.shape[2])
    return TrainingSet([(x, y)], geometry, y.mean((0, 2, 3)), quantum)


def budget(folder, *, seconds=None, steps=None, queries=1, **others):
    return Budget(queries, seconds, steps, 0, folder, **others)
