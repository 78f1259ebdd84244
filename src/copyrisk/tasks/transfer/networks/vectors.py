"""The student for embeddings, tags and numbers: a linear head on frozen features, and a fine-tuned network."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.networks import pretrained
from copyrisk.networks.layers import Residual
from copyrisk.settings import Size
from copyrisk.tasks.transfer.networks.backbones import BANDS, Backbone, Shape, bands
from copyrisk.tasks.transfer.networks.ends import Student

WIDTH = 128


class Prior(BaseModel):
    """Features that are already close to the target's answers."""

    backbone: int
    start: int
    stop: int
    unit: bool  # whether they are brought to unit length

    def of(self, features: Sequence[Tensor]) -> Tensor:
        own = features[self.backbone][:, self.start : self.stop]
        return F.normalize(own) if self.unit else own


class Free(Student):
    """A prior alone."""

    def __init__(self, backbone: Backbone, prior: Prior) -> None:
        super().__init__([backbone])
        self.prior = prior

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        return self.prior.of(features)


class VectorStudent(Student):
    gain: Tensor  # of the prior
    trust: Tensor  # the share of the answer that is the tuned network's
    scale: Tensor  # from that network's standardised outputs to the target's units
    shift: Tensor
    refines = False  # whether the tuned network has been found to help

    def __init__(
        self, backbones: Sequence[Backbone], shape: Shape, size: Size, columns: int, prior: Prior | None
    ) -> None:
        super().__init__(backbones)
        self.prior, self.refiner = prior, Tuned(shape, size, columns)
        self.head = nn.Linear(sum(backbone.width for backbone in backbones), columns)
        for name, value in (("gain", 0.0), ("trust", 0.0), ("scale", [1.0] * columns), ("shift", [0.0] * columns)):
            self.register_buffer(name, torch.tensor(value))

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        start: Tensor = self.head(torch.cat(list(features), 1))
        start = start + self.gain * self.prior.of(features) if self.prior else start
        if not self.refines:
            return start
        return start + self.trust * (self.refiner.both_ways(x) * self.scale + self.shift - start)


class Tuned(pretrained.ImageNetInput):
    """The first half of ResNet-18 with a new, narrow stage, which learns several times faster than the second half.

    It is told which inputs are mirrored, so that no symmetry is assumed.
    """

    def __init__(self, shape: Shape, size: Size, columns: int) -> None:
        import timm

        super().__init__(shape, size)
        self.net: Any = timm.create_model("resnet18", features_only=True, out_indices=[2], channels=(64, WIDTH, 8, 8))
        for name, tensor in self.net.named_parameters():
            tensor.requires_grad_(name.startswith("layer2"))
        self.told, self.stage = nn.Parameter(torch.zeros(WIDTH, 1, 1)), nn.Sequential(_layer(2), Residual(_layer(1)))
        self.norm, self.head = (
            nn.BatchNorm1d(WIDTH * (BANDS + 1), affine=False),
            nn.Linear(WIDTH * (BANDS + 1), columns),
        )
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    def forward(self, inputs: Tensor, mirrored: Tensor | float = 0) -> Tensor:
        planes = self.stage(self.net(inputs)[0] + mirrored * self.told)
        outputs: Tensor = self.head(self.norm(torch.cat([bands(planes), planes.mean((2, 3))], 1)))
        return outputs

    def both_ways(self, x: Tensor) -> Tensor:
        inputs = self.inputs(x)
        return (self(inputs) + self(inputs.flip(3), 1)) / 2


def _layer(stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, stride, 1, bias=False), nn.BatchNorm2d(WIDTH), nn.GELU())
