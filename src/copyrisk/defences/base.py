"""What a defence is, and who attacks one."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel
from torch import Tensor

# From a float N×C×H×W batch in [0, 1] and the model's answers to it, to the answers that are served.
DefenceFunction = Callable[[Tensor, Tensor], Tensor]


class Defence(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A built-in defence. Its fields are its settings, and the first line of its docstring is what `list` shows.

    Like a user's function, it draws any random numbers from PyTorch's global generator.
    """

    hinders: ClassVar[bool] = True  # whether it is meant to make a copy worse, and so is one of `all`

    @abstractmethod
    def __call__(self, image: Tensor, answer: Tensor) -> Tensor: ...

    def files(self) -> list[Path]:
        """Those that its settings name, whose contents are part of a run's identity."""
        return []


@dataclass(frozen=True)
class Attacker:
    """One way to fit a copy to defended answers."""

    description: str  # It completes the words "an attacker who", and steers nothing.
    repeats: int = 1  # It asks so many times fewer queries, each so many times, and averages the answers.
    undo: Callable[[Tensor], Tensor] | None = None  # what it makes of the served answers before the fit
    knowledge: Any = None  # what it tells the recipe
    hedges: bool = False  # whether a blend of its copy with the baseline is tried too
