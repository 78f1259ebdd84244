"""The output folder: whose it is, and what it already holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from copyrisk.errors import InputError
from copyrisk.runs.folder import Run, holds_files, locked, set_aside
from copyrisk.sweeps.jobs import Job
from copyrisk.sweeps.rows import Done

MARK = ".copyrisk-sweep"


@contextmanager
def claimed(path: Path, fresh: bool) -> Iterator[None]:
    """Hold a folder that is new, empty or a sweep's. With `fresh`, its table and its runs are set aside."""
    if holds_files(path) and not (path / MARK).exists():
        raise InputError(f"{path} is not a copyrisk sweep, and holds other files: choose a new or empty folder")
    with locked(path):
        if fresh and (path / MARK).exists():
            set_aside(path, ("table.csv", "table.html", "runs"))
        (path / MARK).touch()
        yield


def kept(job: Job) -> Done | None:
    """A cell with a file missing or damaged is left to its audit, which mends it or says what is wrong."""
    try:
        done = Done(Run(job.folder).result(), job.figures())
    except (InputError, OSError, ValueError):
        return None
    return done if done.result.report.exists() else None
