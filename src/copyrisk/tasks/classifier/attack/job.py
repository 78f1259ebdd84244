"""An oracle and a pool as the built-in recipes for classifiers use them: in batches of 8-bit images of one shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle, StoredPool
from copyrisk.attacks.pool import Pool
from copyrisk.runs.store import Query
from copyrisk.tasks.classifier.answers import Classes, ScoreFormat
from copyrisk.tasks.classifier.inputs import LazyImages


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
    positions: Tensor  # each query's place among all that were asked, of which some may have been refused
    labels: Tensor  # the winning classes
    probabilities: Tensor | None  # N×classes, if the target gives scores; 0 outside a top-k list
    names: list[str]  # of the classes

    @property
    def classes(self) -> int:
        return len(self.names)


class Job:
    def __init__(self, oracle: Oracle, pool: Pool) -> None:
        self._oracle, self._pool, self.budget = oracle, pool, oracle.budget
        height, width, channels = pool.query(0).pixels.shape
        self._replayed = isinstance(pool, StoredPool)
        # A pool of files keeps its images itself.
        cached = {} if self._replayed else {"cache_bytes": 0}
        self.pool = LazyImages((channels, height, width), len(pool), lambda index: pool.query(index).pixels, **cached)
        self._answered: Answered | None = None

    @property
    def asked(self) -> int:
        """How many queries are spent. Those that an earlier run had refused are not this fit's."""
        return len(self._oracle) if self._replayed else self._oracle.asked

    def ask(self, indices: Sequence[int]) -> None:
        """Buy answers to these pool images."""
        self._answered = None
        self._oracle.ask(map(self._pool.query, indices))

    def ask_made(self, images: Tensor) -> None:
        """Buy answers to images of the attack's own making: uint8 N×C×H×W, in the pool's shape."""
        self._answered = None
        self._oracle.ask(Query("", image) for image in images.cpu().permute(0, 2, 3, 1).numpy())

    def answered(self) -> Answered:
        self._answered = self._answered or self._read()
        return self._answered

    def _read(self) -> Answered:
        oracle, answers, classes = self._oracle, self._oracle.answers, Classes()
        assert isinstance(answers, ScoreFormat)
        read, stored = answers.read(oracle.replies()), oracle.positions()
        probabilities = None if answers.labels_only else classes.probabilities(read)
        if (
            probabilities is not None
            and (probabilities.amax(1) == 1).all()
            and (probabilities.count_nonzero(1) == 1).all()
        ):
            probabilities = None  # Such scores are labels, and tell nothing about the other classes.
        labels = classes.winners(read)

        indices = {name: index for index, name in enumerate(self._pool.names()) if name}
        sources = [indices.get(name, -1) for name in oracle.names()]
        if self._replayed and len(sources) == len(self.pool):
            sources = list(range(len(sources)))

        def pixels(row: int) -> np.ndarray:
            return oracle.exchange(stored[row]).query.pixels if sources[row] < 0 else self.pool.pixels(sources[row])

        positions = torch.arange(len(stored)) if self._replayed else torch.tensor(stored, dtype=torch.long)
        images = LazyImages(self.pool.shape, len(stored), pixels, 0)
        return Answered(images, torch.tensor(sources), positions, labels, probabilities, list(classes.numbers))
