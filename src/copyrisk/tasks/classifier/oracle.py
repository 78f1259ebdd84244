"""The ledger as a classifier's attack sees it."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels
from copyrisk.images.uniform import LazyImages
from copyrisk.runs.store import Query, Store
from copyrisk.tasks.classifier.answers import predictions, tabulate
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.dataset import Supply, stored_uniform

MADE = ""  # the name of a query that the attack made, which no image of the user's can have


class LedgerOracle:
    """Without a `supply`, as with `--reuse`, the stored queries are the whole pool and the whole budget."""

    def __init__(self, store: Store, part: str, scores: bool, supply: Supply | None) -> None:
        self._store, self._part, self._scores, self._supply = store, part, scores, supply
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        self.budget = supply.budget if supply else store.answered(part)
        shape = stored_uniform(store).shape
        self._stored = LazyImages(shape, self.budget, lambda position: store.query(part, position).pixels)
        self.pool = supply.pool if supply else self._stored
        self._sources = list(range(self.budget))
        if supply:
            indices = {name: index for index, name in enumerate(supply.names)}
            self._sources = [indices.get(name, -1) for name in store.names(part)]
            supply.ledger.buy(part, "Sending queries")  # those that an interrupted run had planned
        self._answers = predictions(store, part)
        self._table: tuple[list[str], Tensor, Tensor | None] | None = None

    def __len__(self) -> int:
        return len(self._answers)

    def ask(self, indices: Sequence[int]) -> None:
        chosen, names = np.asarray(indices).tolist(), self._supply.names if self._supply else []
        self._buy((Query(names[index], self.pool.pixels(index)) for index in chosen), chosen)

    def ask_made(self, images: Tensor) -> None:
        if images.dtype != torch.uint8 or images.shape[1:] != self.pool.shape:
            raise ValueError(f"made queries must be uint8 images of shape {self.pool.shape}")
        self._buy((Query(MADE, image) for image in images.cpu().permute(0, 2, 3, 1).numpy()), [-1] * len(images))

    def answered(self) -> Answered:
        names, labels, probabilities = self._tabulated()
        images = LazyImages(self.pool.shape, len(self), self._pixels, 0)
        return Answered(images, torch.tensor(self._sources, dtype=torch.long), labels, probabilities, len(names))

    @property
    def classes(self) -> list[str]:
        return self._tabulated()[0]

    @property
    def waited(self) -> float:
        """Seconds spent on buying and storing answers."""
        return float(self._store.fact(f"{self._part} waited") or 0)

    def _tabulated(self) -> tuple[list[str], Tensor, Tensor | None]:
        self._table = self._table or tabulate(self._answers, self._scores)
        return self._table

    def _pixels(self, position: int) -> Pixels:
        source = self._sources[position]
        return self._stored.pixels(position) if source < 0 else self.pool.pixels(source)

    def _buy(self, queries: Iterable[Query], sources: list[int]) -> None:
        if not sources:
            return
        if self._supply is None:
            raise InputError("the attack asked for a new answer, but this run has only stored ones")
        with self.waiting():
            began = time.perf_counter()
            self._supply.ledger.plan(self._part, queries, self.budget)
            self._supply.ledger.buy(self._part, "Sending queries")
            self._sources += sources
            self._answers += predictions(self._store, self._part, len(self))
            self._table = None
            self._store.set_fact(f"{self._part} waited", self.waited + time.perf_counter() - began)
