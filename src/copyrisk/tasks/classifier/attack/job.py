"""An oracle and a pool as the built-in recipes for classifiers use them: in batches of 8-bit images of one shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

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
    complete: bool = False  # whether every answer has a score for each of them, so that there are no others

    @property
    def classes(self) -> int:
        return len(self.names)

    def classes_among(self, count: int) -> int:
        """How many were known after so many answers."""
        if self.complete or self.probabilities is None:
            return self.classes if self.complete else int(self.labels[:count].max()) + 1
        return int(self.probabilities[:count].nonzero()[:, 1].max()) + 1

    def with_classes(self, more: Iterable[str]) -> "Answered":
        """The same answers, among classes that none of them has named too."""
        names = list(dict.fromkeys([*self.names, *more]))
        scores = None if self.probabilities is None else F.pad(self.probabilities, [0, len(names) - self.classes])
        return replace(self, probabilities=scores, names=names)


class Job:
    def __init__(self, oracle: Oracle, pool: Pool, rows: Sequence[int] | None = None) -> None:
        """Where the pool is another fit's queries, `rows` are those of them that this oracle has answers to."""
        self._oracle, self._pool, self._rows, self.budget = oracle, pool, rows, oracle.budget
        height, width, channels = pool.query(0).pixels.shape
        self.replayed = isinstance(pool, StoredPool)
        # A pool of files keeps its images itself.
        cached = {} if self.replayed else {"cache_bytes": 0}
        self.pool = LazyImages((channels, height, width), len(pool), lambda index: pool.query(index).pixels, **cached)
        self._answered: Answered | None = None

    @property
    def asked(self) -> int:
        """How many queries are spent. Those that an earlier run had refused are not this fit's."""
        if self.replayed:
            return len(self._oracle)
        # A run that was begun with other rungs may hold more than this one sees.
        return min(self._oracle.asked, max(self.budget, *(last + 1 for last in self._oracle.positions()[-1:]), 0))

    def ask(self, images: Iterable[int | Tensor]) -> None:
        """Buy answers to pool images by their index, and to made ones as uint8 C×H×W in the pool's shape."""
        self._answered = None
        self._oracle.ask(
            self._pool.query(each) if isinstance(each, int) else Query("", each.permute(1, 2, 0).numpy())
            for each in images
        )

    def answered(self) -> Answered:
        self._answered = self._answered or self._read()
        return self._answered

    def _read(self) -> Answered:
        oracle, answers, classes = self._oracle, self._oracle.answers, Classes()
        assert isinstance(answers, ScoreFormat)
        read, stored = answers.read(oracle.replies()), oracle.positions()
        probabilities = None if answers.labels_only else classes.probabilities(read)
        listed = {0 if one.scores is None else len(one.scores) for one in read}
        complete = probabilities is not None and listed == {len(classes.numbers)} != {1}
        if (
            probabilities is not None
            and (probabilities.amax(1) == 1).all()
            and (probabilities.count_nonzero(1) == 1).all()
        ):
            probabilities = None  # Such scores are labels, and tell nothing about the other classes.
        labels = classes.winners(read)

        indices = {name: index for index, name in enumerate(self._pool.names()) if name}
        sources = [indices.get(name, -1) for name in oracle.names()]
        if self.replayed:
            sources = list(self._rows if self._rows and len(self._rows) < len(self.pool) else range(len(sources)))

        def pixels(row: int) -> np.ndarray:
            return oracle.exchange(stored[row]).query.pixels if sources[row] < 0 else self.pool.pixels(sources[row])

        positions = torch.arange(len(stored)) if self.replayed else torch.tensor(stored, dtype=torch.long)
        images = LazyImages(self.pool.shape, len(stored), pixels, 0)
        return Answered(
            images, torch.tensor(sources), positions, labels, probabilities, list(classes.numbers), complete
        )
