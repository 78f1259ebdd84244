"""Train a shipped starting point: `python scripts/pretrain.py NAME`.

No audited model takes part. The networks learn to undo synthetic degradations of free pictures.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from safetensors.torch import save_file
from scenes import SIDE, patch, scenes
from torch.nn import functional as F
from training import to_8_bits, train

from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.pretrained import COLOUR_DENOISER, DENOISER, RESTORER, UPSCALER

rng = np.random.default_rng(0)


def streak_layer():
    """Bright, thin, nearly parallel lines, as rain and scratches leave."""
    layer = Image.new("L", (2 * SIDE, 2 * SIDE))
    draw, angle = ImageDraw.Draw(layer), rng.uniform(0, np.pi / 4)
    length, strength = rng.uniform(25, 110), rng.uniform(70, 230)
    for _ in range(int(rng.uniform(4000, 25000) / length)):
        start, turn = rng.uniform(-50, 2 * SIDE, 2), angle + rng.normal(0, 0.02)
        end = start + length * rng.uniform(0.5, 1.3) * np.array([np.sin(turn), np.cos(turn)])
        draw.line([*start, *end], fill=int(strength * rng.uniform(0.2, 1)), width=int(rng.integers(1, 6)))
    layer = layer.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.6))).reduce(2)
    return torch.from_numpy(np.asarray(layer, np.float32) / 255)[None]


def blurred(image):
    """A Gaussian blur of any width, stretch and direction."""
    y, x = torch.meshgrid(torch.arange(-4.0, 5), torch.arange(-4.0, 5), indexing="ij")
    angle, along = rng.uniform(0, np.pi), rng.uniform(0.5, 2.5)
    across = along * rng.uniform(0.3, 1)
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = torch.exp(-0.5 * ((u / along) ** 2 + (v / across) ** 2))
    return F.conv2d(F.pad(image, [4] * 4, mode="replicate")[:, None], kernel[None, None] / kernel.sum())[:, 0]


def restoration(pictures):
    streaks = torch.stack([streak_layer() for _ in range(200)])

    def example():
        clean, kind = patch(pictures, 48, rng), rng.random()
        if rng.random() < (0.5 if kind < 0.6 else 0.15):
            clean = clean.mean(0, keepdim=True)
        if kind < 0.6:
            spoilt = clean + torch.randn(clean.shape) * rng.uniform(5, 50) / 255
        elif kind < 0.88:
            spoilt = clean + patch(streaks, 48, rng) * (1 - clean * rng.random())
        else:
            spoilt = blurred(clean) + torch.randn(clean.shape) * rng.uniform(0, 3) / 255
        spoilt = to_8_bits(spoilt).expand(3, -1, -1)
        return spoilt, clean - spoilt

    return example


def denoising(pictures):
    def example():
        clean = ((patch(pictures, 48, rng) - 0.5) * rng.uniform(0.9, 1.4) + 0.5).clamp(0, 1)
        noisy = to_8_bits(clean + torch.randn(clean.shape) * rng.uniform(5, 50, 2).mean() / 255)
        return noisy, clean - noisy

    return example


def grey_denoising(pictures):
    return denoising(pictures.mean(1, keepdim=True))


def upscaling(pictures):
    bicubic = Filter.bicubic(UPSCALER.geometry)

    def example():
        clean = patch(pictures, 96, rng)[None]
        small = to_8_bits(F.interpolate(clean, size=24, mode="bicubic", antialias=True))
        return small[0], (clean - bicubic(small))[0]

    return example


# What is made, what it begins from, its examples, steps and learning rate. Run them in this order.
JOBS = {
    "restorer": (RESTORER, None, restoration, 18_000, 1),
    "denoiser": (DENOISER, RESTORER, grey_denoising, 12_000, 0.5),
    "colour-denoiser": (COLOUR_DENOISER, DENOISER, denoising, 16_000, 0.5),
    "denoiser-again": (DENOISER, DENOISER, grey_denoising, 18_000, 0.4),
    "upscaler": (UPSCALER, None, upscaling, 10_000, 1),
    "upscaler-again": (UPSCALER, UPSCALER, upscaling, 18_000, 0.5),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=JOBS)
    start, parent, examples, steps, rate = JOBS[parser.parse_args().name]
    torch.manual_seed(0)
    net = parent.load(start.geometry) if parent else start.blank(start.geometry)
    net = train(net, examples(scenes(500)), steps, rate=rate)
    folder = Path(__file__).parents[1] / "src/copyrisk/tasks/image/networks/starts"
    save_file({name: t.half() for name, t in net.state_dict().items()}, folder / f"{start.name}.safetensors")
