"""What a recipe is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from copyrisk.tasks.image.copy import Blueprint
from copyrisk.tasks.image.networks.geometry import Geometry

Pair = tuple[Tensor, Tensor]  # a query and its answer, each 1×C×H×W
Mend = Callable[[Tensor, Tensor], Tensor]  # from a served answer and a guess, to what the model probably gave


def mean_colour(pairs: list[Pair]) -> Tensor:
    return torch.stack([y.mean((0, 2, 3)) for _, y in pairs]).mean(0)


@dataclass(frozen=True)
class Job:
    pairs: list[Pair]
    geometry: Geometry
    colour: Tensor  # the mean of the answers
    quantum: float  # the step between two stored values of an answer; 0 for floats, which are not clipped
    student: str | None = None
    own: nn.Module | None = None  # for the student `same`: the target's architecture, without its weights
    wary: bool = True  # whether to look for a watermark and JPEG; the paper's recipe never does
    # What an informed attacker knows of a defence.
    mark: Callable[[int, int], Tensor] | None = None  # from an answer's height and width to a watermark's mask
    mend: Mend | None = None


@dataclass(frozen=True)
class Fitted:
    model: nn.Module
    blueprint: Blueprint
    notes: list[str]
    marked: float = 0  # the share of the first answer under a watermark that was found
    jpeg: int | None = None  # the quality, if JPEG was found
