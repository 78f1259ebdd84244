"""From the pool's shape to a network's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Resize(nn.Module):
    """Antialiased bicubic resizing to a square, as two matrix products: every ONNX runtime agrees on those."""

    rows: Tensor
    columns: Tensor

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__()
        self.needed = shape[1:] != (side, side)
        for name, length in (("rows", shape[1]), ("columns", shape[2])):
            matrix = F.interpolate(torch.eye(length)[None, None], (side, length), mode="bicubic", antialias=True)
            self.register_buffer(name, matrix[0, 0], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.rows @ (x @ self.columns.T) if self.needed else x
