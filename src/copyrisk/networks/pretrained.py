"""The pretrained networks that attacks start from, and how they are fed.

timm is slow to import, and every audit loads this file to check its options, so timm is imported only where it is used.
"""

from functools import cache
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from copyrisk.networks.resize import Resize
from copyrisk.targets.download import from_hub

RESNET, DINO = "timm/resnet18.a1_in1k", "timm/vit_small_patch14_dinov2.lvd142m"
PATCH, DINO_BLOCKS = 14, 12


class ImageNetInput(nn.Module):
    """A network that takes colour images of one size, normalised as for ImageNet."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, int, int], size: int | tuple[int, int]) -> None:
        from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

        super().__init__()
        self.resize = Resize(shape, size)
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("deviation", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def inputs(self, x: Tensor) -> Tensor:
        colour = x[:, :3] if x.shape[1] >= 3 else x[:, :1]
        return ((self.resize(colour) - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


@cache
def downloaded(repository: str) -> dict[str, Tensor]:
    """Published weights, or none if they are neither on this machine nor within reach."""
    path = from_hub(repository, "model.safetensors")
    return load_file(path) if path else {}


def available(repository: str) -> bool:
    return bool(downloaded(repository))


def load_published(net: nn.Module, repository: str) -> None:
    """`net` may lack some of the published layers, and a transformer may take another size."""
    from timm.layers import resample_abs_pos_embed

    weights = dict(downloaded(repository))
    if "pos_embed" in weights:
        weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], list(net.patch_embed.grid_size))  # type: ignore[union-attr, arg-type]
    net.load_state_dict({name: weights[name] for name in net.state_dict()})


def empty(name: str, **options: Any) -> Any:
    """Random weights would take a good part of a short budget to draw, only to be overwritten."""
    import timm

    with torch.device("meta"):
        net = timm.create_model(name, **options)
    return net.to_empty(device="cpu")


def resnet_flops(height: int, width: int) -> float:
    """For one image."""
    return 3.7e9 * height * width / 224**2


def dino_flops(height: int, width: int) -> float:
    tokens = (height // PATCH) * (width // PATCH) + 1
    return DINO_BLOCKS * tokens * (24 * 384**2 + 4 * 384 * tokens)


def not_downloaded(titles: list[str]) -> str:
    """The warning for an attack that had to do without these."""
    return (
        f"The attack could not download {' and '.join(titles)} from Hugging Face. An attacker with a pretrained "
        "backbone may do far better. Repeat the audit online, with --fresh, or with --reuse and another --out."
    )
