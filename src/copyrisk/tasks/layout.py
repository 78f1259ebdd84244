"""A mark for lists of numbers: each number leans on the image's coarse layout, in a keyed way."""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.evidence import Pattern, levelled, pattern
from copyrisk.defences.keys import Secret
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.tensors import to_tensor

PURPOSE, SIDE = "layout", 4
WAVES = torch.tensor(dct(np.eye(SIDE), norm="ortho", axis=0), dtype=torch.float32)
# Brightness and two colour differences, and then each wave, are brought to about the same spread on photographs.
COLOURS = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [1.5, 0, -1.5], [1.5, -3, 1.5]])
WAVE_GAINS = 1 + torch.arange(SIDE)[:, None].add(torch.arange(SIDE)).float()


def layout(images: Tensor) -> Tensor:
    """N×48 numbers of unit length, which mirroring an image leaves alone."""
    small = F.adaptive_avg_pool2d(images[:, :3] if images.shape[1] >= 3 else images[:, :1], (SIDE, 2 * SIDE)) - 0.45
    halves = small[..., :SIDE] + small[..., SIDE:].flip(3)
    waves = WAVES @ torch.einsum("oc,nchw->nohw", COLOURS, halves.expand(-1, 3, -1, -1)) @ WAVES.T
    return F.normalize((waves * WAVE_GAINS).flatten(1), eps=0.1)


def lean(images: Tensor, secret: Secret, numbers: int) -> Tensor:
    """N×numbers, whose root mean square is about 1."""
    features = layout(images)
    return features @ torch.from_numpy(secret.signs(PURPOSE, numbers * features.shape[1])).view(numbers, -1).T


def leaning(name: str, images: list[Pixels], ours: Pixels, theirs: Pixels) -> Pattern:
    """How the suspect's numbers lean on the layout, beyond what the model's explain. NaN marks a missing one."""
    features = torch.cat([layout(to_tensor(Ranges().to_unit(image))) for image in images]).double().numpy()
    weights = np.zeros((ours.shape[1], features.shape[1]))
    for column, (own, other) in enumerate(zip(ours.T, theirs.T, strict=True)):
        if (rows := np.isfinite(own + other)).sum() > 8:
            known = np.stack([np.ones(rows.sum()), own[rows]], 1)
            both = np.column_stack([features[rows], other[rows]])
            both -= known @ np.linalg.lstsq(known, both)[0]
            x, rest = both[:, :-1], levelled(both[:, -1])
            gram = x.T @ x
            weights[column] = np.linalg.solve(
                gram + (0.3 * gram.trace() / len(gram) + 1e-9) * np.eye(len(gram)), x.T @ rest
            )
            weights[column] *= np.sqrt(gram.diagonal())
    return pattern(name, PURPOSE, levelled(weights))
