"""A student for models that set tones and colours by the look of the whole picture, as enhancers and retouchers do.

An attacker has only one example of such a decision for each query. So the picture is summed up in fixed statistics,
which act on a small network for each pixel through a linear map. Features that are learned only recall the queries.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import channel_mix
from copyrisk.tasks.image.networks.whole import WholePicture
from copyrisk.tensors import run_padded

WIDTH, DEPTH = 32, 3
SURROUNDS = (1, 4, 16)  # sides of the cells whose neighbourhoods each pixel is compared with


def statistics(x: Tensor) -> Tensor:
    """Exposure, colour, contrast and detail, as N×features."""
    grey, coarse = x.mean(1, keepdim=True), _pooled(x, 4)
    greys = [grey, *(_pooled(grey, side) for side in (2, 4, 8, 16))]
    fine_and_coarse, tint = (grey, greys[2]), coarse - greys[2]
    exposure = [_mean(coarse), _mean(_log(coarse)), _log(_mean(coarse)), _mean(greys[2] ** 3).clamp(min=0) ** (1 / 3)]
    contrast = [_deviation(coarse), _deviation(_log(greys[2])), coarse.amax((2, 3)), greys[2].amin((2, 3))]
    colour = [_mean(tint), _mean(tint.abs()), *(_detail(each).mean(1, keepdim=True) for each in (x - grey, tint))]
    detail = [*map(_detail, greys), *(_mean((each - _smoothed(each)).abs()) for each in greys[:2])]
    for each in fine_and_coarse:
        detail += [_detail(_log(each)), _log(_detail(each)), _detail(each, 2).sqrt()]
    return torch.cat([*exposure, *contrast, *colour, *detail], 1)


def planes(x: Tensor) -> Tensor:
    """What a member sees of each pixel: its values first, and then how its surroundings differ from them."""

    def surroundings(padded: Tensor) -> Tensor:
        blurred = (F.interpolate(_smoothed(_pooled(padded, n)), scale_factor=n, mode="bilinear") for n in SURROUNDS)
        return torch.cat([each - padded for each in blurred], 1)

    return torch.cat([x, run_padded(surroundings, x, SURROUNDS[-1], 1)], 1)


class Member(nn.Module):
    """Gives each pixel a gain and an offset. The statistics scale and shift each layer, and mix the colours."""

    mix: Tensor

    def __init__(self, geometry: Geometry, features: int) -> None:
        super().__init__()
        self.inputs, self.outputs = geometry.inputs, geometry.outputs
        self.register_buffer("mix", channel_mix(self.outputs, self.inputs)[..., None, None], persistent=False)
        self.code = nn.Linear(features, WIDTH)
        self.modulation = nn.Linear(WIDTH, 2 * WIDTH * DEPTH)
        self.colours = nn.Linear(WIDTH, self.outputs * (self.outputs + 1))
        self.stem = nn.Conv2d(self.inputs * (2 + len(SURROUNDS)), WIDTH, 1)
        self.layers = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in range(DEPTH))
        self.head = nn.Conv2d(WIDTH, 2 * self.outputs, 1)
        for layer in (self.modulation, self.colours, self.head):
            for tensor in layer.parameters():
                nn.init.zeros_(tensor)

    def forward(self, seen: Tensor, features: Tensor) -> Tensor:
        code, x = self.code(features), seen[:, : self.inputs]
        # The factors bring each kind of input near unit size.
        h = torch.cat([4 * (x - 0.45), 1.2 * (_log(x) + 1.2), 10 * seen[:, self.inputs :]], 1)
        h = self.stem(h.contiguous(memory_format=torch.channels_last))
        modulations = self.modulation(code).tanh()[..., None, None].split(WIDTH, 1)
        for layer, gain, shift in zip(self.layers, modulations[::2], modulations[1::2], strict=True):
            h = h + layer(F.gelu(torch.addcmul(shift, h, 1 + gain)))
        gain, offset = self.head(h).split(self.outputs, 1)
        y = F.conv2d(x, self.mix) * (gain / 2).exp() + offset / 4
        matrix = self.colours(code).unflatten(1, (self.outputs, self.outputs + 1)) / 10
        return y + torch.einsum("noi,nihw->nohw", matrix[..., 1:], y - 0.45) + matrix[..., :1, None]


class Tone(WholePicture):
    """The mean of some members. `centre` and `spread` standardise the statistics."""

    reach, multiple = 3 * SURROUNDS[-1], SURROUNDS[-1]
    centre: Tensor
    spread: Tensor

    def __init__(self, geometry: Geometry, members: int) -> None:
        super().__init__()
        features = statistics(torch.zeros(1, geometry.inputs, 1, 1)).shape[1]
        self.members: Sequence[Member] = nn.ModuleList(Member(geometry, features) for _ in range(members))  # type: ignore[assignment]
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    def standardised(self, raw: Tensor) -> Tensor:
        """A picture far from all queries is treated as one that is merely unusual."""
        return ((raw - self.centre) / self.spread).clamp(-4, 4)

    def context(self, x: Tensor) -> list[Tensor]:
        return [self.standardised(statistics(x))]

    def forward(self, x: Tensor, context: list[Tensor] | None = None) -> Tensor:
        seen, (features,) = planes(x), context or self.context(x)
        return torch.stack([member(seen, features) for member in self.members]).mean(0)


def _mean(x: Tensor) -> Tensor:
    return x.mean((2, 3))


def _deviation(x: Tensor) -> Tensor:
    return _mean((x - x.mean((2, 3), keepdim=True)).square()).sqrt()


def _log(x: Tensor) -> Tensor:
    return (x.clamp(min=0) + 0.015).log()


def _pooled(x: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(x, [0, side - 1, 0, side - 1], mode="replicate"), side) if side > 1 else x


def _smoothed(x: Tensor) -> Tensor:
    return F.avg_pool2d(F.pad(x, [1] * 4, mode="replicate"), 3, 1)


def _detail(x: Tensor, power: int = 1) -> Tensor:
    """The mean step to the next pixel, down and across."""
    padded = F.pad(x, [0, 1, 0, 1], mode="replicate")
    return _mean((padded[..., 1:, :-1] - x).abs() ** power + (padded[..., :-1, 1:] - x).abs() ** power)
