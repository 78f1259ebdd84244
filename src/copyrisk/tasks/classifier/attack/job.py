"""What a classifier recipe is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from copyrisk.tasks.classifier.networks.committee import Committee


class Images(Protocol):
    """Images of one shape. They may be read from disk on demand, so hold few of them at a large size."""

    shape: tuple[int, int, int]  # channels, height and width

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Sequence[int]) -> Tensor:
        """uint8 N×C×H×W."""
        ...


@dataclass(frozen=True)
class Answered:
    """All that has been bought, in order. Classes are numbered from 0, and later answers may add more."""

    images: Images
    sources: Tensor  # each query's index in the pool, or -1 if the attack made it
    labels: Tensor  # the winning classes
    probabilities: Tensor | None  # N×classes, if the target gives scores; 0 outside a top-k list
    classes: int


class Oracle(Protocol):
    """The ledger as an attack sees it. A resumed run begins with answers already there.

    The fit's clock stands still while the target is being waited for.
    """

    budget: int

    def __len__(self) -> int:
        """How many answers have been bought."""
        ...

    def ask(self, indices: Sequence[int]) -> None:
        """Buy answers to these pool images."""
        ...

    def ask_made(self, images: Tensor) -> None:
        """Buy answers to images of the attack's own making: uint8 N×C×H×W, in the pool's shape."""
        ...

    def answered(self) -> Answered: ...


@dataclass(frozen=True)
class Job:
    pool: Images
    oracle: Oracle
    student: str | None = None


@dataclass(frozen=True)
class Fitted:
    """The recipe's `build(blueprint)` makes the model again offline, ready for its `state_dict`."""

    model: Committee
    blueprint: dict[str, Any]  # JSON
    student: str  # a short description
    notes: list[str] = field(default_factory=list)
