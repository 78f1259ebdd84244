"""`ledger.sqlite`: every query of a run with its answer. The layout is in docs/runs.md."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import TypeAdapter

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, digest
from copyrisk.runs.facts import WARNINGS, Fact
from copyrisk.runs.migration import migrate_ledger
from copyrisk.runs.packing import pack, pack_reply, unpack, unpack_reply
from copyrisk.runs.parts import CHECK, FIRST, REPEAT
from copyrisk.runs.schema import LEDGER_FORMAT
from copyrisk.targets.base import Reply

T = TypeVar("T")
REPLY = "notes, flags, labels, data"
DAMAGE = (zlib.error, ValueError, TypeError)  # what reading a damaged row raises


@dataclass(frozen=True)
class Query:
    name: str  # empty for one that a recipe made
    pixels: Pixels
    truth: Pixels | None = None  # the clean image, for scoring
    label: str | None = None  # the true class, for scoring
    origin: str | None = None  # the digest of the user's image, to keep its duplicates out of training


@dataclass(frozen=True)
class Exchange:
    query: Query
    reply: Reply

    @property
    def is_echo(self) -> bool:
        """Whether the answer is the query itself. That says nothing of a query of one colour, which does not count."""
        query, answer = self.query.pixels, self.reply.answer
        return isinstance(answer, np.ndarray) and np.array_equal(answer, query) and bool(np.ptp(query, (0, 1)).any())


class Store:
    """Queries are grouped in parts, and numbered from 0 in each. It is safe to use from several threads."""

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self._path, self._write, self._lock = path, write, threading.RLock()
        with self._errors():
            self._db = _connect(f"{path.resolve().as_uri()}?mode={'rwc' if write else 'ro'}")
            if write:
                # A commit to the log outlives the process at once. `flush` makes it outlive a power cut.
                self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
            if self._value("PRAGMA user_version") < LEDGER_FORMAT:
                if not write:  # Reading changes no file, so a temporary copy is migrated.
                    with closing(self._db) as stored:
                        self._db = _connect("")
                        stored.backup(self._db)
                with self.transaction():
                    migrate_ledger(self._db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves one plain file, if it can. If not, the log beside it is replayed at the next opening."""
        if self._write:
            with suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA journal_mode=DELETE")
        self._db.close()

    def flush(self) -> None:
        self._rows("PRAGMA wal_checkpoint(FULL)")

    def copy_to(self, other: "Store") -> None:
        with other._errors():
            self._db.backup(other._db)

    def get(self, fact: Fact[T]) -> T | None:
        text = self._value("SELECT value FROM facts WHERE name = ?", fact.name)
        return self._read(f"the fact {fact.name!r}", _adapter(fact.type).validate_json, text or "null")

    def set(self, fact: Fact[T], value: T | None) -> None:
        text = json.dumps(_adapter(fact.type).dump_python(value, mode="json"))
        self._rows("INSERT OR REPLACE INTO facts VALUES (?, ?)", fact.name, text)

    def warn(self, warnings: Iterable[str]) -> None:
        """Keep what the owner should know, once each, for the report of this or a resumed run."""
        self.set(WARNINGS, list(dict.fromkeys([*(self.get(WARNINGS) or []), *warnings])))

    def warnings(self) -> list[str]:
        rows = self._rows("SELECT DISTINCT notes FROM answers WHERE part != ? ORDER BY notes", CHECK)
        noted = [note for (notes,) in rows for note in self._read("a note", json.loads, notes)]
        return list(dict.fromkeys(noted + (self.get(WARNINGS) or [])))

    def add(self, part: str, queries: Iterable[Query], replies: Iterable[Reply] = ()) -> None:
        """Append to a part: all of them, or none. `replies` is for pairs that need no asking."""
        with self.transaction():
            start = self.planned(part)
            for position, query in enumerate(queries, start):
                row = query.name, query.origin, query.label, pack(query.pixels), pack(query.truth)
                self._db.execute("INSERT INTO queries VALUES (?, ?, ?, ?, ?, ?, ?)", (part, position, *row))
            self.answer(part, enumerate(replies, start))

    def answer(self, part: str, replies: Iterable[tuple[int, Reply]]) -> None:
        rows = [(part, position, *pack_reply(reply), _now()) for position, reply in replies]
        following = "(SELECT coalesce(max(sequence), 0) + 1 FROM answers)"
        columns = f"part, position, {REPLY}, time, sequence"
        with self.transaction():
            self._db.executemany(f"REPLACE INTO answers ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, {following})", rows)

    def move_answer(self, source: tuple[str, int], destination: tuple[str, int]) -> None:
        """Each is a part and a position. The answer keeps its time and its place in the order."""
        sql = "UPDATE answers SET part = ?, position = ? WHERE part = ? AND position = ?"
        self._rows(sql, *destination, *source)

    def forget_answers(self, part: str, positions: Iterable[int]) -> None:
        for position in positions:
            self._rows("DELETE FROM answers WHERE part = ? AND position = ?", part, position)

    def refuse(self, part: str, position: int, reason: str) -> None:
        self._rows("REPLACE INTO refusals VALUES (?, ?, ?, ?)", part, position, reason, _now())

    def forget_refusals(self, part: str) -> None:
        self._rows("DELETE FROM refusals WHERE part = ?", part)

    def refusals(self, pattern: str = "*") -> list[tuple[str, str]]:
        """The name of each query that the target refused, and the reason."""
        sql = "SELECT name, reason FROM refusals JOIN queries USING (part, position) WHERE part GLOB ? ORDER BY time"
        return self._rows(sql, pattern)

    def job(self, query: Pixels) -> str | None:
        return self._value("SELECT job FROM jobs WHERE query = ?", digest(query))

    def set_job(self, query: Pixels, job: str | None) -> None:
        if job is None:
            self._rows("DELETE FROM jobs WHERE query = ?", digest(query))
        else:
            self._rows("REPLACE INTO jobs VALUES (?, ?, ?)", digest(query), job, _now())

    def drop(self, parts: Iterable[str]) -> None:
        with self.transaction():
            for part in parts:
                for table in ("queries", "answers", "refusals"):
                    self._rows(f"DELETE FROM {table} WHERE part = ?", part)

    def drop_damaged(self) -> int:
        """Forget the answers that can no longer be read, so that they are asked for again. Returns how many."""
        damaged = []
        for part in self.parts():
            for position in self.positions(part):
                try:
                    unpack_reply(*self._reply_row(part, position))
                except DAMAGE:
                    damaged.append((part, position))
        for part, position in damaged:
            self.forget_answers(part, [position])
        return len(damaged)

    def planned(self, part: str) -> int:
        return int(self._value("SELECT coalesce(max(position) + 1, 0) FROM queries WHERE part = ?", part))

    def answered(self, pattern: str = "*") -> int:
        """The answers that count as the run's, which leaves out those that only checked the target."""
        return int(self._value("SELECT count(*) FROM answers WHERE part GLOB ? AND part != ?", pattern, CHECK))

    def unanswered(self, part: str) -> list[int]:
        """The positions that have been neither answered nor refused."""
        refused = {position for (position,) in self._rows("SELECT position FROM refusals WHERE part = ?", part)}
        return sorted({*range(self.planned(part))} - {*self.positions(part)} - refused)

    def parts(self) -> list[str]:
        return [part for (part,) in self._rows("SELECT DISTINCT part FROM queries WHERE part != ? ORDER BY 1", CHECK)]

    def first_answered(self) -> tuple[str, int] | None:
        """The part and position of the earliest answer to a test or to the attack."""
        sql = "SELECT part, position FROM answers WHERE part NOT IN (?, ?, ?) ORDER BY sequence LIMIT 1"
        return next(iter(self._rows(sql, REPEAT, CHECK, FIRST)), None)

    def positions(self, part: str) -> list[int]:
        """Those of the answered queries. `names`, `true_labels`, `replies` and `exchanges` follow this list."""
        return self._answered_column("position", part)

    def names(self, part: str) -> list[str]:
        return self._answered_column("name", part)

    def true_labels(self, part: str) -> list[str | None]:
        return self._answered_column("label", part)

    def query(self, part: str, position: int) -> Query:
        sql = "SELECT name, pixels, truth, label, origin FROM queries WHERE part = ? AND position = ?"
        ((name, *arrays, label, origin),) = self._rows(sql, part, position)
        pixels, truth = (self._read(f"query {position + 1} of {part}", unpack, blob) for blob in arrays)
        return Query(name, pixels, truth, label, origin)

    def exchange(self, part: str, position: int) -> Exchange:
        return Exchange(self.query(part, position), self._reply(part, position))

    def replies(self, part: str) -> list[Reply]:
        """All of them, without their queries. This is for small answers."""
        rows = self._rows(f"SELECT position, {REPLY} FROM answers WHERE part = ? ORDER BY position", part)
        return [self._read(f"answer {position + 1} of {part}", unpack_reply, *row) for position, *row in rows]

    def each_reply(self, part: str, most: int | None = None) -> Iterator[Reply]:
        """The first `most`, without their queries, loaded one at a time."""
        return (self._reply(part, position) for position in self.positions(part)[:most])

    def exchanges(self, part: str) -> Iterator[Exchange]:
        """The answered queries of a part, in order, loaded one at a time."""
        return (self.exchange(part, position) for position in self.positions(part))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is kept, or none of it."""
        with self._errors(), self._lock:
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN")
                yield

    def _answered_column(self, column: str, part: str) -> list[Any]:
        sql = f"SELECT {column} FROM answers JOIN queries USING (part, position) WHERE part = ? ORDER BY position"
        return [value for (value,) in self._rows(sql, part)]

    def _reply(self, part: str, position: int) -> Reply:
        return self._read(f"answer {position + 1} of {part}", unpack_reply, *self._reply_row(part, position))

    def _reply_row(self, part: str, position: int) -> Any:
        (row,) = self._rows(f"SELECT {REPLY} FROM answers WHERE part = ? AND position = ?", part, position)
        return row

    def _read(self, what: str, decode: Callable[..., T], *values: Any) -> T:
        try:
            return decode(*values)
        except DAMAGE as error:
            raise InputError(
                f"{what} in {self._path} is damaged: repeat the audit's command to ask for a damaged answer again, "
                "or add --fresh to start anew"
            ) from error

    def _value(self, sql: str, *values: Any) -> Any:
        return next((row[0] for row in self._rows(sql, *values)), None)

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with self._errors(), self._lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            full = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            advice = "; if the disk is full, free some space and repeat the command to resume" * full
            raise InputError(f"cannot use {self._path}: {error}{advice}") from error


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, uri=True, check_same_thread=False, isolation_level=None)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind | None)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
