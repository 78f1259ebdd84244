"""When a request may leave: one place for rate, concurrency, pauses and stopping."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from copyrisk.errors import TargetError

Slot = TypeVar("Slot")


class Gate(Generic[Slot]):
    """Lends each of its slots to one thread at a time, at most `rate` times a second in all."""

    def __init__(self, slots: Iterable[Slot], rate: float | None) -> None:
        self._free = list(slots)
        self._lent, self._limit = 0, len(self._free)
        self._interval = 1 / rate if rate else 0.0
        self._opens = 0.0
        self._reason: str | None = None
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[Slot]:
        with self._changed:
            while self._reason is None and ((delay := self._opens - time.monotonic()) > 0 or self._full):
                self._changed.wait(delay if delay > 0 else None)
            if self._reason is not None:
                raise TargetError(self._reason)
            self._opens = time.monotonic() + self._interval
            self._lent += 1
            slot = self._free.pop()
        try:
            yield slot
        finally:
            with self._changed:
                self._lent -= 1
                self._free.append(slot)
                self._changed.notify_all()

    @property
    def _full(self) -> bool:
        return self._lent >= self._limit

    def narrow(self) -> None:
        """From now on, lends one slot fewer than it does at this moment, but at least one."""
        with self._changed:
            self._limit = max(min(self._limit, self._lent) - 1, 1)

    def pause(self, seconds: float) -> None:
        """Holds back every thread."""
        with self._changed:
            self._opens = max(self._opens, time.monotonic() + seconds)

    def sleep(self, seconds: float) -> None:
        """Holds back this thread, unless the gate shuts."""
        with self._changed:
            self._changed.wait_for(lambda: self._reason is not None, seconds)

    def shut(self, reason: str) -> str:
        """Refuses all turns from now on. Returns the first reason given, which every thread reports."""
        with self._changed:
            self._reason = self._reason or reason
            self._changed.notify_all()
            return self._reason
