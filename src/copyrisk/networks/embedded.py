"""An ONNX graph as a layer of a PyTorch network. It is exported as itself, with whatever weights it has by then."""

import hashlib
import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx import TensorProto, helper, numpy_helper, version_converter
from onnx_ir.passes import common as passes
from torch import Tensor, nn

DOMAIN = "copyrisk"
TUNED = ("Conv", "ConvTranspose", "Gemm")  # the operators whose weights are trained


def read_graph(path: Path, output: str) -> onnx.ModelProto:
    """With that output alone, every constant as an initialiser, and names that PyTorch can use."""
    model = ir.from_proto(onnx.load(path, format="protobuf"))
    model.ir_version = max(model.ir_version, 8)  # Before version 4, each initialiser had to be an input too.
    model.graph.outputs[:] = [value for value in model.graph.outputs if value.name == output]
    ir.passes.Sequential(
        passes.InlinePass(),
        passes.RemoveInitializersFromInputsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.RemoveUnusedNodesPass(),
        passes.RemoveUnusedOpsetsPass(),
    )(model)
    values = [value for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())]
    values += [value for node in model.graph.all_nodes() for value in node.outputs if value.name]
    for number, value in enumerate(dict.fromkeys(values)):
        value.name = f"{DOMAIN}_{number}"
    return ir.to_proto(model)


class EmbeddedGraph(nn.Module):
    """`run` is ONNX Runtime's call of the graph. Without it, the graph is converted to layers that can be trained.

    With `singly`, the graph is given one image at a time.
    """

    def __init__(self, model: onnx.ModelProto, run: Callable[[Tensor], Tensor] | None = None, *, singly: bool) -> None:
        super().__init__()
        self.model, self.run, self.singly = model, run, singly
        self.operator = "Graph" + hashlib.sha256(model.SerializeToString() + bytes([singly, not run])).hexdigest()[:16]
        self.sites: dict[str, tuple[int, int]] = {}  # for each parameter, the node and the input that it is
        if run is None:
            self._convert()

    @property
    def opset(self) -> int:
        return next(entry.version for entry in self.model.opset_import if not entry.domain)

    def forward(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        """`shape` is that of one image's output."""
        if torch.onnx.is_in_onnx_export():
            inputs, flat = [x, *map(self.get_parameter, self.sites)], [x.shape[0], math.prod(shape)]
            y = torch.onnx.ops.symbolic(f"{DOMAIN}::{self.operator}", inputs, dtype=x.dtype, shape=flat, version=1)
        elif self.run:
            y = self.run(x)
        else:
            with warnings.catch_warnings(action="ignore"):
                y = torch.cat([self.layers(image) for image in x.split(1)]) if self.singly else self.layers(x)
        return y.reshape(x.shape[0], *shape)

    def definition(self, opset: int) -> onnx.FunctionProto:
        """What the operator that `forward` leaves in an exported graph stands for."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        weights = [f"weight_{number}" for number in range(len(self.sites))]
        for name, (node, place) in zip(weights, self.sites.values(), strict=True):
            model.graph.node[node].input[place] = name
            model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        model = version_converter.convert_version(model, opset)
        graph, entry = model.graph, model.graph.input[0]
        kind = entry.type.tensor_type.elem_type
        nodes = [
            helper.make_node("Round" if kind == TensorProto.UINT8 else "Identity", ["some"], ["rounded"]),
            helper.make_node("Cast", ["rounded"], [entry.name], to=kind),
            *graph.node,
            helper.make_node("Cast", [graph.output[0].name], ["answers"], to=TensorProto.FLOAT),
        ]
        constants = [helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer]
        singly = self.singly or entry.type.tensor_type.shape.dim[0].dim_value > 0
        nodes = [*constants, *_over_images(nodes, singly), helper.make_node("Flatten", ["all"], ["flat"])]
        return helper.make_function(DOMAIN, self.operator, ["batch", *weights], ["flat"], nodes, model.opset_import)

    def _convert(self) -> None:
        """A parameter that cannot be written back into the graph becomes a constant."""
        from onnx2pytorch import ConvertModel

        own = onnx.ModelProto()
        own.CopyFrom(self.model)  # The converter edits the graph that it is given.
        with warnings.catch_warnings(action="ignore"):  # They say that results might differ, which the caller checks.
            self.layers = ConvertModel(own, experimental=True)
        constants = {each.name: each for each in self.model.graph.initializer}
        for number, node in enumerate(self.model.graph.node):
            if node.op_type not in TUNED:
                continue
            layer = self.layers.mapping[node.output[0]]
            parameters = self.layers.get_submodule(layer).named_parameters(f"layers.{layer}")
            for place, (name, parameter) in zip(range(1, len(node.input)), parameters, strict=False):
                constant = constants.get(node.input[place])
                if constant and torch.equal(parameter, torch.tensor(numpy_helper.to_array(constant))):
                    self.sites[name] = number, place
        for name, parameter in list(self.named_parameters()):
            if name not in self.sites:
                owner, _, attribute = name.rpartition(".")
                delattr(self.get_submodule(owner), attribute)
                self.get_submodule(owner).register_buffer(attribute, parameter.data)


def _over_images(nodes: list[onnx.NodeProto], singly: bool) -> list[onnx.NodeProto]:
    """From `batch` to `all`, with nodes that lead from `some` images to their `answers`."""
    if not singly:
        rename = helper.make_node("Identity", ["batch"], ["some"]), helper.make_node("Identity", ["answers"], ["all"])
        return [rename[0], *nodes, rename[1]]
    image, answers = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("image", "answers"))
    one = [helper.make_node("Constant", [], ["axis"], value_ints=[0])]
    one.append(helper.make_node("Unsqueeze", ["image", "axis"], ["some"]))
    body = helper.make_graph([*one, *nodes], "each_image", [image], [answers])
    return [helper.make_node("Scan", ["batch"], ["all"], body=body, num_scan_inputs=1)]


def inline(model: ir.Model, graphs: Sequence[EmbeddedGraph]) -> None:
    """Put each graph in the place that it left in an exported model."""
    for graph in graphs:
        function = ir.serde.deserialize_function(graph.definition(model.opset_imports[""]))
        model.functions[function.identifier()] = function
    ir.passes.Sequential(
        passes.InlinePass(),
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.NameFixPass(),
    )(model)
