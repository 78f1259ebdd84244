"""A classifier that is easy to copy, and images for it."""

import csv

import numpy as np
import pytest

import copyrisk


def tinted(count, seed=0, size=(8, 8)):
    """Noise with one strong channel, and that channel's number."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 100, (count, *size, 3), np.uint8), rng.integers(0, 3, count)
    images[np.arange(count), :, :, labels] += 120
    return images, labels


def strongest(x):
    return 20 * x.mean((2, 3))


def audit(out, target=strongest, images=None, **options):
    images = tinted(120)[0] if images is None else images
    return copyrisk.audit(target, images, out=out, **({"queries": 60, "steps": 2} | options))


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("copyrisk.networks.pretrained.downloaded", lambda repository: None)
