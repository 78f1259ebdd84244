"""What the built-in recipes for image-to-image models share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar

from torch import Tensor

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.pool import Pool
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.public.models import PublicModels
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Query
from copyrisk.settings import NO_DEFAULTS
from copyrisk.tasks.image.attack.queries import random_queries, telling_queries
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.dataset import ImagePool
from copyrisk.tasks.image.networks.blueprint import Blueprint

Clean = Callable[[Tensor, Tensor], Tensor]  # from a served answer and a guess, to what the model probably gave


@dataclass(frozen=True)
class Knowledge:
    """What an attacker knows of a defence. One who is given this searches the answers for nothing else."""

    mask: Callable[[int, int], Tensor] | None = None  # from an answer's height and width to a watermark's pixels
    clean: Clean | None = None


@dataclass(frozen=True, kw_only=True)
class FittedImages(Fitted):
    blueprint: Blueprint
    marked: float = 0  # the share of the first answer under a watermark that was found
    jpeg: int | None = None  # the quality, if JPEG was found

    def record(self, queries: int, budget: Budget) -> Draw:
        return super().record(queries, budget).model_copy(update={"marked": self.marked, "jpeg": self.jpeg})


@dataclass(frozen=True, kw_only=True)
class ImageRecipe(Recipe):
    """It chooses all its queries at once, and then fits."""

    knowledge: Knowledge | None = None
    public: PublicModels = field(default_factory=lambda: PublicModels([NO_DEFAULTS]))

    seeks_detail: ClassVar[bool] = False  # whether it prefers mosaics and detailed images to random ones
    searches: ClassVar[bool] = False  # whether it looks for a watermark and JPEG that it was not told of
    prefers_same: ClassVar[bool] = False  # whether its default student is the target's own architecture

    def opening(self, pool: Pool, budget: int) -> Iterator[Query]:
        assert isinstance(pool, ImagePool)
        yield from telling_queries(pool) if self.seeks_detail else random_queries(pool)

    def __call__(self, oracle: Oracle, pool: Pool, budget: Budget) -> FittedImages:
        with budget.paused():
            oracle.spend(islice(self.opening(pool, budget.queries), oracle.asked, None))
        return self.fit(TrainingSet.of(oracle, budget.folder), budget)

    @abstractmethod
    def fit(self, data: TrainingSet, budget: Budget) -> FittedImages: ...
