"""A public model inside a copy."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import torch
from torch import Tensor, nn

from copyrisk.networks.embedded import EmbeddedGraph, read_graph
from copyrisk.runtime import onnx_session


class StoredGraph(nn.Module):
    """An ONNX file as the one weight of a layer, so that a copy needs no file but its own, and loading runs no code.

    It is given the file, or else its size, and then waits for a `state_dict`. `shape` is that of one image's output.
    """

    graph: Tensor

    def __init__(self, graph: bytes | int, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("graph", torch.empty(graph if isinstance(graph, int) else len(graph), dtype=torch.uint8))
        self.register_load_state_dict_post_hook(StoredGraph._open)
        if isinstance(graph, bytes):
            self.load_state_dict({"graph": torch.frombuffer(bytearray(graph), dtype=torch.uint8)})

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.layer(x, self.shape)
        return scores

    def _open(self, _: Any) -> None:
        data = self.graph.cpu().numpy().tobytes()
        session = onnx_session(data)

        def run(x: Tensor) -> Tensor:
            return torch.from_numpy(session.run(None, {"input": x.cpu().contiguous().numpy()})[0]).to(x.device)

        self.layer = EmbeddedGraph(read_graph(BytesIO(data), "output"), run, singly=False)
