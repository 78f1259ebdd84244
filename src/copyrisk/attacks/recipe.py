"""What an attack is: it is handed an oracle, a pool and a budget, and returns a copy."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import nn

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.pool import Pool
from copyrisk.errors import InputError
from copyrisk.plugins import users_code
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Query


@dataclass(frozen=True)
class Validation:
    """A copy's score on each of some answers that it had not learned from, and that of the rung below's copy."""

    scores: Sequence[float]
    previous: Sequence[float] | None = None
    familiar: bool = False  # whether they are variations of images that it has learned from, and so may flatter it


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A trained network, with what the report says about it. A kind's own recipes may add to this."""

    model: nn.Module
    student: str
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    weakened: bool = False  # whether the attack lacked something that it normally has
    validation: Validation | None = None

    def record(self, queries: int, budget: Budget) -> Draw:
        """Its fidelity is filled in when the copy has been scored."""
        told: dict[str, Any] = {name: getattr(self, name) for name in ("student", "notes", "warnings", "weakened")}
        return Draw(fidelity=0, queries=queries, seconds=budget.elapsed, steps=budget.step, **told)


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    student: str | None = None
    architecture: Callable[[], nn.Module] | None = None  # makes a new, untrained network like the user's or target's
    knowledge: Any = None  # what an informed attacker knows of a defence, in its kind's own terms

    climbs: ClassVar[bool] = False  # whether it is fitted to more and more queries, each fit going on from the last
    first_rung: ClassVar[int] = 1
    # The budget of a single fit for which the user has given none. With neither, the recipe sets its own.
    seconds: ClassVar[float | None] = None
    steps: ClassVar[int | None] = None
    adaptive: ClassVar[bool] = False  # whether its choice of queries may depend on answers or on the budget

    def work(self, queries: int) -> int:
        """The steps of a rung, unless the user has said how long the climb may take."""
        return self.steps or 1

    def share(self, queries: int) -> float:
        """A rung's weight when the user's seconds or steps are divided."""
        return self.work(queries)

    def most_queries(self, seconds: float | None, steps: int | None) -> float:
        """How many answers it can make use of with the effort that the user has stated."""
        return math.inf

    def opening(self, pool: Pool, budget: int) -> Iterable[Query] | None:
        """Its queries in order, if it chooses them all at once. They are then checked before anything is sent."""
        return None

    def prepare(self, pool: Pool) -> None:
        """Do what is no part of a fit's time, such as downloading weights."""
        return

    @abstractmethod
    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> Fitted: ...


@dataclass(frozen=True, kw_only=True)
class FunctionRecipe(Recipe):
    """A user's function of an oracle, a pool and a budget, which returns a module."""

    name: str
    function: Callable[[Oracle, Pool, Budget], nn.Module]

    adaptive = True

    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> Fitted:
        with users_code(f"the recipe {self.name} failed"), _seeded(budget.seed):
            model = self.function(oracle, pool, budget)
        if not isinstance(model, nn.Module):
            raise InputError(f"the recipe {self.name} must return a torch.nn.Module, not {type(model).__name__}")
        if not len(oracle):
            raise InputError(f"the recipe {self.name} asked the oracle nothing, so its module is no copy")
        return Fitted(model=model.float().eval(), student=type(model).__name__)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A resumed recipe must choose the same queries again, whichever global generator it draws from."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
