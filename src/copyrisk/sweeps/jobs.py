"""One piece of a sweep's work, the same wherever it runs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from copyrisk.atomic import replacing
from copyrisk.errors import CopyriskError, brief, explained
from copyrisk.progress import Progress
from copyrisk.sweeps.inputs import File, changed
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.secrets import Secrets
from copyrisk.targets.http.token import bearer_token

RECORD = "figures.json"
BUG = 70  # the exit code of a failure that nobody foresaw


@dataclass(frozen=True)
class Failure:
    message: str
    code: int  # as the exit code


@dataclass(frozen=True)
class Job:
    """`folder` is the job's identity: it is named after all that affects what it will hold."""

    folder: Path
    work: Callable[..., dict[str, float]]
    arguments: dict[str, Any]
    threads: int | None = None
    after: tuple[Path, ...] = ()  # the folders of the jobs that make its inputs
    answers: str | None = None  # how the folders' names start whose answers are the ones that it needs

    @property
    def finished(self) -> bool:
        return (self.folder / RECORD).exists()

    def figures(self) -> dict[str, float]:
        return dict(json.loads((self.folder / RECORD).read_bytes()))

    def run(self, progress: Progress) -> Failure | None:
        usual = torch.get_num_threads()
        try:
            with explained():
                torch.set_num_threads(self.threads or usual)
                arguments = changed(self.arguments, lambda each: each.argument() if isinstance(each, File) else each)
                figures = self.work(self.folder, progress, **arguments)
                with replacing(self.folder / RECORD) as partial:
                    partial.write_text(json.dumps(figures))
        except (Exception, SystemExit) as error:
            return self.failure(error)
        finally:
            torch.set_num_threads(usual)
        return None

    def failure(self, error: BaseException) -> Failure:
        if isinstance(error, CopyriskError):
            return Failure(" ".join(str(error).splitlines()), error.exit_code)
        text = str(error)
        if isinstance(target := self.arguments.get("target"), Endpoint):
            text = Secrets(target.url, target.headers, bearer_token(), target.send).hide(text)
        return Failure(f"{type(error).__name__}: {brief(Exception(text))}", BUG)


class Workers(Protocol):
    @property
    def room(self) -> int:
        """For how many jobs at a time."""
        ...

    def start(self, job: Job) -> None: ...

    def next_ended(self) -> tuple[Job, Failure | None]:
        """Wait for a job to end. What it wrote is then in its folder on this machine."""
        ...


@dataclass
class Here:
    """This process as the only worker."""

    progress: Progress
    room: int = 1

    def start(self, job: Job) -> None:
        self._job = job

    def next_ended(self) -> tuple[Job, Failure | None]:
        return self._job, self._job.run(self.progress)
