"""Fits a published network, which has one number of channels and its own rules of size, to any geometry."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from copyrisk.errors import InputError
from copyrisk.tasks.image.networks.geometry import TILE, Geometry, round_up
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tensors import run_padded

OWN_SCALES = (2, 3, 4, 8)  # that super-resolution networks have layers for


class Adapted(nn.Module):
    """`build(channels, scale)` makes the network. The adapter adds no parameters to it.

    It gets the larger number of channels: inputs are repeated, or spare outputs dropped. A network that cannot
    enlarge by the scale works on a bicubic enlargement. Lengths are given in the pixels that the network sees.

    `reach` is how far tiles overlap, and `tile` their size. `signed` networks work in [-1, 1].
    """

    def __init__(
        self,
        geometry: Geometry,
        build: Callable[[int, int], nn.Module],
        *,
        reach: int,
        multiple: int = 1,
        tile: int = TILE,
        enlarges: bool = False,
        signed: bool = False,
        square: bool = False,
        exports: bool = True,
    ) -> None:
        super().__init__()
        self.geometry, self.channels = geometry, max(geometry.inputs, geometry.outputs)
        self.stride, self.signed, self.square, self.exports = multiple, signed, square, exports
        self.scale = geometry.scale if enlarges and geometry.scale in OWN_SCALES else 1
        first = geometry.scale // self.scale
        self.enlarge = Filter.bicubic(Geometry(geometry.inputs, geometry.inputs, first)) if first > 1 else nn.Identity()
        self.net = build(self.channels, self.scale)
        # In the input's pixels, as for any student. The bicubic kernel looks two away.
        self.multiple = multiple // math.gcd(multiple, first)
        self.reach = math.ceil(reach / first) + 2 * (first > 1)
        self.tile = round_up(math.ceil(tile / first), self.multiple)

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting() and not self.exports:
            raise InputError(f"{type(self.net).__name__}'s code fixes the input's shape: use `copyrisk apply` instead")
        x = self.enlarge(x)
        if x.shape[1] < self.channels:
            x = x.repeat(1, math.ceil(self.channels / self.geometry.inputs), 1, 1)[:, : self.channels]
        multiple = round_up(max(x.shape[2:]), self.stride) if self.square else self.stride
        y = run_padded(self.net, 2 * x - 1 if self.signed else x, multiple, self.scale)[:, : self.geometry.outputs]
        return (y + 1) / 2 if self.signed else y
