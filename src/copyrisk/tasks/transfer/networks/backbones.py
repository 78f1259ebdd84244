"""Frozen networks that turn an image into features: one vector, or planes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.networks import pretrained
from copyrisk.networks.resize import Resize
from copyrisk.networks.stored_graph import StoredGraph
from copyrisk.settings import Size
from copyrisk.tasks.transfer.measure import Link
from copyrisk.tasks.transfer.networks.ends import to_logits

Shape = tuple[int, int, int]

BANDS = 4  # from the top down, over each of which features are averaged, since a mirror leaves those alone


class Backbone(nn.Module):
    title: str
    width: int  # numbers or planes
    key: str  # Two with the same key give the same features.
    own: ClassVar[Mapping[str, slice]] = {}  # the features that are commonly served as an embedding, by name


class Pretrained(pretrained.ImageNetInput, Backbone):
    repository: ClassVar[str]
    net: Any

    def __init__(self, shape: Shape, size: Size) -> None:
        super().__init__(shape, size)
        self.size, self.key = size, f"{type(self).__name__} {size}"

    @staticmethod
    def flops(size: Size) -> float:
        """For one image."""
        raise NotImplementedError

    def started(self) -> "Pretrained":
        pretrained.load_published(self.net, self.repository)
        return self.eval().requires_grad_(False)


class ResNet(Pretrained):
    title, repository, width = "ResNet-18", pretrained.RESNET, 1024 * (BANDS + 1)
    own: ClassVar = {"pooled features": slice(-512, None)}

    def __init__(self, shape: Shape, size: Size) -> None:
        super().__init__(shape, size)
        self.net = pretrained.empty("resnet18", num_classes=0)

    @staticmethod
    def flops(size: Size) -> float:
        return pretrained.resnet_flops(*size)

    def forward(self, x: Tensor) -> Tensor:
        stages = self.net.forward_intermediates(self.inputs(x), intermediates_only=True)
        return torch.cat([*map(bands, stages), *(stage.mean((2, 3)) for stage in stages)], 1)


class Dino(Pretrained):
    """DINOv2-small (https://arxiv.org/abs/2304.07193): the class token and the mean patch of some blocks."""

    BLOCKS: ClassVar = [5, 8, 11]
    title, repository, width = "DINOv2-small", pretrained.DINO, 384 * 2 * 3
    own: ClassVar = {
        "class token": slice(-768, -384),
        "mean patch": slice(-384, None),
        "class token and mean patch": slice(-768, None),
    }

    def __init__(self, shape: Shape, size: Size) -> None:
        super().__init__(shape, size)
        self.net = pretrained.empty("vit_small_patch14_dinov2", img_size=size)

    @staticmethod
    def flops(size: Size) -> float:
        return pretrained.dino_flops(*size)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part for patches, first in self.blocks(x) for part in (first[:, 0], patches.mean((2, 3)))], 1)

    def blocks(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        options = {"return_prefix_tokens": True, "norm": True, "intermediates_only": True}
        return list(self.net.forward_intermediates(self.inputs(x), self.BLOCKS, **options))


class DinoPatches(Dino):
    BLOCKS: ClassVar = [8, 11]
    width = 384 * 2
    own: ClassVar = {}

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([patches for patches, _ in self.blocks(x)], 1)


class Colours(Backbone):
    """Means and spreads of the colours over parts of the image. Pretrained networks learn to ignore these."""

    title = key = "the image's colours"

    def __init__(self, shape: Shape, size: Size) -> None:
        super().__init__()
        self.width, self.parts = shape[0] * (3 + 2 * size[0] * size[1]), Resize(shape, size)

    def forward(self, x: Tensor) -> Tensor:
        detail = F.pad((x[..., 1:, 1:] - x[..., :-1, :-1]).abs(), [0, 1, 0, 1])
        whole = x.mean((2, 3)), x.std((2, 3)), detail.mean((2, 3))
        return torch.cat([*whole, self.parts(x).flatten(1), self.parts(detail).flatten(1)], 1)


class Publication(BaseModel):
    name: str
    shape: tuple[int, ...]  # of one image's output
    link: Link
    logits: bool  # whether it gives those, or chances
    size: int = 0  # of its graph, in bytes


class Published(Backbone):
    """A public model, whose features are its logits. Without `net`, it waits for a `state_dict`."""

    def __init__(self, publication: Publication, net: nn.Module | None = None) -> None:
        super().__init__()
        self.publication, self.title, self.key = publication, publication.name, f"public {publication.name}"
        self.net: Any = net or StoredGraph(publication.size, publication.shape)
        self.width = max(publication.shape[0], 2 if publication.link == "softmax" else 1)

    def forward(self, x: Tensor) -> Tensor:
        logits = to_logits(self.net(x), self.publication.link, self.publication.logits)
        return logits.log_softmax(1) if self.publication.link == "softmax" else logits


BACKBONES: dict[str, type[Pretrained | Colours]] = {
    "resnet": ResNet,
    "dino": Dino,
    "dino-patches": DinoPatches,
    "colours": Colours,
}


def bands(planes: Tensor) -> Tensor:
    rows = planes.mean(3)
    # As a matrix product, since ONNX has no pooling into uneven parts.
    weights = torch.tensor(np.repeat(np.eye(rows.shape[2]), BANDS, 1).reshape(rows.shape[2], BANDS, -1).mean(2))
    return (rows @ weights.to(rows)).flatten(1)
