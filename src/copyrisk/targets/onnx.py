"""An ONNX file as a target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from torch import Tensor

from copyrisk.errors import InputError, brief
from copyrisk.runtime import onnx_session
from copyrisk.targets.conventions import BYTES
from copyrisk.targets.feed import Feed
from copyrisk.targets.fingerprint import external_data, of_files
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.model_file import file_target
from copyrisk.targets.outputs import Outputs
from copyrisk.targets.preprocessing import cast, declared
from copyrisk.targets.stated.onnx_graph import from_metadata, from_quantiser, intermediate_outputs

TYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def open_onnx(path: Path, feed: Feed) -> LocalTarget:
    try:
        session, model = onnx_session(path), onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:
        raise InputError(f"{path} is no ONNX model that can be run: {brief(error)}") from error
    inputs, outputs = session.get_inputs(), session.get_outputs()
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4) or inputs[0].type not in TYPES:
        found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
        raise InputError(f"{path} must take one batch of images, but takes {found}: wrap it in file.py:name")
    (entry,) = inputs

    def run(x: Tensor) -> Outputs:
        arrays = session.run(None, {entry.name: cast(x.numpy(), TYPES[entry.type])})
        return {port.name: array for port, array in zip(outputs, arrays, strict=True)}

    shape = [side if isinstance(side, int) and side > 0 else None for side in entry.shape]
    stated = from_metadata(model).over(from_quantiser(model.graph, entry.name, declared(shape, feed)[1]))
    target = file_target(path, run, shape, feed, stated.over(BYTES) if entry.type == "tensor(uint8)" else stated)
    target.intermediate = intermediate_outputs(model.graph, entry.name) if len(outputs) > 1 else set()
    target.origin, weights = path, external_data(path)
    kind = _kind(outputs[0].shape) if len(outputs) == 1 else None
    target.profile = replace(target.profile, kind=kind, side_files=of_files(weights) if weights else None)
    return target


def _kind(output: Sequence[int | str | None]) -> str | None:
    """The commonest of the kinds that have such an output."""
    if len(output) in (1, 2):
        return "classifier"
    return "image" if len(output) == 4 and output[1:].count(1) < 2 else None
