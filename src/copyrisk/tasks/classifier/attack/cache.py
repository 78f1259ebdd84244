"""Tensors that a resumed fit needs, and that change too seldom to be in every checkpoint."""

from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from copyrisk.atomic import replacing

# In a fit's folder: the candidates that were asked about, those of them that were answered, and the features.
QUERIES, ANSWERED, FEATURES = "queries.safetensors", "answered.safetensors", "features.safetensors"


def save_tensor(tensor: Tensor, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(save({"tensor": tensor.cpu().contiguous()}))


def load_tensor(path: Path) -> Tensor:
    return load(path.read_bytes())["tensor"]
