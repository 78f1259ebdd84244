"""What the fast recipe's students have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import nn

from copyrisk.attacks.budget import Budget
from copyrisk.tasks.image.networks.blueprint import Blueprint


@dataclass(frozen=True)
class Trained:
    model: nn.Module
    blueprint: Blueprint
    account: str  # of what it is, for the report


class Student(ABC):
    """It may be trained twice: briefly in a race with others, and then for the rest of the budget if it has won."""

    name: str  # of its checkpoints
    title: str  # in the report
    trial_share = 0.1  # of a rung's budget
    allowance = 0.0  # dB that are added to its trial's score, since a trial flatters some students

    @property
    @abstractmethod
    def current(self) -> Trained | None:
        """What it has to show so far."""

    @abstractmethod
    def train(self, budget: Budget, share: float, final: bool) -> None:
        """Go on for this share of what is left. The `final` training releases the held-out answers before it ends."""

    def part(self, final: bool) -> str:
        return self.name if final else f"{self.name}-trial"
