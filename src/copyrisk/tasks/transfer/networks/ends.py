"""What all students share, and the layers between their logits and the answers that others see."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.errors import InputError
from copyrisk.settings import Size
from copyrisk.tasks.transfer.measure import Link, linked

LEAST_CHANCE = 1e-7


class Student(nn.Module):
    """Its frozen `backbones` are most of its work, so a caller may keep their features and call `finish`."""

    def __init__(self, backbones: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(x, [backbone(x) for backbone in self.backbones])


class Constant(Student):
    logits: Tensor

    def __init__(self, logits: Tensor) -> None:
        super().__init__()
        self.register_buffer("logits", logits)

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        return self.logits.expand(len(x), *self.logits.shape)


class Answering(nn.Module):
    """A student that answers as the oracle does. Planes have the input's size, and a mask of two classes has one."""

    def __init__(self, student: Student, link: Link, size: Size) -> None:
        super().__init__()
        self.student, self.link, self.size = student, link, size

    def forward(self, x: Tensor) -> Tensor:
        logits = self.student(x)
        answer = linked(F.interpolate(logits, self.size, mode="bilinear") if logits.ndim == 4 else logits, self.link)
        return answer[:, 1:] if self.link == "softmax" and answer.shape[1] == 2 else answer


class FromAnswers(Student):
    """The reverse of `Answering`. With `logits`, the network gives those where the oracle gives chances."""

    def __init__(self, net: nn.Module, link: Link, columns: int, logits: bool = False) -> None:
        super().__init__()
        self.net, self.link, self.columns, self.logits = net, link, columns, logits

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        y = to_logits(self.net(x), self.link, self.logits)
        if self.link == "identity" and y.shape[1] != self.columns:
            raise InputError(f"the recipe's module gives {y.shape[1]} values where the target gives {self.columns}")
        missing = max(self.columns - y.shape[1], 0)  # Later answers may have brought new classes.
        return F.pad(y[:, : self.columns], [0, 0] * (y.ndim - 2) + [0, missing], value=-100)


def to_logits(y: Tensor, link: Link, already: bool) -> Tensor:
    """From a batch of chances, or of logits `already`. A mask's lone plane becomes two classes."""
    if link == "identity":
        return y
    if link == "softmax" and y.shape[1] > 1:
        return y if already else y.clamp(min=LEAST_CHANCE).log()
    odds = y if already else torch.logit(y, LEAST_CHANCE)
    return torch.cat([torch.zeros_like(odds), odds], 1) if link == "softmax" else odds


class Recombined(Student):
    """A public model whose planes are summed into the target's, as `weights` says."""

    weights: Tensor

    def __init__(self, model: nn.Module, weights: Tensor, link: Link) -> None:
        super().__init__([model])
        self.link = link
        self.register_buffer("weights", weights[..., None, None])

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        if self.link == "identity":
            return F.conv2d(features[0], self.weights)
        # The strongest of the planes that stand for a class decides, as it would in the public model's own mask.
        return (features[0][:, None] + self.weights.clamp(min=1e-30).log() * 100).amax(2)
