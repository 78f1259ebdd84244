"""Where a run's answers come from: a live target, ready-made pairs, or an earlier run."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from torch import nn

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import digest
from copyrisk.images.sources import Entry
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.checking import raise_doubts
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import draw_part
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.targets.fingerprint import of_files
from copyrisk.tasks.base import Task


class AnswerSource(ABC):
    name: str
    settings: Settings
    identity: Identity  # without the options
    module: nn.Module | None = None  # the target's own network
    may_stop = False  # whether validation may end the climb before all answers are used
    kind: str | None = None  # if that is known before any answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def resume(self, store: Store) -> None:
        """Take over what a run that has begun has settled."""
        return

    def settle_feed(self, run: Run, store: Store, candidates: Candidates, progress: Progress) -> None:
        """Decide how the target is fed, before it is asked anything."""
        return

    def check_unchanged(self, run: Run, store: Store) -> None:
        """Stop if the stored answers are no longer what the target would give."""
        return

    @abstractmethod
    def gather(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        """Find the kind of model, and put the test answers in the store."""

    def check_answers(self, store: Store, task: Task) -> None:
        """Stop if a verdict on the test answers would mislead."""
        raise_doubts(task.doubts(store), task, store)

    def oracle(self, store: Store, task: Task, draw: int) -> Oracle:
        """By default, a draw has the answers that `gather` has stored, and can buy no more."""
        return Oracle(store, draw_part(draw), task.answer_format(store))

    def finish(self, store: Store) -> None:
        """Called when every draw has had its answers."""
        store.set(facts.GATHERED, True)

    def close(self) -> None:
        return


def images_digest(entries: Iterable[Entry] | None) -> str | None:
    """Of names and contents, so that a folder may be moved or copied."""
    if entries is None:
        return None
    whole = hashlib.sha256()
    for entry in entries:
        content = digest(entry.load()) if not entry.path else "" if entry.page else of_files([entry.path])
        whole.update(f"{entry.name}\0{content}".encode())
    return whole.hexdigest()
