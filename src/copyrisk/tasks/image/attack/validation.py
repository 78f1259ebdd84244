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

SHARES = (0.25, 0.5, 0.75, 1)  # of a fit's change to its starting weights, that may be kept


@dataclass
class Best(State):
    """The best copy so far, with its validation error."""

    error: float = math.inf
    weights: dict[str, Tensor] = field(default_factory=dict)
    share: float | None = None  # of the change to keep, once held-out images have shown it


class Validator:
    """Follows the network with a moving average. `fallback` is the best filter without a network.

    With `cautious`, the kept weights are drawn back toward those that the network has now.
    """

    def __init__(self, model: Corrected, fallback: Filter, check: Windows, budget: Budget, cautious: bool) -> None:
        self.model, self.fallback, self.check, self.budget = model, fallback, check, budget
        self.average: nn.Module = copy.deepcopy(model.net).eval().requires_grad_(False)
        self.start = copy.deepcopy(self.average) if cautious else None
        self.residuals = check.minus(model.base(check.x))  # what the network has to explain
        self.state = Best()
        self.pace = 0.0  # seconds for one pass over the validation blocks

    def guess(self, x: Tensor) -> Tensor:
        return self.average(x.contiguous(memory_format=torch.channels_last))

    @torch.no_grad()
    def revise(self, check: Windows, forget: bool) -> None:
        """Validate on other answers from now on. `forget` drops the errors so far, which no longer compare."""
        self.check, self.residuals = check, check.minus(self.model.base(check.x))
        if forget:
            self.state.error = math.inf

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
            best.error, best.weights = errors[trust], kept.state_dict()

    def kept(self) -> Corrected:
        kept = Corrected(copy.deepcopy(self.fallback), copy.deepcopy(self.average))
        kept.load_state_dict(self.state.weights)
        return kept

    @torch.no_grad()
    def settle_share(self) -> None:
        """Find how much to keep of the fit's change to its starting weights. Only new images can show that."""
        if self.start:
            self.state.share = min(SHARES, key=self._error_at)

    def _cautious_share(self) -> float:
        """Blocks of the very scenes that were trained on also reward what holds for those scenes alone.

        The less a fit has explained there, the more of its change is of that kind. So a restorer keeps the share of the
        error that it has removed. An upscaler's scenes differ less, and it keeps all once it has halved the size of its
        errors. Either keeps at least half.
        """
        if self.start is None:
            return 1
        gain = self._error_at(0) / self._error_at(1)
        return min(max(math.log(gain, 4) if self.fallback.scale > 1 else 1 - 1 / gain, 0.5), 1)

    def _error_at(self, share: float) -> float:
        return self.check.typical_error(self._drawn_back(share)(self.check.x))

    def _drawn_back(self, share: float) -> Corrected:
        kept = self.kept()
        if self.start:
            _move(kept.net, self.start, 1 - share)
        return kept

    @torch.no_grad()
    def best(self, views: list[int]) -> Corrected:
        """Each view costs a pass whenever the copy is used, so a new network gets more only where they help.

        A pretrained one gets all unless they clearly hurt. They gain up to 0.5 dB on other scenes, even where the
        query's own is too calm to show it.
        """
        best = self._drawn_back(self.state.share or self._cautious_share())
        best.views = ()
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
