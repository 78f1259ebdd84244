"""Answers taken from an earlier run, at no new query."""

from dataclasses import replace

from copyrisk.errors import InputError
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.source import AnswerSource
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Store
from copyrisk.settings import FIT_ONLY, INCIDENTAL, Options, Settings, flag
from copyrisk.targets.feed import Feed
from copyrisk.tasks.base import Task


class Reused(AnswerSource):
    """`named` is the target or pair, if the user names it again. It is compared with the run's, and never asked."""

    def __init__(self, run: Run, named: AnswerSource | None, settings: Settings, feed: Feed) -> None:
        self.run, self.named, manifest = run, named, run.manifest()
        self.name, self.module, held = manifest.target, named.module if named else None, manifest.identity
        with Store(run.ledger) as store:
            if not store.get(facts.GATHERED):
                raise InputError(f"{run.path} has not got all its answers yet: repeat its command to resume it")
            self.kind, fed = store.get(facts.KIND), store.get(facts.FEED)
        if fed and feed.over(fed) != fed:
            raise InputError(f"{run.path} fed its model in another way ({fed}), so its answers do not fit")

        earlier = Settings.of({name: value for name, value in held.options.items() if name in Options.__annotations__})
        # The ledger keeps whole answers, so the attack may be shown more or less of them than before.
        changed = {*FIT_ONLY, *INCIDENTAL, *settings.given & {"answers"}}
        for name in sorted(settings.given - changed):
            if getattr(settings, name) != getattr(earlier, name):
                raise InputError(f"{run.path} was made with another {flag(name)}, so its answers do not fit")
        self.settings = replace(earlier, **{name: getattr(settings, name) for name in changed})
        for name in ("target", "side_files", "images", "test") if named else ():
            ours, theirs = getattr(named.identity, name), getattr(held, name)  # type: ignore[union-attr]
            if ours and ours != theirs and (theirs or name != "side_files"):
                raise InputError(
                    f"{run.path} was made with different {name.replace('_', ' ')}, so its answers do not fit"
                )
        self.identity = held.model_copy(update={"options": {}, "reuse": held})

    def gather(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        if not store.get(facts.GATHERED) or store.drop_damaged():
            with Store(self.run.ledger) as earlier:
                earlier.copy_to(store)
        return candidates.named(self.kind or "")

    def close(self) -> None:
        if self.named:
            self.named.close()
