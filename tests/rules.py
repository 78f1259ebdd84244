"""Simple models of each kind that is copied by transfer learning, and images for them."""

import numpy as np
import torch
from material import picture
from torch.nn import functional as F

import copyrisk

SIZE = (24, 32)


def scenes(count, first=0, size=SIZE):
    """Each has a cast of its own."""
    casts = np.random.default_rng(first).uniform(0.3, 1.3, (count, 3))
    return [np.uint8((picture(first + index, size) * cast).clip(0, 255)) for index, cast in enumerate(casts)]


def batch(images):
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def reddish(x):
    return (x[:, :1] > x[:, 1:2]).float()


def strongest_colour(x):
    return x.argmax(1) * 7


def distance(x):
    return 40 + 90 * F.avg_pool2d(x[:, :1] - x[:, 2:] / 3, 4)


def sketch(x):
    vectors = F.adaptive_avg_pool2d(x, 2).flatten(1) - 0.4
    return F.normalize(vectors @ torch.randn(12, 16, generator=torch.Generator().manual_seed(0)) + 1)


def bright_colours(x):
    return (30 * (x.mean((2, 3)) - 0.36)).sigmoid()


def age(x):
    return 80 * x.mean((1, 2, 3))[:, None]


RULES = {"mask": reddish, "map": distance, "embedding": sketch, "multi-label": bright_colours, "number": age}
IMAGES, TESTS = scenes(48), scenes(24, 100)


def audit(target, out, **options):
    return copyrisk.audit(target, **{"images": IMAGES, "test": TESTS, "queries": 48, "steps": 1, "out": out} | options)
