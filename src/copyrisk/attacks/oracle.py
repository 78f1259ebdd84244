"""The target as an attack sees it."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import islice
from typing import Self

from torch import Tensor

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.attacks.pool import Pool
from copyrisk.errors import InputError, NotStored, RefusedQuery, TargetError
from copyrisk.images.pixels import Ranges, digest
from copyrisk.runs import facts
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.targets.base import Reply

SENDING = "Sending queries"


class Oracle:
    """It stores each answer, and refuses to pass the budget. That of a resumed run begins with answers already there.

    Without a `ledger` nothing can be bought, and the stored answers are the whole budget. Without a `pool`, the
    stored queries are the pool. The fit's clock stands still while the target is being waited for. `check` is called
    after each purchase.
    """

    def __init__(
        self,
        store: Store,
        part: str,
        answers: AnswerFormat,
        pool: Pool | None = None,
        ledger: Ledger | None = None,
        budget: int = 0,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self.part, self.answers, self._ledger = store, part, answers, ledger
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        self._check = check
        if ledger:
            self._buy(ledger)  # These are the queries that were written down beforehand.
        self.budget = budget if ledger else store.answered(part)
        self.pool = StoredPool(self, store.get(facts.RANGES) or Ranges()) if pool is None else pool

    def __len__(self) -> int:
        """How many answers there are."""
        return min(self._store.answered(self.part), self.budget)

    def up_to(self, queries: int) -> Self:
        """The same oracle with a lower budget. It shows only so many of the stored answers."""
        lower = copy.copy(self)
        lower.budget = min(queries, self.budget)
        if isinstance(self.pool, StoredPool) and lower.budget < self.budget:
            lower.pool = StoredPool(lower, self.pool.ranges)
        return lower

    @property
    def remaining(self) -> int:
        return self.budget - len(self)

    @property
    def asked(self) -> int:
        """How many queries were sent, refused ones included."""
        return self._store.planned(self.part)

    def __call__(self, images: Tensor) -> Tensor:
        """The answers to a float N×C×H×W batch in [0, 1]. One that is already stored is not bought again."""
        if not (isinstance(images, Tensor) and images.ndim == 4 and images.is_floating_point() and len(images)):
            raise InputError("the oracle takes a float N×C×H×W tensor with values from 0 to 1")
        queries = [self.pool.as_query(image) for image in images]
        stored = [self._claim(query) for query in queries]
        new = iter(range(self.asked, self.asked + len(queries)))
        self.ask([query for query, position in zip(queries, stored, strict=True) if position is None])
        positions = [next(new) if position is None else position for position in stored]
        if self._store.refusals(self.part) and not set(positions) <= set(self.positions()):
            raise RefusedQuery(f"the recipe asked about an image that was refused: {self._store.refusals()[-1][1]}")
        return self.answers.to_tensor([self.exchange(position) for position in positions]).to(images.device)

    def ask(self, queries: Iterable[Query]) -> None:
        """Buy answers to these queries, after all earlier ones."""
        if self._ledger is None:
            if next(iter(queries), None):
                raise NotStored(
                    "the recipe asked about an image that has no stored answer, and with --reuse, --pair or "
                    "--defence, or with a single image, nothing more is bought"
                )
            return
        with self.waiting():
            self._ledger.plan(self.part, queries, self.budget)
            self._buy(self._ledger)

    def spend(self, queries: Iterable[Query]) -> None:
        """Buy answers to as many of these as the budget allows. The next takes the place of one that is refused."""
        rest, before = iter(queries), -1
        while self.remaining and self.asked > before:
            before = self.asked
            self.ask(islice(rest, self.remaining))
        if not len(self):
            raise TargetError(f"the attack got no answer: {self._store.refusals(self.part)[-1][1]}")

    def positions(self) -> list[int]:
        """Where the answered queries stand among all that were sent."""
        return self._store.positions(self.part)[: self.budget]

    def names(self) -> list[str]:
        return self._store.names(self.part)[: self.budget]

    def refused_names(self) -> list[str]:
        return [name for name, _ in self._store.refusals(self.part)]

    def replies(self) -> list[Reply]:
        return self._store.replies(self.part)[: self.budget]

    def exchange(self, position: int) -> Exchange:
        return self.answers.for_attack(self._store.exchange(self.part, position))

    def exchanges(self) -> Iterator[Exchange]:
        return map(self.exchange, self.positions())

    @cached_property
    def _unclaimed(self) -> dict[str, list[int]]:
        """The positions of earlier answers that no call has been given yet, by their query's digest."""
        found = defaultdict(list)
        for position in self.positions():
            found[digest(self.exchange(position).query.pixels)].append(position)
        return found

    def _claim(self, query: Query) -> int | None:
        positions = self._unclaimed.get(digest(query.pixels))
        return positions.pop(0) if positions else None

    def _buy(self, ledger: Ledger) -> None:
        began, waited = time.perf_counter(), facts.waited(self.part)
        ledger.buy(self.part, SENDING)
        self._check()
        self._store.set(waited, (self._store.get(waited) or 0) + time.perf_counter() - began)


class StoredPool(Pool):
    """The queries that an oracle already has answers to."""

    def __init__(self, oracle: Oracle, ranges: Ranges) -> None:
        super().__init__(ranges)
        self._oracle, self._positions = oracle, oracle.positions()

    def __len__(self) -> int:
        return len(self._positions)

    def query(self, index: int) -> Query:
        return self._oracle.exchange(self._positions[index]).query

    def names(self) -> list[str]:
        return self._oracle.names()
