"""Layers that are exported as ONNX graphs of their own. The exporter sees one operator, and that is replaced."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

import onnx
import onnx_ir as ir
import torch
from onnx import TensorProto, helper, version_converter
from onnx_ir.passes import common as passes
from torch import Tensor, nn

DOMAIN = "copyrisk"
OPSET = 20


class Embedded(nn.Module):
    """A layer with one input and one output. With `singly`, it is given one image at a time."""

    operator = ""  # its name in the export that is under way

    def __init__(self, *, singly: bool) -> None:
        super().__init__()
        self.singly = singly

    def answer(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def graph(self) -> onnx.ModelProto | None:
        """With the weights that it has now. None leaves the layer to the exporter."""
        raise NotImplementedError

    def forward(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        """`shape` is that of one image's output."""
        if self.operator:
            flat = [x.shape[0], math.prod(shape)]
            y = torch.onnx.ops.symbolic(f"{DOMAIN}::{self.operator}", [x], dtype=x.dtype, shape=flat, version=1)
        else:
            y = torch.stack([self.answer(image) for image in x.split(1)]) if self.singly else self.answer(x)
        return y.reshape(x.shape[0], *shape)


class EmbeddedGraph(Embedded):
    """A graph that is not trained, and whose answers come from `run`."""

    def __init__(self, model: onnx.ModelProto, run: Callable[[Tensor], Tensor], *, singly: bool) -> None:
        super().__init__(singly=singly)
        self.model, self.run = model, run

    def answer(self, x: Tensor) -> Tensor:
        return self.run(x)

    def graph(self) -> onnx.ModelProto:
        return self.model


def read_graph(file: Path | IO[bytes], output: str) -> onnx.ModelProto:
    return _tidied(onnx.load(file, format="protobuf"), output)


def traced(module: nn.Module, example: Tensor, output: int = 0) -> onnx.ModelProto:
    """The graph of one call, for single images of any size. It must be checked, since branches are not recorded.

    Unlike the newer exporter, this one reads TorchScript, and takes seconds over attention where that takes minutes.
    """
    file: Any = io.BytesIO()
    sizes = {axis: f"size_{axis}" for axis in (1, 2, 3)}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module, (example,), file, dynamo=False, opset_version=OPSET, input_names=["x"], dynamic_axes={"x": sizes}
        )
    model = onnx.load_from_string(file.getvalue())
    return _tidied(model, model.graph.output[output].name)


def _tidied(proto: onnx.ModelProto, output: str) -> onnx.ModelProto:
    """With that output alone, every constant as an initialiser, and names that PyTorch can use."""
    model = ir.from_proto(proto)
    model.ir_version = max(model.ir_version, 8)  # Before version 4, each initialiser had to be an input too.
    model.graph.outputs[:] = [value for value in model.graph.outputs if value.name == output]
    ir.passes.Sequential(
        passes.InlinePass(),
        passes.RemoveInitializersFromInputsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.IdentityEliminationPass(),
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
    )(model)
    values = [value for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())]
    values += [value for node in model.graph.all_nodes() for value in node.outputs if value.name]
    taken = {value.name for value in values}
    names = (name for number in count() if (name := f"value{number}") not in taken)
    for value in dict.fromkeys(values):
        value.name = next(names)
    return ir.to_proto(model)


@contextmanager
def placeholders(model: nn.Module) -> Iterator[list[onnx.FunctionProto]]:
    """Meanwhile, each embedded layer is one operator. Yields their definitions, which share an opset."""
    layers = [layer for layer in model.modules() if isinstance(layer, Embedded)]
    graphs = {layer: graph for layer in layers if (graph := layer.graph())}
    opset = max([OPSET, *map(opset_of, graphs.values())])
    try:
        for number, layer in enumerate(graphs):
            layer.operator = f"Embedded{number}"
        yield [_definition(layer, version_converter.convert_version(graph, opset)) for layer, graph in graphs.items()]
    finally:
        for layer in graphs:
            layer.operator = ""


def opset_of(graph: onnx.ModelProto | onnx.FunctionProto) -> int:
    return next(entry.version for entry in graph.opset_import if not entry.domain)


def inline(model: ir.Model, definitions: Sequence[onnx.FunctionProto]) -> None:
    for function in map(ir.serde.deserialize_function, definitions):
        model.functions[function.identifier()] = function
    ir.passes.Sequential(
        passes.InlinePass(),
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(),
        passes.DeduplicateHashedInitializersPass(),  # A layer that is called twice has left its weights twice.
        passes.RemoveUnusedOpsetsPass(),
        passes.NameFixPass(),
    )(model)


def _definition(layer: Embedded, model: onnx.ModelProto) -> onnx.FunctionProto:
    """From a `batch` of floats to a row of floats for each image, whatever types and batch size the graph declares."""
    graph, node = model.graph, helper.make_node
    entry = graph.input[0].type.tensor_type
    nodes = [
        node("Round" if entry.elem_type == TensorProto.UINT8 else "Identity", ["batch"], ["rounded"]),
        node("Cast", ["rounded"], [graph.input[0].name], to=entry.elem_type),
        *graph.node,
        node("Cast", [graph.output[0].name], ["answers"], to=TensorProto.FLOAT),
    ]
    if layer.singly or entry.shape.dim[0].dim_value > 0:
        nodes[0].input[0], nodes[-1].output[0] = "one", "answer"
        nodes[:0] = node("Constant", [], ["axis"], value_ints=[0]), node("Unsqueeze", ["image", "axis"], ["one"])
        image, answer = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("image", "answer"))
        body = helper.make_graph(nodes, "each_image", [image], [answer])
        nodes = [node("Scan", ["batch"], ["answers"], body=body, num_scan_inputs=1)]
    constants = [node("Constant", [], [each.name], value=each) for each in graph.initializer]
    nodes = [*constants, *nodes, node("Flatten", ["answers"], ["rows"])]
    return helper.make_function(DOMAIN, layer.operator, ["batch"], ["rows"], nodes, model.opset_import)
