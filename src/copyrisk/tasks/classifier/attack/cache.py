"""Tensors that a resumed fit needs, and that change too seldom to be in every checkpoint."""

from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from copyrisk.atomic import replacing

PLAN, QUERIES, FEATURES = "plan.json", "queries.safetensors", "features.safetensors"  # in a fit's folder


def stash(tensor: Tensor, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(save({"tensor": tensor.cpu().contiguous()}))


def stashed(path: Path) -> Tensor:
    return load(path.read_bytes())["tensor"]
