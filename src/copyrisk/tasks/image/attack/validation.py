"""Keeps the best copy of a fit, as far as validation and caution can tell."""

import copy

import torch
from torch import Tensor, nn

from copyrisk.attacks.budget import Fitting
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.linear import Filter


def share_kept(removed: float, narrow: bool, enlarges: bool, steps: int) -> float:
    """How much to keep of a fit's change to the pretrained weights, given the share of the error that it removed.

    Validation blocks come from the query's own scene, so they reward what holds for that scene alone. The
    less a fit has explained, the more of its change is of that kind. A `narrow` query has the most to
    forget: one that is all texture, or one to restore in colour, as a scene shows few colours. A stronger pull
    gains 0.5 dB there, and loses as much elsewhere. An upscaler can halve its error on one scene and gain
    nothing on others, though not in a few `steps`.
    """
    if enlarges:
        return min(max(2.4 * removed**3, 1 - steps / 600, 0.4), 1)
    return min(max(removed + 0.05, 0.5) if narrow else max(1.5 * removed, 0.4), 1)


class Keeper:
    """Follows the network with a moving average. `fallback` is the best filter without a network."""

    def __init__(
        self, model: Corrected, fallback: Filter, check: Windows, fitting: Fitting, cautious: bool, narrow: bool
    ) -> None:
        self.model, self.fallback, self.check, self.fitting = model, fallback, check, fitting
        self.average: nn.Module = copy.deepcopy(model.net).eval().requires_grad_(False)
        self.start = copy.deepcopy(self.average) if cautious else None
        self.left = check.minus(model.base(check.x))
        self.narrow = narrow
        self.pace = 0.0  # seconds for one pass over the validation blocks

    @property
    def gain(self) -> float:
        """How many times smaller the best error is than the first."""
        memo = self.fitting.memo
        return float(memo["first error"] / memo["error"]) if memo["error"] else 1

    def guess(self, x: Tensor) -> Tensor:
        return self.average(x.contiguous(memory_format=torch.channels_last))

    @torch.no_grad()
    def revise(self, check: Windows, anew: bool) -> None:
        """Validate on other answers from now on. `anew` forgets the errors so far, which no longer compare."""
        self.check, self.left = check, check.minus(self.model.base(check.x))
        if anew:
            del self.fitting.memo["error"]
            if self.start:
                self.fitting.memo["first error"] = self.left.error(self.start(check.x))

    def follow(self) -> None:
        if self.fitting.step % 4 == 0:
            _move(self.average, self.model.net, 1 / (1 + self.fitting.step / 100))  # recalls 4 % of the steps

    @torch.no_grad()
    def validate(self) -> None:
        """Blend the average with the fallback as far as that helps, and keep it if it is the best so far."""
        began, check, memo = self.fitting.seconds, self.check, self.fitting.memo
        safe, bold = self.fallback(check.x), self.model.base(check.x) + self.guess(check.x)
        self.pace = self.fitting.seconds - began
        errors = {trust / 8: check.error(safe.lerp(bold.nan_to_num(), trust / 8)) for trust in range(9)}
        trust = min(errors, key=errors.__getitem__)
        if errors[trust] < memo.get("error", torch.inf):
            kept = Corrected(copy.deepcopy(self.fallback), copy.deepcopy(self.average), trust=trust)
            kept.base.weight.lerp_(self.model.base.weight, trust)
            kept.base.bias.lerp_(self.model.base.bias, trust)
            first = memo.setdefault("first error", errors[trust])
            if self.start and first:
                share = share_kept(1 - errors[trust] / first, self.narrow, self.fallback.scale > 1, self.fitting.step)
                _move(kept.net, self.start, 1 - share)
            memo.update(error=errors[trust], best=kept.state_dict())
        self.fitting.snapshot(memo["best"])

    @torch.no_grad()
    def best(self, views: list[int]) -> Corrected:
        """Each view costs a pass whenever the copy is used, so a new network gets more only where they help.

        A pretrained one gets all unless they clearly hurt. They gain up to 0.5 dB on other scenes, even where the
        query's own is too calm to show it.
        """
        best = Corrected(self.fallback, self.average, views=())
        best.load_state_dict(self.fitting.memo["best"])
        if best.trust:
            x, total, costs = self.check.x, 0, {}
            for count, view in enumerate(views, 1):
                best.views = (view,)
                total += best(x)
                costs[count] = self.check.error(total / count) * count ** (-0.2 if self.start else 0.01)
            best.views = tuple(views[: min(costs.keys() - {3}, key=costs.__getitem__)])
        return best


@torch.no_grad()
def _move(net: nn.Module, toward: nn.Module, share: float) -> None:
    for own, other in zip(net.parameters(), toward.parameters(), strict=True):
        own.lerp_(other, share)
    for kept, buffer in zip(net.buffers(), toward.buffers(), strict=True):
        kept.copy_(buffer)
