"""Tensors that a resumed fit or a later rung needs, and that change too seldom to be in every checkpoint."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from copyrisk.atomic import replacing


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    return load(path.read_bytes())
