"""Training pictures that are free to use: scikit-image's public-domain and CC0 samples, and generated ones."""

import numpy as np
import torch
from PIL import Image
from skimage import data

from copyrisk.images.generated.scenes import leaf_numbers

SIDE = 256
PHOTOS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "coins", "immunohistochemistry")
TEXTURES = ("brick", "grass", "gravel", "text", "hubble_deep_field")


def view(photo, rng, side=SIDE):
    """A turned, shrunk and recoloured piece of a photograph."""
    photo = photo.rotate(rng.uniform(-45, 45) * (rng.random() < 0.4), Image.BICUBIC)
    span = min(min(photo.size), side * rng.uniform(1, 2))
    left, top = (rng.uniform(0, length - span) for length in photo.size)
    piece = np.asarray(photo.resize((side, side), Image.LANCZOS, (left, top, left + span, top + span))) / 255
    grey = piece.mean(2, keepdims=True)
    chroma = (piece - grey)[..., rng.permutation(3)] * rng.uniform(-1.1, 1.1)
    tinted = (grey - 0.5) * rng.uniform(0.5, 1.15) * rng.normal(1, 0.07, 3) + rng.normal(0.48, 0.07)
    return (tinted + chroma + rng.normal(0, 0.03, 3)).clip(0, 1)


def dead_leaves(photos, rng):
    """Overlapping shapes with power-law sizes, which have much of the statistics of natural scenes."""
    count = int(rng.choice([40, 200, 1000]))
    leaf = leaf_numbers((2 * SIDE, 2 * SIDE), count, rng)
    fills = np.stack([view(photos[rng.integers(len(photos))], rng) for _ in range(3)])
    colours = rng.normal(0.48, rng.uniform(0.08, 0.25), (count, 1)) + rng.normal(0, 0.05, (count, 3))
    rows, columns = np.indices(leaf.shape) // 2
    texture = (fills[leaf % 3, rows, columns] - 0.5) * rng.random((count, 1))[leaf] ** 2
    picture = Image.fromarray(np.uint8((colours[leaf] + texture).clip(0, 1) * 255))
    picture = picture.resize((int(SIDE * rng.choice([1, 1, 0.7])),) * 2, Image.LANCZOS)
    return np.asarray(picture.resize((SIDE, SIDE), Image.BICUBIC)) / 255


def scenes(count, seed=0):
    """`count`×3×256×256 in [0, 1]: three in five are photographs, the rest generated."""
    rng = np.random.default_rng(seed)
    photos = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in PHOTOS * 2 + TEXTURES]
    pictures = [
        view(photos[rng.integers(len(photos))], rng) if index % 5 < 3 else dead_leaves(photos, rng)
        for index in range(count)
    ]
    return torch.from_numpy(np.stack(pictures, dtype=np.float32)).permute(0, 3, 1, 2)


def patch(pictures, side, rng):
    """A random square, flipped and transposed at random."""
    top, left = rng.integers(SIDE - side + 1, size=2)
    piece = pictures[rng.integers(len(pictures)), :, top : top + side, left : left + side]
    piece = piece.flip([axis for axis in (1, 2) if rng.random() < 0.5])
    return piece.mT if rng.random() < 0.5 else piece
