"""An ONNX file as a target: NCHW or NHWC, of fixed or free size."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import InputError, brief
from copyrisk.runtime import onnx_session
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import Feed
from copyrisk.targets.fingerprint import external_data, of_files
from copyrisk.targets.local import LocalTarget

TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def open_onnx(path: Path) -> LocalTarget:
    try:
        session = onnx_session(path)
    except Exception as error:
        raise InputError(f"{path} is no ONNX model that can be run: {brief(error)}") from error
    inputs, output = session.get_inputs(), session.get_outputs()[0]
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in TYPES:
        found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
        raise InputError(f"{path} must take one batch of images, but takes {found}: wrap it in file.py:name")
    (entry,) = inputs
    batch, *sides = (side if isinstance(side, int) and side > 0 else None for side in entry.shape)
    last = _channels_last(sides)
    channels, height, width = (sides[2], *sides[:2]) if last else sides

    def run(x: Tensor) -> Tensor:
        count = len(x)
        x = torch.cat([x, x[:1].expand((batch or count) - count, -1, -1, -1)])
        x = (x * 255).round() if entry.type == "tensor(uint8)" else x
        feed = np.ascontiguousarray(x.permute(0, 2, 3, 1) if last else x, TYPES[entry.type])
        y = torch.from_numpy(session.run([output.name], {entry.name: feed})[0][:count])
        return y.permute(0, 3, 1, 2) if y.ndim == 4 and _channels_last(list(y.shape[1:]), last) else y

    profile = Profile(path.name, of_files([path]), channels, batch=batch or 256, kind=_kind(output.shape), exact=True)
    if weights := external_data(path):
        profile = replace(profile, side_files=of_files(weights))
    size, white = (height, width) if height and width else None, 255 if entry.type == "tensor(uint8)" else 1
    return LocalTarget(run, replace(profile, size=size, feed=Feed((0, white), "NHWC" if last else "NCHW", size)))


def _kind(output: list[int | str | None]) -> str | None:
    if len(output) in (1, 2):
        return "classifier"
    return "image" if len(output) == 4 and output[1:].count(1) < 2 else None


def _channels_last(sides: list[int | None], otherwise: bool = False) -> bool:
    """The channel axis is the fixed, short one."""
    first, last = (side or np.inf for side in (sides[0], sides[2]))
    return bool(last < first) if min(first, last) <= 8 and first != last else otherwise
