"""One rung's fit: a head in closed form, and then a network that is trained for as long as the budget allows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, scale_rates
from copyrisk.devices import current_device
from copyrisk.tasks.transfer.attack.examples import Examples
from copyrisk.tasks.transfer.copy import batch_size
from copyrisk.tasks.transfer.kept import Features
from copyrisk.tasks.transfer.measure import Link, Measure, linked
from copyrisk.tasks.transfer.networks.backbones import Backbone
from copyrisk.tasks.transfer.networks.blueprint import Blueprint
from copyrisk.tasks.transfer.networks.planes import PlaneStudent
from copyrisk.tasks.transfer.networks.vectors import VectorStudent

TRUSTS = (0, 0.25, 0.5, 0.75, 1)
WARM_STEPS = 10
OFFSETS = 0.1  # the weight of a map's mean error, beside that of its shape


@dataclass
class Fit(ABC):
    examples: Examples
    measure: Measure
    blueprint: Blueprint
    backbones: Sequence[Backbone]
    features: Features

    def __post_init__(self) -> None:
        self.device = current_device()
        self.student: PlaneStudent | VectorStudent

    @abstractmethod
    def fit_head(self) -> None:
        """Make `student`, with all but its refiner fitted."""

    @abstractmethod
    def optimisers(self) -> list[torch.optim.Optimizer]: ...

    @abstractmethod
    def training_loss(self) -> Tensor:
        """On a random batch."""

    @abstractmethod
    def held_out(self, row: int) -> tuple[Tensor, Tensor, Tensor]:
        """An answer's logits, with those of the head and of the refiner, neither of which has learned from it."""

    def in_units(self, logits: Tensor) -> Tensor:
        """From the logits that `held_out` gives to the student's own."""
        return logits

    def train(self, budget: Budget) -> None:
        net, optimisers = self.student.refiner, self.optimisers()
        self.student.train().backbones.eval()
        for done in budget.loop({"net": net, **{f"optimiser {n}": one for n, one in enumerate(optimisers)}}):
            net.zero_grad()
            self.training_loss().backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
            scale_rates(optimisers, min((budget.step + 1) / WARM_STEPS, 1 - done))
            for optimiser in optimisers:
                optimiser.step()
        self.student.eval()

    @torch.no_grad()
    def settle_trust(self) -> list[tuple[Tensor, Tensor]]:
        """Find how far the refiner helps. Returns the logits of each held-out answer, and the student's for it."""
        self.student.trust.fill_(1)
        found = [[part.nan_to_num() for part in self.held_out(row)] for row in self.examples.held]
        losses = {
            trust: sum(
                float(loss(head.lerp(refined, trust)[None], own[None], self.measure.link))
                for own, head, refined in found
            )
            for trust in TRUSTS
        }
        trust = min(TRUSTS, key=losses.__getitem__) if found else self.untested_trust
        self.student.trust.fill_(trust)
        self.student.refines = self.blueprint.refines = trust > 0
        return [(own, self.in_units(head.lerp(refined, trust))) for own, head, refined in found]

    untested_trust = 0.0  # in a refiner for which no answer could be held out

    def features_of(self, rows: range, backbone: Backbone) -> list[Tensor]:
        """In batches."""
        size = batch_size(self.examples.inputs.size)
        batches = (self.examples.images(rows[start : start + size]) for start in range(0, len(rows), size))
        return [self.features.of(backbone, x.to(self.device)).cpu() for x in batches]


def loss(logits: Tensor, wanted: Tensor, link: Link) -> Tensor:
    """`wanted` are logits too."""
    if link == "identity" and logits.ndim == 4:  # An offset that is the same all over a map is mostly recall.
        variance, mean = torch.var_mean(logits - wanted, (2, 3), correction=0)
        return (variance + OFFSETS * mean.square()).mean()
    if link == "identity":
        return F.mse_loss(logits, wanted)
    cross_entropy = F.cross_entropy if link == "softmax" else F.binary_cross_entropy_with_logits
    return cross_entropy(logits, linked(wanted, link))
