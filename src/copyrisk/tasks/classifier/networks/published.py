"""A public classifier as a backbone, whose features are its log-probabilities."""

from io import BytesIO
from typing import Any, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from copyrisk.networks.embedded import EmbeddedGraph, read_graph
from copyrisk.runtime import onnx_session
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
        net = StoredGraph(len(graph) if graph else publication.size, publication.outputs)
        if graph:
            net.load_state_dict({"graph": torch.frombuffer(bytearray(graph), dtype=torch.uint8)})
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


class StoredGraph(nn.Module):
    """An ONNX file as the one weight of a layer, so that a copy needs no file but its own, and loading runs no code."""

    graph: Tensor

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.register_buffer("graph", torch.empty(size, dtype=torch.uint8))
        self.register_load_state_dict_post_hook(StoredGraph._open)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.layer(x, [self.outputs])
        return scores

    def _open(self, _: Any) -> None:
        data = self.graph.cpu().numpy().tobytes()
        session = onnx_session(data)

        def run(x: Tensor) -> Tensor:
            return torch.from_numpy(session.run(None, {"input": x.cpu().contiguous().numpy()})[0]).to(x.device)

        self.layer = EmbeddedGraph(read_graph(BytesIO(data), "output"), run, singly=False)
