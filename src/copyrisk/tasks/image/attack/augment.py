"""Augmentations that assume nothing.

A network that was fitted without any is tried on changed validation blocks, and each change that
it cannot follow is dropped. An asymmetry too faint to show there does less harm, since the
network is told how each window was changed, and can learn to use that.
"""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from copyrisk.attacks.budget import Budget, State
from copyrisk.tasks.image.attack.validation import Validator
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.unet import CODE
from copyrisk.tasks.image.networks.views import FLIP, MIRROR, SPREAD, TRANSPOSE, turn


class Change(IntEnum):
    """Each augmentation, numbered by its place in the code that tells the network what was done."""

    MIRRORING, FLIPPING, TRANSPOSING, NEGATIVES, BRIGHTNESS_SHIFTS = range(5)


AUGMENTATIONS = tuple(Change)
TURNS = AUGMENTATIONS[:3]
BRIGHTNESS = 0.15
# How much worse the network must do on a changed window for a symmetry to be false.
# A scene's own grain makes some difference to turning it, but none to its tones.
ASYMMETRY = dict(zip(AUGMENTATIONS, (2, 2, 2, 1.5, 1.5), strict=True))
PLAIN_SPELL = (0.26, 0.32, 0.48)  # fractions of the budget: its start, and its earliest and latest end
PLAIN_STEPS = 30  # that an asymmetry needs to show


def apply_code(windows: Windows, code: Tensor) -> Windows:
    planes = [windows.x, windows.y, windows.weight, windows.clipped]
    views = (code[:, :3] @ torch.tensor([MIRROR, FLIP, TRANSPOSE]).float()).long().tolist()
    x, y, weight, clipped = (torch.stack(list(map(turn, plane, views))) for plane in planes)
    negative, shift = code[:, 3:5].to(x.device, non_blocking=True).T[..., None, None, None]
    sign = 1 - 2 * negative
    return Windows(negative + sign * x + BRIGHTNESS * shift, sign * y, weight, sign * clipped)


def random_code(count: int, active: Collection[Change]) -> Tensor:
    code = torch.rand(count, CODE)
    code[:, :4] = code[:, :4].round()
    code[:, 4] = 2 * code[:, 4] - 1
    return code * torch.tensor([change in active for change in AUGMENTATIONS] + [False] * (CODE - 5))


def that_hold(net: Callable[[Tensor], Tensor], windows: Windows, active: Collection[Change]) -> list[Change]:
    usual = windows.error(net(windows.x)) if active else 0

    def holds(change: Change) -> bool:
        code = torch.zeros(len(windows.x), CODE)
        code[:, change] = 1
        changed = apply_code(windows, code)
        return changed.error(net(changed.x)) <= ASYMMETRY[change] * usual

    return list(filter(holds, active))


def views_of(active: Collection[Change]) -> list[int]:
    """Up to four views that differ as much as the trained ones allow."""
    bits = zip(TURNS, (MIRROR, FLIP, TRANSPOSE), strict=True)
    barred = sum(bit for change, bit in bits if change not in active)
    return [view for view in (*SPREAD, MIRROR, FLIP, TRANSPOSE) if not view & barred][:4]


@dataclass
class Augmentation(State):
    kept: list[int]  # by their places in the code
    settled: bool = False  # whether the plain spell is over
    # From the start of the plain spell: the error, the weights, and the step from which the spell may end.
    before: tuple[float, dict[str, Tensor], int] | None = None


class Augmenter:
    """Decides from the answers which augmentations hold, and whether they pay, by a spell of training without them.

    On `new_images`, all are dropped if that spell gains more than averaging their views does. Blocks of the training
    images cannot show that, since a network fitted without augmentation also learns the grain of its one scene. There,
    the augmentations are only tried again, if the spell halves the error. A spell that changes nothing is undone.
    """

    def __init__(self, budget: Budget, validator: Validator, offered: Collection[Change], new_images: bool) -> None:
        self.budget, self.validator, self.new_images = budget, validator, new_images
        with torch.no_grad():
            self.state = Augmentation(list(map(int, that_hold(validator.guess, validator.residuals[:16], offered))))

    @property
    def kept(self) -> list[Change]:
        return list(map(Change, self.state.kept))

    @torch.no_grad()
    def active(self, done: float) -> list[Change]:
        """Those for the next step."""
        state, guess, residuals = self.state, self.validator.guess, self.validator.residuals
        if not self.kept or done < PLAIN_SPELL[0] or state.settled:
            return self.kept
        if state.before is None:
            weights = copy.deepcopy(self.validator.model.net.state_dict())
            state.before = self._error(), weights, self.budget.step + PLAIN_STEPS
        error, weights, until = state.before
        if done < PLAIN_SPELL[1 if self.budget.step >= until else 2]:
            return []
        if self.new_images and residuals.typical_error(guess(residuals.x)) < error:
            state.kept = []
        elif not self.new_images and self._error() < error / 2:
            state.kept = list(map(int, that_hold(guess, residuals[:16], self.kept)))
        else:
            for net in (self.validator.model.net, self.validator.average):
                net.load_state_dict(weights)
        state.settled, state.before = True, None
        return self.kept

    def _error(self) -> float:
        validator, residuals = self.validator, self.validator.residuals
        if not self.new_images:
            return residuals.error(validator.guess(residuals.x))
        averaged = Corrected(validator.model.base, validator.average, views_of(self.kept))
        return residuals.typical_error(averaged.correction(residuals.x))
