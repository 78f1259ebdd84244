"""Whether the runs that a sweep's folder holds are still about the targets that its file names."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from copyrisk.errors import CopyriskError, explained
from copyrisk.pipeline.freshness import check_unchanged
from copyrisk.runs.folder import Run
from copyrisk.sweeps.inputs import File, key
from copyrisk.sweeps.jobs import Failure, Job
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.load import open_target


def stale(jobs: Iterable[Job]) -> dict[Path, Failure]:
    """The jobs whose target has changed or cannot be reached, by their folders.

    A model file is known by its digest. A service or a user's code is asked one stored query again, from the oldest
    run that a cell would keep or take its answers from. The later runs were bought after that one had been checked.
    """
    groups: dict[tuple[object, ...], list[Job]] = {}
    for job in jobs:
        target = job.arguments.get("target")
        in_code = isinstance(target, File) and target.part.startswith(":")
        if (isinstance(target, Endpoint) or in_code) and not job.arguments.get("from_scratch"):
            secrets = repr((target.url, target.headers, target.send)) if isinstance(target, Endpoint) else ""
            groups.setdefault((key(target), secrets), []).append(job)
    failures: dict[Path, Failure] = {}
    for group in groups.values():
        folders = {one for job in group for one in job.folder.parent.glob(f"{job.folder.name.partition('-')[0]}-*")}
        begun = sorted(
            (one / "run.json" for one in folders if (one / "run.json").exists()), key=lambda one: one.stat().st_mtime
        )
        try:
            with explained():
                if run := next((run for run in (Run(path.parent) for path in begun) if run.answers()), None):
                    _check(group[0], run)
        except CopyriskError as error:
            failures |= {job.folder: job.failure(error) for job in group}
    return failures


def _check(job: Job, run: Run) -> None:
    named, manifest = job.arguments["target"], run.manifest()
    with (
        closing(open_target(named.argument() if isinstance(named, File) else named)) as target,
        run.claimed(manifest.target, manifest.identity) as store,
    ):
        check_unchanged(target, run, store)
