"""Where a fit begins: which pretrained network, if any, and on top of which linear filter."""

import copy

import torch
from torch import Tensor

from copyrisk.tasks.image.attack.least_squares import refitted
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.attack.windows import Sampler, Windows
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import REACH, Filter, classical
from copyrisk.tasks.image.networks.pretrained import starts_for
from copyrisk.tasks.image.networks.unet import UNet

# A filter fitted to one scene often fails on the next, so it must cut the error to this share to be used.
# The bar is higher where the pretrained network helps, since that carries over to other scenes well.
CLEARLY, CLEARLY_IF_RESTORING = 0.7, 0.2


@torch.no_grad()
def best_pretrained(data: TrainingSet, check: Windows) -> Corrected:
    models = [start.model(data.geometry).to(check.x.device) for start in starts_for(data.geometry)]
    if len(models) == 1:
        return models[0]
    # A specialist must show that the task is its own.
    typical = [check.typical_error(model(check.x)) for model in models]
    return models[1] if typical[1] < 0.97 * typical[0] else models[0]


@torch.no_grad()
def begin(
    model: Corrected, data: TrainingSet, sampler: Sampler, check: Windows, suited: bool = False
) -> tuple[Filter, bool]:
    """Set the model to the best start. Returns the best filter alone, and whether the task is a new one.

    With `suited`, the pretrained network is already known to help.
    """
    train = sampler.training(min(int(sampler.areas.sum()) // sampler.side**2 * 3, 32), edge=REACH)
    filters = [each.to(check.x.device) for each in classical(data.geometry, data.colour).values()]

    def errors(base: Filter, windows: Windows = check) -> Tensor:
        return windows.errors(base(windows.x))

    def beats(new: Tensor, old: Tensor, bar: float) -> bool:
        """A network that restores gives way only on the typical block too, and not for one odd texture."""
        typically = ((new + 1e-8) / (old + 1e-8)).log().mean().exp() < bar
        return bool(new.mean() < bar * old.mean() and (typically or not restores))

    def improved(base: Filter, train: Windows, check: Windows) -> Filter:
        refit = refitted(base, train, check)
        return refit if beats(errors(refit, check), errors(base, check), clearly) else base

    left = check.minus(model.net(check.x)) if isinstance(model.net, UNet) else check
    # It is enough that it helps a good part of the blocks: an odd texture can defeat it in the rest.
    restores = suited or bool((errors(filters[0], left) < 0.8 * errors(filters[0])).float().mean() >= 0.3)
    clearly = CLEARLY_IF_RESTORING if restores else CLEARLY
    plain = min(filters, key=lambda each: float(errors(each).mean()) * (0.9 if each is filters[0] else 1))
    fallback = improved(plain, train, check)
    model.base = copy.deepcopy(fallback)
    if not isinstance(model.net, UNet):
        return fallback, True
    base = improved(filters[0], train.minus(model.net(train.x)), left)
    if beats(errors(fallback), errors(base, left), clearly if base is filters[0] else 1):
        for tensor in model.net.head.parameters():
            tensor.zero_()
        return fallback, True
    model.base, fallback.edges = base, base.edges
    # Any upscaler has more in common with the pretrained one than one scene can teach.
    return fallback, not ((restores or data.geometry.scale > 1) and base is filters[0])
