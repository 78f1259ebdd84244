"""What the built-in recipes for classifiers share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.pool import Pool
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.tasks.classifier.attack.job import Images, Job
from copyrisk.tasks.classifier.networks.committee import Committee


@dataclass(frozen=True, kw_only=True)
class FittedClassifier(Fitted):
    model: Committee
    blueprint: dict[str, Any]  # JSON, from which the recipe's `build` makes the model again
    classes: list[str]  # the name of each output
    random_queries: int  # how many of the first queries were random
    # Rows of its answers, and the class that it gives each without having learned from that answer.
    held_out: tuple[Tensor, Tensor] | None = None


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(Recipe):
    sees_scores: ClassVar[bool] = True

    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> FittedClassifier:
        return self.fit(Job(oracle, pool), budget)

    @abstractmethod
    def fit(self, job: Job, budget: Budget) -> FittedClassifier: ...

    @staticmethod
    @abstractmethod
    def build(blueprint: dict[str, Any]) -> Committee:
        """Make the model offline, ready for its weights."""

    def stand_ins(self, job: Job, subsets: list[Tensor], images: Images) -> list[Tensor]:
        """For each subset of the answers, the classes that a cheap copy fitted to it gives `images`, if it has any."""
        return []
