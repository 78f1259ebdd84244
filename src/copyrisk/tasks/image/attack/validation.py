"""Keeps the best copy of a fit, as far as validation can tell."""

import copy
import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from copyrisk.attacks.budget import Budget, State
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


@dataclass
class Best(State):
    """The best copy so far, with its validation error and that of the first."""

    error: float = math.inf
    first_error: float | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)


class Validator:
    """Follows the network with a moving average. `fallback` is the best filter without a network.

    With `pretrained`, the kept weights are drawn back toward those that the network has now.
    """

    def __init__(
        self, model: Corrected, fallback: Filter, check: Windows, budget: Budget, pretrained: bool, narrow: bool
    ) -> None:
        self.model, self.fallback, self.check, self.budget = model, fallback, check, budget
        self.average: nn.Module = copy.deepcopy(model.net).eval().requires_grad_(False)
        self.start = copy.deepcopy(self.average) if pretrained else None
        self.residuals = check.minus(model.base(check.x))  # what the network has to explain
        self.narrow, self.state = narrow, Best()
        self.pace = 0.0  # seconds for one pass over the validation blocks

    @property
    def gain(self) -> float:
        """How many times smaller the best error is than the first."""
        return (self.state.first_error or 0) / self.state.error if self.state.error else 1

    def guess(self, x: Tensor) -> Tensor:
        return self.average(x.contiguous(memory_format=torch.channels_last))

    @torch.no_grad()
    def revise(self, check: Windows, forget: bool) -> None:
        """Validate on other answers from now on. `forget` drops the errors so far, which no longer compare."""
        self.check, self.residuals = check, check.minus(self.model.base(check.x))
        if forget:
            self.state.error = math.inf
            if self.start:
                self.state.first_error = self.residuals.error(self.start(check.x))

    def follow(self) -> None:
        """Update the moving average, which spans about 4 % of the steps so far."""
        if self.budget.step % 4 == 0:
            _move(self.average, self.model.net, 1 / (1 + self.budget.step / 100))

    @torch.no_grad()
    def validate(self) -> None:
        """Blend the average with the fallback as far as that helps, and keep it if it is the best so far."""
        began, check, best = self.budget.elapsed, self.check, self.state
        linear, corrected = self.fallback(check.x), self.model.base(check.x) + self.guess(check.x)
        self.pace = self.budget.elapsed - began
        errors = {trust / 8: check.error(linear.lerp(corrected.nan_to_num(), trust / 8)) for trust in range(9)}
        trust = min(errors, key=errors.__getitem__)
        if errors[trust] < best.error:
            kept = Corrected(copy.deepcopy(self.fallback), copy.deepcopy(self.average), trust=trust)
            kept.base.weight.lerp_(self.model.base.weight, trust)
            kept.base.bias.lerp_(self.model.base.bias, trust)
            best.first_error = errors[trust] if best.first_error is None else best.first_error
            if self.start and best.first_error:
                removed = 1 - errors[trust] / best.first_error
                share = share_kept(removed, self.narrow, self.fallback.scale > 1, self.budget.step)
                _move(kept.net, self.start, 1 - share)
            best.error, best.weights = errors[trust], kept.state_dict()
        self.budget.snapshot(best.weights)

    @torch.no_grad()
    def best(self, views: list[int]) -> Corrected:
        """Each view costs a pass whenever the copy is used, so a new network gets more only where they help.

        A pretrained one gets all unless they clearly hurt. They gain up to 0.5 dB on other scenes, even where the
        query's own is too calm to show it.
        """
        best = Corrected(self.fallback, self.average, views=())
        best.load_state_dict(self.state.weights)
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
