"""The first paper's virtual staining targets: a U-Net from one channel to another, with either of two losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.devices import current_device
from copyrisk.errors import InputError
from copyrisk.images.pairs import match_pairs
from copyrisk.images.pixels import Pixels, Ranges, size_text, with_channels
from copyrisk.images.sources import Entry, Source
from copyrisk.papers.single_query.networks.pix2pix import WIDTH, pix2pix
from copyrisk.progress import FITTING, Progress
from copyrisk.tasks.dataset import common_channels
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.views import turn
from copyrisk.tensors import to_tensor

STEPS, BATCH, CROP = 2000, 4, 256
LEAST_SIDE = 32  # the critic halves three times, and then trims two pixels
# pix2pix weighs its pixel loss by 100, in a range twice as wide as ours.
PIXEL_WEIGHT = 100 * 2**2
RATE = 0.016  # over the width: near pix2pix's 2e-4 at its own width, and higher for a narrow network in a short run


class Critic(nn.Module):
    """pix2pix's 70×70 PatchGAN, which judges an output beside its input."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList([nn.Sequential(nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2))])
        for n, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
            layer = nn.Conv2d(n, 2 * n, 4, stride, 1, bias=False)
            self.stages.append(nn.Sequential(layer, nn.BatchNorm2d(2 * n), nn.LeakyReLU(0.2)))
        self.last = nn.Conv2d(8 * width, 1, 4, 1, 1)

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, list[Tensor]]:
        """For each patch, the logit that it is real. Also the features that led there."""
        features = [2 * torch.cat([x, y], 1) - 1]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return self.last(features[-1]), features[1:]


class Adversary:
    """The paper's "pix2pix" loss. Its perceptual term is on the critic's features, so nothing is downloaded."""

    def __init__(self, geometry: Geometry, width: int) -> None:
        self.critic = Critic(geometry.inputs + geometry.outputs, width).to(current_device())
        self.adam = torch.optim.Adam(self.critic.parameters(), 2e-4, betas=(0.5, 0.999))

    def loss(self, x: Tensor, y: Tensor, guess: Tensor) -> Tensor:
        """Train the critic for one step, and then let it judge `guess`."""
        (real, wanted), (fake, _) = self.critic(x, y), self.critic(x, guess.detach())
        self.adam.zero_grad()
        (F.softplus(-real) + F.softplus(fake)).mean().backward()
        self.adam.step()
        fake, found = self.critic(x, guess)
        perceptual = sum(F.l1_loss(a, b.detach()) for a, b in zip(found, wanted, strict=True))
        return PIXEL_WEIGHT * F.mse_loss(guess, y) + perceptual + F.softplus(-fake).mean()


def train_stain(
    pair: tuple[Source, Source],
    adversarial: bool,
    steps: int | None,
    width: int | None,
    rate: float | None,
    progress: Progress,
) -> tuple[nn.Module, Geometry]:
    inputs, outputs = _read(pair)
    geometry, steps, width = Geometry(inputs[0].shape[1], outputs[0].shape[1]), steps or STEPS, width or WIDTH
    model = pix2pix(geometry, width).to(current_device())
    adversary = Adversary(geometry, width) if adversarial else None
    adam = torch.optim.Adam(model.parameters(), rate or RATE / width, betas=(0.5, 0.999))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    both = [torch.cat(sides, 1) for sides in zip(inputs, outputs, strict=True)]
    side = min(CROP, *(length for image in both for length in image.shape[2:]))
    for step in range(steps):
        progress(FITTING, step / steps)
        batch = torch.cat([_crop(both[index], side) for index in torch.randint(len(both), (BATCH,)).tolist()])
        x, y = batch.to(current_device()).tensor_split([geometry.inputs], 1)
        loss = adversary.loss(x, y, model(x)) if adversary else F.mse_loss(model(x), y)
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
    return model, geometry


def _crop(image: Tensor, side: int) -> Tensor:
    """At a random place, and turned at random: under a microscope there is no up."""
    top, left, view = (int(torch.randint(n, ())) for n in (image.shape[2] - side + 1, image.shape[3] - side + 1, 8))
    return turn(image[..., top : top + side, left : left + side], view)


def _read(pair: tuple[Source, Source]) -> tuple[list[Tensor], list[Tensor]]:
    pairs = match_pairs(*pair)
    inputs, outputs = (_unit([entries[side] for entries in pairs]) for side in (0, 1))
    for (entry, _), x, y in zip(pairs, inputs, outputs, strict=True):
        if x.shape[:2] != y.shape[:2] or min(x.shape[:2]) < LEAST_SIDE:
            raise InputError(
                f"{entry.name} is {size_text(x)} and its output {size_text(y)}: "
                f"both must be of one size, at least {LEAST_SIDE}×{LEAST_SIDE}"
            )
    return list(map(to_tensor, inputs)), list(map(to_tensor, outputs))


def _unit(entries: list[Entry]) -> list[Pixels]:
    images = [entry.load() for entry in entries]
    channels, ranges = common_channels(images), Ranges.measure(images)
    return [ranges.to_unit(with_channels(image, channels, e.name)) for image, e in zip(images, entries, strict=True)]
