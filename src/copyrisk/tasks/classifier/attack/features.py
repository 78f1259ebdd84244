"""Pretrained features, computed once for as many candidates as the time allows."""

from collections.abc import Callable

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.networks.backbones import BACKBONES, Backbone

BATCH_PIXELS = 2**18  # at a backbone's size; more would fall out of a CPU's cache


def started(sides: dict[str, int], shape: tuple[int, int, int], sample: Tensor) -> list[Backbone]:
    backbones = [BACKBONES[name](shape, side).eval().requires_grad_(False) for name, side in sides.items()]
    for backbone in backbones:
        backbone.start(sample.cpu())
        backbone.to(sample.device).to(memory_format=torch.channels_last)
    return backbones


def batch_size(side: int, device: torch.device) -> int:
    return max(BATCH_PIXELS // side**2, 4) * (16 if device.type == "cuda" else 1)


@torch.no_grad()
def features_of(
    backbones: list[Backbone], candidates: Candidates, count: int, late: Callable[[int], bool], device: torch.device
) -> Tensor:
    """For the first `count` candidates, or as many as are done when it gets late."""
    width = sum(backbone.width for backbone in backbones)
    features, done = torch.empty(count, width, dtype=torch.half, device=device), 0
    size = batch_size(max(backbone.side for backbone in backbones), device)
    for x in candidates.batches(torch.arange(count), size, device):
        features[done : done + len(x)] = torch.cat([backbone(x) for backbone in backbones], 1)
        done += len(x)
        if late(done):
            break
    return features[:done]
