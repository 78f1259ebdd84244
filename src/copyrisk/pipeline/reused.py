"""Answers taken from an earlier run, at no new query."""

from contextlib import closing
from dataclasses import asdict, replace

from copyrisk.errors import InputError
from copyrisk.pipeline.source import Origin
from copyrisk.progress import Progress
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Store
from copyrisk.settings import FIT_ONLY, Settings, flag


class Reused(Origin):
    """`named` is the target or pair, if the user names it again. It is checked, and never asked."""

    def __init__(self, run: Run, named: Origin | None, settings: Settings) -> None:
        self.run, self.named, manifest = run, named, run.manifest()
        self.name, self.module = manifest.target, named.module if named else None
        with closing(Store(run.ledger)) as store:
            if not store.fact("gathered"):
                raise InputError(f"{run.path} has not got all its answers yet: repeat its command to resume it")
        defaults = asdict(Settings())
        earlier = Settings.of({name: manifest.identity[name] for name in defaults if name in manifest.identity})
        for name, value in asdict(settings).items():
            if name not in FIT_ONLY and value not in (defaults[name], getattr(earlier, name)):
                raise InputError(f"{run.path} was made with another {flag(name)}, so its answers do not fit")
        self.settings = replace(earlier, **{name: getattr(settings, name) for name in FIT_ONLY})
        for name, value in named.identity.items() if named else ():
            if value not in (None, manifest.identity[name]):
                raise InputError(f"{run.path} was made with different {name}, so its answers do not fit")
        self.identity = {name: manifest.identity[name] for name in ("target", "images", "test")}
        self.identity["reuse"] = manifest.identity

    def gather(self, store: Store, progress: Progress) -> None:
        with closing(Store(self.run.ledger)) as earlier:
            earlier.copy_to(store)

    def close(self) -> None:
        if self.named:
            self.named.close()
