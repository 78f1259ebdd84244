"""The network inside a public model, by where it comes from."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from copyrisk.networks.embedded import Embedded, traced
from copyrisk.targets.outputs import leaves

Network = Callable[[Tensor], Any]

TUNED = ("Conv", "ConvTranspose", "Gemm")  # the operators of a graph whose weights are trained


def evaluating_copy(module: nn.Module) -> nn.Module:
    """In single precision, with no weight frozen."""
    own = copy.deepcopy(module).float()
    for parameter in own.parameters():
        parameter.requires_grad = parameter.is_floating_point()
    with suppress(NotImplementedError):  # An exported program has its mode fixed.
        own.eval()
    return own


class Picked(nn.Module):
    """One output of a function, or of a copy of a module that stays in evaluation mode."""

    def __init__(self, network: Network, output: str) -> None:
        super().__init__()
        self.network = evaluating_copy(network) if isinstance(network, nn.Module) else network
        self.output = output

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, x: Tensor) -> Tensor:
        return leaves(self.network(x))[self.output]


class Native(Embedded):
    """PyTorch code. With an `example`, it is exported by tracing that."""

    def __init__(self, network: Picked, *, singly: bool) -> None:
        super().__init__(singly=singly)
        self.network = network
        self.example: Tensor | None = None

    def answer(self, x: Tensor) -> Tensor:
        return self.network(x)

    def graph(self) -> onnx.ModelProto | None:
        return None if self.example is None else traced(self.network, self.example)


class Converted(Embedded):
    """A graph as layers that can be trained. A parameter that could not be written back into it becomes a constant."""

    def __init__(self, model: onnx.ModelProto, *, singly: bool) -> None:
        from onnx2pytorch import ConvertModel

        super().__init__(singly=singly)
        with warnings.catch_warnings(action="ignore"):  # They say that results might differ, which is checked.
            self.layers = ConvertModel(copy.deepcopy(model), experimental=True).eval()
        self.model, self.sites = model, dict(self._sites(model.graph))
        for name, parameter in list(self.layers.named_parameters()):
            if name not in self.sites:
                owner, _, attribute = name.rpartition(".")
                delattr(self.layers.get_submodule(owner), attribute)
                self.layers.get_submodule(owner).register_buffer(attribute, parameter.data)

    def answer(self, x: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):
            return self.layers(x)

    def graph(self) -> onnx.ModelProto:
        model = copy.deepcopy(self.model)
        for name, (node, place) in self.sites.items():
            model.graph.node[node].input[place] = name
            weights = self.layers.get_parameter(name).detach().cpu().numpy()
            model.graph.initializer.append(numpy_helper.from_array(weights, name))
        return model

    def _sites(self, graph: onnx.GraphProto) -> Iterator[tuple[str, tuple[int, int]]]:
        """Each parameter that is a constant of the graph as it stands, with the node and the input that read it."""
        constants = {each.name: each for each in graph.initializer}
        for number, node in enumerate(graph.node):
            if node.op_type in TUNED:
                layer = self.layers.mapping[node.output[0]]
                parameters = self.layers.get_submodule(layer).named_parameters(layer)
                for place, (name, parameter) in zip(range(1, len(node.input)), parameters, strict=False):
                    constant = constants.get(node.input[place])
                    if constant and torch.equal(parameter, torch.tensor(numpy_helper.to_array(constant))):
                        yield name, (number, place)
