"""Augmentations that assume nothing.

A network that was fitted without any is tried on changed validation blocks, and each change that
it cannot follow is dropped. An asymmetry too faint to show there does less harm, since the
network is told how each window was changed, and can learn to use that.
"""

import copy
from collections.abc import Callable, Collection

import torch
from torch import Tensor

from copyrisk.attacks.budget import Fitting
from copyrisk.tasks.image.attack.validation import Keeper
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.unet import CODE
from copyrisk.tasks.image.networks.views import FLIP, MIRROR, SPREAD, TRANSPOSE, turn

# In the order of their places in the code.
TURNS = ("mirroring", "flipping", "transposing")
AUGMENTATIONS = (*TURNS, "negatives", "brightness shifts")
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


def random_code(count: int, active: Collection[str]) -> Tensor:
    code = torch.rand(count, CODE)
    code[:, :4] = code[:, :4].round()
    code[:, 4] = 2 * code[:, 4] - 1
    return code * torch.tensor([name in active for name in AUGMENTATIONS] + [False] * (CODE - 5))


def that_hold(net: Callable[[Tensor], Tensor], windows: Windows, active: Collection[str]) -> list[str]:
    usual = windows.error(net(windows.x))

    def holds(name: str) -> bool:
        code = torch.zeros(len(windows.x), CODE)
        code[:, AUGMENTATIONS.index(name)] = 1
        changed = apply_code(windows, code)
        return changed.error(net(changed.x)) <= ASYMMETRY[name] * usual

    return list(filter(holds, active))


def views_of(active: Collection[str]) -> list[int]:
    """Up to four views that differ as much as the trained ones allow."""
    bits = zip(TURNS, (MIRROR, FLIP, TRANSPOSE), strict=True)
    barred = sum(bit for name, bit in bits if name not in active)
    return [view for view in (*SPREAD, MIRROR, FLIP, TRANSPOSE) if not view & barred][:4]


class Augmenter:
    """Decides from the pair which augmentations hold. Its state is in the fit's memo.

    A network fitted without augmentation also learns the grain of its one scene, which looks like an
    asymmetry. So after the start, it is tried again only if a plain spell halves its error. Otherwise the
    spell is undone.
    """

    def __init__(self, fitting: Fitting, keeper: Keeper, offered: Collection[str]) -> None:
        self.fitting, self.keeper, self.offered = fitting, keeper, offered

    @property
    def kept(self) -> list[str]:
        return list(self.fitting.memo.get("kept", ()))

    @torch.no_grad()
    def active(self, done: float) -> list[str]:
        """Those for the next step."""
        memo, guess, left = self.fitting.memo, self.keeper.guess, self.keeper.left
        if "kept" not in memo:
            memo["kept"] = that_hold(guess, left[:16], self.offered)
        if not self.kept or done < PLAIN_SPELL[0] or memo.get("tried"):
            return self.kept
        if "before" not in memo:
            memo["before"] = left.error(guess(left.x)), copy.deepcopy(self.keeper.model.net.state_dict())
            memo["until"] = self.fitting.step + PLAIN_STEPS
        if done < PLAIN_SPELL[1 if self.fitting.step >= memo["until"] else 2]:
            return []
        error, weights = memo.pop("before")
        if left.error(guess(left.x)) < error / 2:
            memo["kept"] = that_hold(guess, left[:16], self.kept)
        else:
            for net in (self.keeper.model.net, self.keeper.average):
                net.load_state_dict(weights)
        memo["tried"] = True
        return self.kept
