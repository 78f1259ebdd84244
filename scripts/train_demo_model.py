"""Train the demo's target, a night-photo enhancer: `python scripts/train_demo_model.py`."""

from pathlib import Path

import numpy as np
import torch
from scenes import patch, scenes
from torch import nn
from training import train

from copyrisk.networks.onnx_graph import export_onnx
from copyrisk.sample.photos import at_night


class Enhancer(nn.Module):
    """A plain stack of convolutions, unlike any of the students."""

    def __init__(self, width=32):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1, padding_mode="replicate")
        convs = (nn.Conv2d(width, width, 3, padding=1) for _ in range(3))
        self.body = nn.Sequential(*(layer for conv in convs for layer in (nn.ReLU(), conv)), nn.ReLU())
        self.head = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, x):
        return 3 * x + self.head(self.body(self.stem(16 * x - 2))) / 8


if __name__ == "__main__":
    torch.manual_seed(0)
    rng, pictures = np.random.default_rng(0), scenes(200)

    def example():
        clean = patch(pictures, 32, rng)
        return torch.from_numpy(at_night(clean.numpy(), rng)), clean

    net = train(Enhancer(), example, steps=2500)
    export_onnx(net, torch.rand(2, 3, 40, 56), Path(__file__).parents[1] / "src/copyrisk/sample/enhancer.onnx")
