"""The fast recipe's copy: linear heads on frozen backbones and a small network, in a weighted vote."""

from collections.abc import Sequence
from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from copyrisk.tasks.classifier.networks.backbones import BACKBONES, Backbone
from copyrisk.tasks.classifier.networks.committee import Committee
from copyrisk.tasks.classifier.networks.convnet import ConvNet, Size, with_classes
from copyrisk.tasks.classifier.networks.published import Publication, Published


class Blueprint(BaseModel):
    shape: tuple[int, int, int]
    classes: int
    backbones: dict[str, int]  # each one's name and the side that it sees
    heads: list[tuple[int, int]]  # the span of the backbones' joined features that each one reads
    network: Size | None
    public: list[Publication] = []  # whose features follow the backbones'
    queries: int = 0  # of its rung


class Stack(Committee):
    weights: Tensor  # of the members' logits in the vote
    sharpness: Tensor  # that calibrates each member alone

    def __init__(
        self,
        backbones: Sequence[Backbone],
        spans: Sequence[tuple[int, int]],
        heads: Sequence[nn.Linear],
        network: ConvNet | None = None,
    ) -> None:
        super().__init__()
        self.spans, self.classes = spans, heads[0].out_features
        self.backbones, self.heads, self.network = nn.ModuleList(backbones), nn.ModuleList(heads), network
        for name in ("weights", "sharpness"):
            self.register_buffer(name, torch.ones(len(heads) + bool(network)))

    @classmethod
    def empty(cls, blueprint: Blueprint) -> Self:
        """It waits for a `state_dict`."""
        backbones = [BACKBONES[name](blueprint.shape, side) for name, side in blueprint.backbones.items()]
        backbones += [Published.stored(blueprint.shape, publication) for publication in blueprint.public]
        heads = [nn.Linear(stop - start, blueprint.classes) for start, stop in blueprint.heads]
        return cls(backbones, blueprint.heads, heads, blueprint.network and ConvNet(blueprint.shape, blueprint.network))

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
