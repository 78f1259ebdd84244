"""Where a run's answers come from: a live target, ready-made pairs, or an earlier run."""

import hashlib
from collections.abc import Iterable
from typing import Any, Protocol

from torch import nn

from copyrisk.images.pixels import digest
from copyrisk.images.sources import Entry
from copyrisk.progress import Progress
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.targets.fingerprint import of_files
from copyrisk.tasks.classifier.dataset import Supply


class Origin(Protocol):
    name: str
    settings: Settings
    identity: dict[str, Any]  # what must stay the same for a run to be resumed
    module: nn.Module | None = None
    supply: Supply | None = None  # a live classifier's: its answers are bought as the fit asks for them

    def gather(self, store: Store, progress: Progress) -> None:
        """Put every answer that is still missing into the store."""
        ...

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
