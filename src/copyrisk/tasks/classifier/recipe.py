"""What the built-in recipes for classifiers share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.pool import Pool
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.public.models import PublicModels
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.networks.committee import Committee


@dataclass(frozen=True, kw_only=True)
class FittedClassifier(Fitted):
    model: Committee
    blueprint: dict[str, Any]  # JSON, from which the recipe's `build` makes the model again
    classes: list[str]  # the name of each output
    random_queries: int | None  # how many of the queries were random, unless another fit chose them
    # Rows of its answers, and the class that it gives each without having learned from that answer.
    held_out: tuple[Tensor, Tensor] | None = None


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(Recipe):
    public: PublicModels | None = None

    sees_scores: ClassVar[bool] = True

    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> FittedClassifier:
        return self.fit(Job(oracle, pool, budget.first_fit.rows if budget.first_fit else None), budget)

    @abstractmethod
    def fit(self, job: Job, budget: Budget) -> FittedClassifier: ...

    @staticmethod
    @abstractmethod
    def build(blueprint: dict[str, Any]) -> Committee:
        """Make the model offline, ready for its weights."""
