"""A small residual U-Net: the trained part of the fast recipe's student."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.tasks.image.networks.geometry import Geometry

# Length of the code that tells the network how its input was augmented. All zero means not at all.
CODE = 8
# Images vary little beside their range, and residuals less. This brings both near unit size.
GAIN = 8


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(F.gelu(x))


def _stage(width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(Block(width) for _ in range(depth)))


class UNet(nn.Module):
    """Predicts a correction, which is zero until trained. Sizes must be multiples of `multiple`."""

    def __init__(self, geometry: Geometry, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.scale = geometry.scale
        self.multiple = 2 ** (len(widths) - 1)
        # No output pixel depends on an input pixel further away than this.
        self.reach = 2 + sum(2**i * (2 * d + 1) for i, d in enumerate(depths[:-1]))
        self.reach += self.multiple * depths[-1]
        self.stem = nn.Conv2d(geometry.inputs, widths[0], 3, padding=1)
        self.code = nn.Parameter(torch.zeros(CODE, widths[0]))
        self.encode = nn.ModuleList(map(_stage, widths, depths))
        self.decode = nn.ModuleList(map(_stage, widths[:-1], depths))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.head = nn.Conv2d(widths[0], geometry.outputs * self.scale**2, 3, padding=1)
        with torch.no_grad():
            # Nearly high-pass, or brightness would drown out detail in the first steps.
            self.stem.weight -= 0.9 * self.stem.weight.mean((2, 3), keepdim=True)
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    @torch.no_grad()
    def inherit(self, smaller: "UNet") -> None:
        """Take on the function of a network that is no wider or deeper. What is added has no effect until trained."""
        known = smaller.state_dict()
        for name, tensor in self.state_dict().items():
            if name not in known:
                tensor.zero_()
                continue
            corner = tuple(map(slice, known[name].shape))
            # Added channels keep their random weights, or they could never learn. The old ones just do not read them.
            tensor[(slice(None), corner[1]) if name.startswith("up") and tensor.ndim == 4 else corner[0]] = 0
            tensor[corner] = known[name]

    def forward(self, x: Tensor, code: Tensor | None = None) -> Tensor:
        h = self.stem((x - 0.5) * GAIN)
        if code is not None:
            h = h + (code @ self.code)[:, :, None, None]
        skips = []
        for stage, down in zip(self.encode, self.down, strict=False):
            skips.append(stage(h))
            h = down(skips[-1])
        h = self.encode[-1](h)
        for level in reversed(range(len(skips))):
            h = self.decode[level](self.up[level](h) + skips.pop())
        return F.pixel_shuffle(self.head(h), self.scale) / GAIN
