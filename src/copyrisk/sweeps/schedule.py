"""Running jobs in an order that buys no answer twice."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from copyrisk.errors import InputError
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Store
from copyrisk.sweeps.inputs import File
from copyrisk.sweeps.jobs import Failure, Job, Workers
from copyrisk.targets.http.options import Endpoint

T = TypeVar("T")


def run_all(jobs: Iterable[Job], workers: Workers) -> Iterator[tuple[Job, Failure | None]]:
    """Yield each job as it ends. A job comes after those that make its inputs, and all are unfinished."""
    waiting = {job.folder: job for job in jobs}
    running: dict[Path, str | None] = {}  # and what each is buying
    failed: dict[Path, Failure] = {}
    while waiting or running:
        room = workers.room
        for job in list(waiting.values()):
            if len(running) >= room:
                break
            if any(folder in waiting or folder in running for folder in job.after):
                continue
            if cause := next((failed[folder] for folder in job.after if folder in failed), None):
                failed[waiting.pop(job.folder).folder] = cause
                yield job, cause
            elif donor := _donor(job, running):
                running[waiting.pop(job.folder).folder] = None
                workers.start(replace(job, arguments=job.arguments | {"reuse": File(donor)}))
            elif (lane := _lane(job)) is None or lane not in running.values():
                running[waiting.pop(job.folder).folder] = lane
                workers.start(job)
        if running:
            job, failure = workers.next_ended()
            del running[job.folder]
            failed |= {job.folder: failure} if failure else {}
            yield job, failure


def _lane(job: Job) -> str | None:
    """Jobs in one lane buy one at a time: the same answers, or from one host, so that its `rate` holds."""
    target = job.arguments.get("target")
    return urlsplit(target.url).hostname if isinstance(target, Endpoint) else job.answers


def _donor(job: Job, busy: Iterable[Path]) -> Path | None:
    """A run with all the answers that the job needs, unless it has begun to gather its own."""
    if job.answers is None:
        return None
    others = sorted(set(job.folder.parent.glob(f"{job.answers}-*")) - {job.folder, *busy})
    # A recipe that chooses its queries as it learns needs its own for each fit.
    donors = (one for one in others if _fact(one, facts.GATHERED) and not _fact(one, facts.ADAPTIVE))
    if not any((_fact(job.folder, facts.SOURCE), _fact(job.folder, facts.KIND))):
        return next(donors, None)
    # A job that was interrupted goes on with the run that it took its answers from, if it took them from one.
    reused = Run(job.folder).manifest().identity.reuse
    return next((one for one in donors if reused and not reused.differences(Run(one).manifest().identity)), None)


def _fact(folder: Path, fact: facts.Fact[T]) -> T | None:
    with suppress(InputError), Store(Run(folder).ledger) as store:
        return store.get(fact)
    return None
