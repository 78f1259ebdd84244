"""Targets that are no neural networks, for the held-out rows."""

import torch
from skimage.restoration import denoise_tv_chambolle
from torch.nn import functional as F
from torchvision.transforms.functional import gaussian_blur


def total_variation(x):
    return torch.stack([torch.from_numpy(denoise_tv_chambolle(one.numpy(), 0.06, channel_axis=0)) for one in x])


def median(x):
    return F.pad(x, [2] * 4, mode="reflect").unfold(2, 5, 1).unfold(3, 5, 1).flatten(4).median(4).values


def tone_mapping(x):
    """Lifts dark regions by their surroundings' brightness."""
    return x * (gaussian_blur(x.mean(1, keepdim=True), 25, 4.0) + 0.05) ** -0.4 * 0.9


def shock_x2(x):
    """Enlarges, then steepens each edge by moving a pixel toward the nearer of its neighbours' extremes."""
    y = F.interpolate(x, scale_factor=2, mode="bicubic")
    high, low = F.max_pool2d(y, 3, 1, 1), -F.max_pool2d(-y, 3, 1, 1)
    return y.lerp(low.lerp(high, torch.sigmoid(8 * (2 * y - high - low) / (high - low + 0.02))), 0.7)
