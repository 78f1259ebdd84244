"""A public classifier as a backbone, whose features are its log-probabilities."""

from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from copyrisk.networks.stored_graph import StoredGraph
from copyrisk.tasks.classifier.networks.backbones import Backbone

LEAST_PROBABILITY = 1e-12


class Publication(BaseModel):
    name: str
    outputs: int
    logits: bool  # whether it gives those, or probabilities
    size: int = 0  # of its graph, in bytes


class Published(Backbone):
    def __init__(self, shape: tuple[int, int, int], publication: Publication, net: nn.Module) -> None:
        super().__init__(shape, max(shape[1:]))
        self.publication, self.net, self.width = publication, net, publication.outputs
        self.title = self.own_title = publication.name

    @classmethod
    def stored(cls, shape: tuple[int, int, int], publication: Publication, graph: bytes | None = None) -> Self:
        """As a copy holds it. Without its ONNX `graph`, it waits for a `state_dict`."""
        net = StoredGraph(graph or publication.size, [publication.outputs])
        return cls(shape, publication.model_copy(update={"size": len(net.graph)}), net)

    @property
    def description(self) -> str:
        return f"the scores of {self.title}"

    @property
    def own(self) -> tuple[Tensor, Tensor]:
        return torch.eye(self.width, device=self.mean.device), self.mean.new_zeros(self.width)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.net(x)
        return scores.log_softmax(1) if self.publication.logits else scores.clamp(min=LEAST_PROBABILITY).log()
