"""The fast recipe's copy: linear heads on frozen backbones and a small network, in a weighted vote."""

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from copyrisk.tasks.classifier.networks.backbones import BACKBONES, Backbone
from copyrisk.tasks.classifier.networks.committee import Committee
from copyrisk.tasks.classifier.networks.convnet import ConvNet, Size, with_classes


class Blueprint(BaseModel):
    shape: tuple[int, int, int]
    classes: int
    backbones: dict[str, int]  # each one's name and the side that it sees
    heads: list[tuple[int, int]]  # the span of the backbones' joined features that each one reads
    network: Size | None


class Stack(Committee):
    weights: Tensor  # of the members' logits in the vote
    sharpness: Tensor  # that calibrates each member alone

    def __init__(
        self, blueprint: Blueprint, backbones: list[Backbone] | None = None, network: ConvNet | None = None
    ) -> None:
        """Parts that are not given are made, and wait for a `state_dict`."""
        super().__init__()
        self.spans, self.classes, shape = blueprint.heads, blueprint.classes, blueprint.shape
        self.backbones = nn.ModuleList(
            backbones or [BACKBONES[name](shape, side) for name, side in blueprint.backbones.items()]
        )
        self.heads = nn.ModuleList(nn.Linear(stop - start, self.classes) for start, stop in self.spans)
        self.network = network or (blueprint.network and ConvNet(shape, blueprint.network))
        for name in ("weights", "sharpness"):
            self.register_buffer(name, torch.ones(len(self.heads) + bool(self.network)))

    def features(self, x: Tensor) -> Tensor:
        return torch.cat([backbone(x) for backbone in self.backbones], 1)

    def logits(self, x: Tensor, features: Tensor | None = None) -> Tensor:
        features = self.features(x) if features is None else features
        votes = [head(features[:, start:stop]) for head, (start, stop) in zip(self.heads, self.spans, strict=True)]
        if self.network:
            votes.append(with_classes(self.network(x), self.classes))
        return torch.stack(votes)

    def members(self, x: Tensor) -> Tensor:
        return (self.logits(x) * self.sharpness[:, None, None]).softmax(2)

    def forward(self, x: Tensor, features: Tensor | None = None) -> Tensor:
        """`features` are those of `x`, where the caller has them already."""
        return vote(self.logits(x, features), self.weights).softmax(1)


def vote(logits: Tensor, weights: Tensor) -> Tensor:
    return (logits * weights[:, None, None]).sum(0)
