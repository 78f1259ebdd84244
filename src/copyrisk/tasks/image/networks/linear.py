"""A linear, shift-equivariant filter: every classical baseline, and the base of the fast student."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.images.pixels import LUMA
from copyrisk.tasks.image.networks.geometry import Geometry

REACH = 4
TAPS = torch.arange(-REACH, REACH + 1.0)


def channel_mix(outputs: int, inputs: int) -> Tensor:
    """The plainest map from one number of channels to another, as an outputs×inputs matrix."""
    if inputs % outputs == 0 and (inputs, outputs) != (3, 1):
        return torch.eye(outputs).repeat(1, inputs // outputs) * outputs / inputs
    row = torch.from_numpy(LUMA) if inputs == 3 else torch.full((inputs,), 1 / inputs)
    return row.repeat(outputs, 1)


def output_mix(geometry: Geometry, inputs: int) -> Tensor:
    """Like `channel_mix`, but alpha takes nothing from the colours."""
    return F.pad(channel_mix(geometry.outputs - geometry.alpha, inputs), [0, 0, 0, int(geometry.alpha)])


def _distances(scale: int) -> Tensor:
    """From each sub-pixel position to each tap."""
    return (TAPS - ((torch.arange(scale)[:, None] + 0.5) / scale - 0.5)).abs()


class Filter(nn.Module):
    """One 9×9 kernel for each output channel and sub-pixel position. `edges` is a mode of `F.pad`."""

    weight: Tensor
    bias: Tensor
    reach = REACH

    def __init__(self, geometry: Geometry, edges: str = "replicate") -> None:
        super().__init__()
        self.scale, self.edges = geometry.scale, edges
        planes = geometry.outputs * self.scale**2
        self.register_buffer("weight", torch.zeros(planes, geometry.inputs, len(TAPS), len(TAPS)))
        self.register_buffer("bias", torch.zeros(planes))

    def forward(self, x: Tensor) -> Tensor:
        too_small = self.edges == "reflect" and not torch.compiler.is_exporting() and min(x.shape[2:]) <= REACH
        return self.unpadded(F.pad(x, [REACH] * 4, mode="replicate" if too_small else self.edges))

    def unpadded(self, padded: Tensor) -> Tensor:
        """The answer to all of an image but a rim of `REACH` pixels."""
        return F.pixel_shuffle(F.conv2d(padded, self.weight, self.bias), self.scale)

    @classmethod
    def separable(cls, geometry: Geometry, kernel: Tensor) -> Self:
        new = cls(geometry)
        kernel = kernel / kernel.sum(1, keepdim=True)
        mix = output_mix(geometry, geometry.inputs)
        new.weight.copy_(torch.einsum("oi,ay,bx->oabiyx", mix, kernel, kernel).flatten(0, 2))
        if geometry.alpha:
            new.bias[-(geometry.scale**2) :] = 1
        return new

    @classmethod
    def bicubic(cls, geometry: Geometry, a: float = -0.5) -> Self:
        """Keys' kernel: `a` is -0.5 in Pillow and MATLAB, -0.75 in OpenCV and torch. At ×1, the identity."""
        d = _distances(geometry.scale)
        near, far = ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4)
        return cls.separable(geometry, torch.where(d <= 1, near, far * (d < 2)))

    @classmethod
    def gaussian(cls, geometry: Geometry, sigma: float) -> Self:
        return cls.separable(geometry, torch.exp(-0.5 * (_distances(geometry.scale) / sigma) ** 2))

    @classmethod
    def flat(cls, geometry: Geometry, colour: Tensor) -> Self:
        new = cls(geometry)
        new.bias.copy_(colour.repeat_interleave(geometry.scale**2))
        return new


def classical(geometry: Geometry, colour: Tensor) -> dict[str, Filter]:
    """What anyone can do without a model, plainest first. `colour` is the mean of the answers."""
    if geometry.scale == 1:
        filters = {"the input itself": Filter.bicubic(geometry)}
    else:
        filters = {
            "bicubic enlargement, Pillow's kernel": Filter.bicubic(geometry),
            "bicubic enlargement, OpenCV's kernel": Filter.bicubic(geometry, -0.75),
        }
    filters |= {f"Gaussian blur of {sigma} px": Filter.gaussian(geometry, sigma) for sigma in (0.6, 1.2)}
    return filters | {"one flat colour": Filter.flat(geometry, colour)}
