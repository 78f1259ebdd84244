"""An ONNX file as a target."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from copyrisk.errors import InputError, brief
from copyrisk.runtime import onnx_session
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import UNIT, Feed
from copyrisk.targets.fingerprint import external_data, of_files
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.outputs import Outputs
from copyrisk.targets.preprocessing import cast, declared, with_axes

TYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def open_onnx(path: Path, feed: Feed) -> LocalTarget:
    try:
        session = onnx_session(path)
    except Exception as error:
        raise InputError(f"{path} is no ONNX model that can be run: {brief(error)}") from error
    inputs, outputs = session.get_inputs(), session.get_outputs()
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4) or inputs[0].type not in TYPES:
        found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
        raise InputError(f"{path} must take one batch of images, but takes {found}: wrap it in file.py:name")
    (entry,) = inputs
    shape = [side if isinstance(side, int) and side > 0 else None for side in entry.shape]
    axes, channels, feed = declared(shape, feed)
    batch = shape[0] if axes.startswith("N") else 1
    if entry.type == "tensor(uint8)":
        feed = feed.over(Feed((0, 255), output_range=None if outputs[0].type == entry.type else UNIT))

    def run(x: Tensor) -> Outputs:
        spare = (batch or len(x)) - len(x)
        filled = np.concatenate([x.numpy(), x[:1].numpy().repeat(spare, 0)])
        arrays = session.run(None, {entry.name: with_axes(cast(filled, TYPES[entry.type]), axes)})
        return {port.name: array[: len(x)] if spare else array for port, array in zip(outputs, arrays, strict=True)}

    weights = external_data(path)
    profile = Profile(
        path.name,
        of_files([path]),
        channels,
        batch=batch or 256,
        kind=_kind(outputs[0].shape) if len(outputs) == 1 else None,
        feed=feed,
        exact=True,
        side_files=of_files(weights) if weights else None,
    )
    return LocalTarget(run, profile)


def _kind(output: list[int | str | None]) -> str | None:
    if len(output) in (1, 2):
        return "classifier"
    return "image" if len(output) == 4 and output[1:].count(1) < 2 else None
