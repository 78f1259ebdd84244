"""What a picture looks like, as numbers: to a pretrained network, and in its plain statistics."""

from collections.abc import Iterable
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.devices import current_device
from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.networks import pretrained
from copyrisk.tensors import to_tensor

SIDE, BATCH = 64, 64
LARGEST = 512  # pixels a side, to which a picture is thinned before it is shrunk


def thumbnail(image: Pixels) -> Tensor:
    """3×64×64 in [0, 1]."""
    step = -(-max(image.shape[:2]) // LARGEST)
    image = image[::step, ::step, : 3 if image.shape[2] >= 3 else 1]
    x = F.interpolate(to_tensor(Ranges().to_unit(image)), (SIDE, SIDE), mode="bilinear", antialias=True)
    return x[0].clamp(0, 1).expand(3, -1, -1)


class Describer(pretrained.ImageNetInput):
    """The first three stages of ResNet-18 say more of how a picture was made than its last."""

    def __init__(self) -> None:
        if not pretrained.available(pretrained.RESNET):
            raise InputError("ResNet-18 could not be downloaded from Hugging Face, and pictures are compared with it")
        super().__init__((3, SIDE, SIDE), SIDE)
        self.net = pretrained.empty("resnet18", num_classes=0)
        pretrained.load_published(self.net, pretrained.RESNET)
        self.eval().to(current_device())

    @torch.no_grad()
    def features(self, thumbnails: Iterable[Tensor]) -> Tensor:
        rest, found = iter(thumbnails), []
        while batch := list(islice(rest, BATCH)):
            x = torch.stack(batch).to(current_device())
            stages = self.net.forward_intermediates(
                self.inputs(x), [0, 1, 2, 3], intermediates_only=True, stop_early=True
            )
            found.append(torch.cat([*(stage.mean((2, 3)).sqrt() for stage in stages), _statistics(x)], 1).cpu())
        return torch.cat(found)


def _statistics(x: Tensor) -> Tensor:
    """Of brightness and of colour, at each scale: how much detail there is, and how much of it lies in a few edges."""
    grey = x.mean(1, keepdim=True)
    planes, found = torch.cat([grey, x - grey], 1), [x.mean((2, 3)), x.amax((2, 3)), x.amin((2, 3))]
    for _ in range(5):
        steps = torch.cat([planes.diff(dim=axis).abs().flatten(2) for axis in (2, 3)], 2) + 1e-3
        found += [steps.square().mean(2).log() / 2, steps.square().mean(2).log() / 2 - steps.log().mean(2)]
        planes = F.avg_pool2d(planes, 2)
    return torch.cat(found, 1)
