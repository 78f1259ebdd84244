"""From cells to jobs: where each goes in the output folder, and what must be made first."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from copyrisk.errors import InputError, explained
from copyrisk.settings import FIT_ONLY, Settings
from copyrisk.sweeps import work
from copyrisk.sweeps.grid import Cell
from copyrisk.sweeps.inputs import File, Made, changed, files_in, key, shown
from copyrisk.sweeps.jobs import Failure, Job
from copyrisk.targets.http.options import Endpoint

# The seed and the recipe also choose the queries. With another's answers, a cell would not be the audit that it names.
SAME_ANSWERS = {*FIT_ONLY, "price", "threads", "memory", "truth"} - {"seed", "recipe"}


@dataclass(frozen=True)
class Missing:
    """The files of a study that the data folder lacks."""

    texts: list[str]


@dataclass
class Plan:
    out: Path
    jobs: dict[Path, Job] = field(default_factory=dict)  # each after those that make its inputs

    def add(self, cell: Cell) -> Job | Missing | Failure:
        absent = [file for file in files_in(cell.values) if not file.path.exists()]
        if required := [file for file in absent if not file.optional]:
            return Failure(f"{required[0].path} does not exist", InputError.exit_code)
        if absent:
            return Missing(list(dict.fromkeys(file.text.removesuffix(file.part) for file in absent)))
        # So that spelling out a default does not make a new cell.
        usual = Settings().values() | {"from_scratch": False, "memory": False, "reuse": True}
        values = {name: value for name, value in cell.values.items() if value != usual.get(name)}
        # Two services whose URLs differ only in what looks like a credential are told apart by their labels.
        known = {name: v for name, v in values.items() if name != "label" or isinstance(values.get("target"), Endpoint)}
        try:
            with explained():
                answers = key({name: value for name, value in known.items() if name not in SAME_ANSWERS})
                folder = self.out / "runs" / f"{answers}-{key(known)}"
        except InputError as error:
            return Failure(str(error), error.exit_code)
        given = {name: value for name, value in values.items() if name not in ("label", "reuse", "threads")}
        arguments, after = self._with_made(given, values.get("threads"))
        shared = answers if values.get("reuse", True) and "from_scratch" not in values else None
        job = self.jobs.setdefault(folder, Job(folder, work.cell, arguments, values.get("threads"), after, shared))
        if isinstance(target := values.get("target"), Endpoint) and _differ(target, job.arguments["target"]):
            raise InputError(
                f"two targets at {shown(target)} differ only in secrets: give each a row with its own label"
            )
        return job

    def needed(self, folders: Iterable[Path]) -> list[Job]:
        """The jobs of these folders, and those that have yet to make their inputs."""
        wanted = set(folders)
        for job in reversed(self.jobs.values()):
            if job.folder in wanted:
                wanted.update(folder for folder in job.after if not self.jobs[folder].finished)
        return [job for job in self.jobs.values() if job.folder in wanted]

    def _with_made(self, arguments: dict[str, Any], threads: int | None) -> tuple[dict[str, Any], tuple[Path, ...]]:
        """Each input that is to be made gets a job, and becomes the file that this job will write."""
        after = []

        def planned(value: Any) -> Any:
            if not isinstance(value, Made):
                return value
            folder = self.out / "made" / key(value.arguments)
            own, earlier = self._with_made(value.arguments, threads)
            self.jobs.setdefault(folder, Job(folder, value.work, own, threads, earlier))
            after.append(folder)
            return File(folder / value.name, value.text)

        return changed(arguments, planned), tuple(after)


def _differ(one: Endpoint, other: Endpoint) -> bool:
    return (one.url, one.headers, one.send) != (other.url, other.headers, other.send)
