"""What a kind's measure must provide. The attack validates by the same code that scores the tests."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from copyrisk.runs.result import Estimate
from copyrisk.runs.verdict import Metric
from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores

Link = Literal["softmax", "sigmoid", "identity"]  # from logits to an answer


class Measure(ABC):
    """A *decision* is an answer in the form in which it is compared, such as a class number for each pixel."""

    link: ClassVar[Link] = "identity"
    scales_columns: ClassVar[bool] = False  # whether each column counts alike, whatever its spread

    @abstractmethod
    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Any:
        """Planes are brought to `size` first."""

    @abstractmethod
    def tally(self, truth: Any, guess: Any) -> Any:
        """The little that `scores` needs of two decisions on one image."""

    @abstractmethod
    def scores(self, tallies: Sequence[Any]) -> Scores: ...

    def compare(self, truths: Iterable[Any], guesses: Iterable[Any]) -> Scores:
        return self.scores(list(map(self.tally, truths, guesses)))


def linked(logits: Tensor, link: Link) -> Tensor:
    """For a batch."""
    return logits.softmax(1) if link == "softmax" else logits.sigmoid() if link == "sigmoid" else logits


def pooled(value: float, parts: NDArray[Any], wholes: NDArray[Any]) -> Scores:
    """Scores for a `value` that is the mean, over columns, of the sum of `parts` over the sum of `wholes`.

    Those have a row for each image. Each image gets the value plus its own influence on it, so that the mean of the
    scores is the value, and their spread gives its interval by the delta method.
    """
    parts, wholes = (np.reshape(each, (len(each), -1)).astype(float) for each in (parts, wholes))
    usual = np.maximum(wholes.mean(0), 1e-300)
    return Scores(value + ((parts - parts.mean(0) / usual * wholes) / usual).mean(1))


@dataclass(frozen=True)
class UpToOne(Metric):
    def interval(self, value: float, samples: ArrayLike) -> Estimate:
        found = super().interval(value, samples)
        return found if found.high is None else found.model_copy(update={"high": min(found.high, max(value, 1))})
