"""Between arrays and tensors, and the one place that pads and crops."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

MULTIPLES = (1, 2, 4, 8, 16, 32, 64)  # that networks ask of an image's sides


def to_tensor(unit: NDArray[np.float32]) -> Tensor:
    """H×W×C to 1×C×H×W."""
    return torch.from_numpy(unit)[None].permute(0, 3, 1, 2)


def to_array(image: Tensor) -> NDArray[Any]:
    """1×C×H×W to H×W×C."""
    return image[0].permute(1, 2, 0).float().cpu().numpy()


def run_padded(model: Callable[[Tensor], Tensor], x: Tensor, multiple: int, scale: int = 0) -> Tensor:
    """Run a model that needs sizes in multiples. Without `scale`, it follows from the output."""
    if multiple == 1:
        return model(x)
    height, width = x.shape[2:]
    # Written without a remainder, which the ONNX exporter is slow to reason about.
    extra = [(side + multiple - 1) // multiple * multiple - side for side in (width, height)]
    padded = F.pad(x, [0, extra[0], 0, extra[1]], mode="replicate")
    y = model(padded)
    if not scale:
        scale = whole_scale(padded, y)
    return y.narrow(2, 0, height * scale).narrow(3, 0, width * scale) if scale else y


def whole_scale(x: Tensor, y: Tensor) -> int:
    """The whole number by which `y` enlarges `x`, or 0 if there is none."""
    scale = y.shape[2] // x.shape[2] if y.ndim == 4 else 0
    return scale if y.shape[2:] == (x.shape[2] * scale, x.shape[3] * scale) else 0
