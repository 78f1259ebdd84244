"""The run folder: whose it is, who holds it, and where things lie in it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from copyrisk.atomic import PARTIAL, replacing
from copyrisk.errors import InputError
from copyrisk.runs.manifest import Identity, Manifest
from copyrisk.runs.migration import migrate_fits
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.result import Result
from copyrisk.runs.schema import FORMAT
from copyrisk.runs.store import Store
from copyrisk.settings import BUDGET

LOCK = ".copyrisk-lock"
LITTER = {LOCK, f".run.json{PARTIAL}", ".DS_Store"}

RunLike = str | os.PathLike[str] | Result


class AnotherRun(InputError):
    """The folder holds a run with another model, other images or other options."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder if need be, and keep every other copyrisk process out of it."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is in use by another copyrisk process") from None
    with lock:
        yield


def holds_files(path: Path) -> bool:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file: --out needs a folder")
    return path.exists() and bool({child.name for child in path.iterdir()} - LITTER)


def set_aside(folder: Path, patterns: Iterable[str]) -> Path:
    """Move what matches, in that order, to the first of `earlier/1`, `earlier/2` and so on that is free."""
    aside = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
    aside.mkdir(parents=True)
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        path.rename(aside / path.name)
    return aside


@dataclass(frozen=True)
class Run:
    path: Path

    # What is made from the answers comes before them, so that an interrupted `--fresh` leaves nothing stale behind.
    FILES: ClassVar[tuple[str, ...]] = (
        *("result.json", "report.html", "summary.md", "fitting", "samples"),
        *("copy.safetensors", "copy.onnx", "copy-[0-9]*.safetensors", "copy-[0-9]*.onnx", "ledger.sqlite*"),
    )

    @classmethod
    def open(cls, which: RunLike) -> Self:
        run = cls(which.run if isinstance(which, Result) else Path(which).expanduser())
        run.manifest()
        return run

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.sqlite"

    @property
    def samples(self) -> Path:
        return self.path / "samples"

    @property
    def feed_sheet(self) -> Path:
        """What the model answered under each feed that was in doubt."""
        return self.path / "feeds.png"

    @property
    def finished(self) -> bool:
        return (self.path / "result.json").exists()

    @property
    def _earlier_result(self) -> Path:
        return self.work("earlier.json")

    def copy(self, draw: int = 1) -> Path:
        return self.path / ("copy.safetensors" if draw == 1 else f"copy-{draw}.safetensors")

    def work(self, fit: int | str) -> Path:
        """Checkpoints of a fit under way."""
        return self.path / "fitting" / str(fit)

    def rung_copy(self, draw: int, queries: int) -> Path:
        """It lies in that rung's folder until the run is finished."""
        return self.work(draw) / str(queries) / self.copy().name

    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.model_validate_json((self.path / "run.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            raise InputError(f"{self.path} is not a copyrisk run") from None
        if manifest.copyrisk_format > FORMAT:
            raise InputError(f"{self.path} was made by a newer copyrisk: upgrade to open it")
        return manifest

    def result(self) -> Result:
        if not self.finished:
            raise InputError(f"the audit in {self.path} is not finished: repeat its command to resume it")
        try:
            result = Result.model_validate_json((self.path / "result.json").read_bytes())
        except ValidationError:
            raise InputError(f"{self.path}/result.json is damaged: delete it and repeat the audit") from None
        return result.model_copy(update={"run": self.path})

    def finish(self, result: Result) -> None:
        self._drop_report()
        self.write("result.json", result.model_dump_json(indent=2))
        shutil.rmtree(self.path / "fitting", ignore_errors=True)

    def _drop_report(self) -> None:
        for name in ("report.html", "summary.md"):
            (self.path / name).unlink(missing_ok=True)

    def write(self, name: str | Path, text: str) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")

    def write_record(self, path: Path, record: BaseModel) -> None:
        self.write(path.relative_to(self.path), record.model_dump_json())

    @contextmanager
    def claimed(self, target: str, identity: Identity, *, fresh: bool = False) -> Iterator[Store]:
        """Hold the folder for a new run or for the same one again, and open its ledger.

        With `fresh`, a run that the folder holds is set aside first.
        """
        if holds_files(self.path):
            try:
                self.manifest()
            except InputError as error:
                raise InputError(f"{error}, and holds other files: choose a new or empty folder") from None
        with locked(self.path):
            held = self.manifest() if (self.path / "run.json").exists() else None
            if held and fresh:
                shutil.copy(self.path / "run.json", set_aside(self.path, self.FILES))
                held = None
            elif held and identity.differences(held.identity) and not self.raised_by(identity):
                self.check_same(identity)
                self.ledger.unlink(missing_ok=True)
                held = None
            if held is None:
                self.write("run.json", Manifest.new(target, identity).model_dump_json(indent=2))
            elif held.copyrisk_format < FORMAT:
                migrate_fits(self.path / "fitting")
                self.write("run.json", held.model_copy(update={"copyrisk_format": FORMAT}).model_dump_json(indent=2))
            with Store(self.ledger, write=True) as store:
                yield store

    def check_same(self, identity: Identity) -> None:
        """Another run may take the folder only while it holds no answer, as after a mistyped URL."""
        changed = identity.differences(self.manifest().identity)
        if changed and (self.finished or self.answers()) and not self.raised_by(identity):
            raise AnotherRun(self.refusal(", ".join(changed).replace("_", " ")))

    def raised_by(self, identity: Identity) -> bool:
        """Whether that is this audit with a higher --queries, which may come with another effort."""
        held, wanted = self.manifest().identity, identity.options.get("queries")
        changed = set(identity.differences(held))
        if "queries" not in changed or changed - set(BUDGET) or not isinstance(wanted, int) or not self.answers():
            return False
        with Store(self.ledger) as store:
            return store.planned(TEST) > 0 and wanted >= store.answered(draw_part(1))

    def go_on(self, identity: Identity) -> None:
        """If that audit raises --queries, take the run up again from its copies."""
        if not self.raised_by(identity):
            return
        if self.finished:
            self.write_record(self._earlier_result, self.result())
            (self.path / "result.json").unlink()
        self._drop_report()
        for stale in self.work("").glob("*/fit.json"):
            stale.unlink(missing_ok=True)
        for folder in (self.samples, self.work("attempts"), self.work("defences")):
            shutil.rmtree(folder, ignore_errors=True)
        self.write("run.json", self.manifest().model_copy(update={"identity": identity}).model_dump_json(indent=2))

    def earlier_result(self) -> Result | None:
        """The result that the run had when --queries was raised."""
        path = self._earlier_result
        return Result.model_validate_json(path.read_bytes()) if path.exists() else None

    def refusal(self, changed: str) -> str:
        return (
            f"{self.path} holds an audit with different {changed}: choose another --out, or add --fresh to set "
            f"that audit aside (--reuse {self.path} fits again to its answers)"
        )

    def answers(self) -> int:
        if not self.ledger.exists():
            return 0
        with Store(self.ledger) as store:
            return store.answered()
