"""Keeps a pretrained network from forgetting what the query does not show.

A query that is all texture teaches a restorer to leave everything as it is, and validation on the same texture cannot
tell. Its copy then fails on the calm regions that most pictures have. So such a fit is also trained on made-up calm
windows, with the pretrained network's own answers to them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.attack.windows import Windows

CALM = 4 / 255  # the mean step between neighbouring pixels of a block
ENOUGH = 0.15  # the share of calm blocks that needs no made-up ones
LEEWAY = (2 / 255) ** 2  # the squared drift that is hardly resisted


def lacks_calm(data: TrainingSet) -> bool:
    if data.geometry.scale > 1:
        return False  # an upscaler adds nothing to a calm region, whatever it has learned
    halved = (F.avg_pool2d(y, 2) for _, y in data.pairs(8))  # or a little noise would pass for texture
    steps = (y.diff(dim=2)[..., 1:].abs() + y.diff(dim=3)[..., 1:, :].abs() for y in halved)
    blocks = torch.cat([F.avg_pool2d(each.mean(1) / 2, 4, ceil_mode=True).flatten() for each in steps])
    return bool((blocks < CALM).float().mean() < ENOUGH)


class CalmExamples:
    """Made-up calm windows with the pretrained network's answers, which the fit is held to."""

    @torch.no_grad()
    def __init__(self, net: nn.Module, windows: Windows) -> None:
        """`windows` hold what the filter leaves of the answers, which tells how strong the noise may be."""
        x = windows.x
        tone, (contrast, noise) = x.mean((2, 3), keepdim=True), torch.rand(2, len(x), 1, 1, 1).to(x)
        calm = tone.lerp(F.avg_pool2d(x, 5, 1, 2, count_include_pad=False), 0.6 * contrast)
        self.x = (calm + (0.8 + noise) * windows.y.std() * torch.randn_like(x)).clamp(0, 1)
        self.y = net(self.x)

    def window(self) -> tuple[Tensor, Tensor]:
        chosen = int(torch.randint(len(self.x), ()))
        return self.x[chosen, None], self.y[chosen, None]


def drift(net: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    """The loss on a made-up window, on the scale of one real window's."""
    return (F.mse_loss(net(x.contiguous(memory_format=torch.channels_last)), y) + LEEWAY).log()
