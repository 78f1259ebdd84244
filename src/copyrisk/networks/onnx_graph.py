"""Networks to ONNX and back."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from copyrisk.errors import InputError, brief
from copyrisk.networks.embedded import OPSET, inline, opset_of, placeholders
from copyrisk.runtime import onnx_session


def export_onnx(model: nn.Module, example: Tensor, path: Path, *, free_size: bool = True) -> None:
    """One file, with an `input` and an `output` whose batch size is free."""
    free = {0: "batch"} | ({2: "height", 3: "width"} if free_size else {})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), placeholders(model) as definitions:
        try:
            program = torch.onnx.export(
                model.eval(),
                (example,),
                input_names=["input"],
                output_names=["output"],
                dynamic_shapes=(free,),
                opset_version=max([OPSET, *map(opset_of, definitions)]),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"this network cannot be written as ONNX: {brief(error.__cause__ or error)}") from error
    assert program is not None
    if definitions:
        inline(program.model, definitions)
    graph = program.model.graph
    # The exporter notes each node's source line, with paths of the machine that it ran on.
    items: list[Any] = [graph, *graph.all_nodes(), *graph.inputs, *graph.outputs, *graph.initializers.values()]
    for item in items:
        item.metadata_props.clear()
    program.model.metadata_props["Image.NominalPixelRange"] = "Normalized_0_1"
    program.save(path, external_data=False)


class OnnxModule(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        try:
            self._session = onnx_session(path)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"cannot run the graph {path}: {brief(error)}") from error

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"input": x.cpu().contiguous().numpy()})[0]).to(x.device)
