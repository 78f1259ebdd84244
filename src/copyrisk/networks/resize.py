"""From the pool's shape to a network's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Resize(nn.Module):
    """Antialiased bicubic resizing, as two matrix products: every ONNX runtime agrees on those."""

    rows: Tensor
    columns: Tensor

    def __init__(self, shape: tuple[int, int, int], size: int | tuple[int, int]) -> None:
        super().__init__()
        size = (size, size) if isinstance(size, int) else size
        self.needed = shape[1:] != size
        for name, length, side in zip(("rows", "columns"), shape[1:], size, strict=True):
            matrix = F.interpolate(torch.eye(length)[None, None], (side, length), mode="bicubic", antialias=True)
            self.register_buffer(name, matrix[0, 0], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.rows @ (x @ self.columns.T) if self.needed else x
