"""A TensorFlow Lite file as a target."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from copyrisk.errors import InputError, brief
from copyrisk.extras import needing_extra
from copyrisk.targets.conventions import BYTES
from copyrisk.targets.feed import Feed
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.model_file import file_target
from copyrisk.targets.outputs import Outputs
from copyrisk.targets.preprocessing import cast, declared
from copyrisk.targets.stated.quantisation import from_quantisation


def open_tflite(path: Path, feed: Feed) -> LocalTarget:
    """The target takes and gives real numbers. Quantised ends are converted with the file's own parameters."""
    with needing_extra("tflite", path.name):
        from ai_edge_litert.interpreter import Interpreter
    try:
        interpreter = Interpreter(model_content=path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is no TFLite model that can be run: {brief(error)}") from error
    inputs = interpreter.get_input_details()
    if len(inputs) != 1 or len(inputs[0]["shape"]) not in (3, 4):
        found = ", ".join(f"{each['name']} {each['shape'].tolist()}" for each in inputs)
        raise InputError(f"{path} must take one batch of images, but takes {found}: wrap it in file.py:name")
    (entry,) = inputs
    scale, zero = entry["quantization"]

    def run(x: Tensor) -> Outputs:
        if list(x.shape) != interpreter.get_input_details()[0]["shape"].tolist():
            interpreter.resize_tensor_input(entry["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(entry["index"], cast(x.numpy() / (scale or 1) + zero, entry["dtype"]))
        interpreter.invoke()
        return {port["name"]: _real(interpreter, port) for port in interpreter.get_output_details()}

    shape = [int(side) if side > 0 else None for side in entry["shape_signature"]]
    if scale:
        stated = from_quantisation(scale, zero, entry["dtype"], declared(shape, feed)[1])
    else:
        stated = BYTES if entry["dtype"] == np.uint8 else Feed()
    return file_target(path, run, shape, feed, stated)


def _real(interpreter: Any, port: dict[str, Any]) -> NDArray[Any]:
    values, (scale, zero) = interpreter.get_tensor(port["index"]), port["quantization"]
    return (values.astype(np.float32) - zero) * scale if scale else values
