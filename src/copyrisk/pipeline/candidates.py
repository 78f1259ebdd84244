"""The kinds of model that an audit's options may be meant for, until the answers show which it is."""

from collections.abc import Iterator
from dataclasses import replace

from torch import nn

from copyrisk.defences.base import Defence
from copyrisk.errors import InputError, TargetError, WrongKind
from copyrisk.pipeline.checking import undecided
from copyrisk.plugins import Reference, loaded
from copyrisk.registry import KINDS, kind_named
from copyrisk.runs.store import Exchange, Store
from copyrisk.settings import INCIDENTAL, Plugin, Settings
from copyrisk.targets.fingerprint import of_files, of_object
from copyrisk.tasks.base import Task, recognised, task_type


class Candidates:
    """Making this checks the options, which must suit at least one kind. `likely` is what a model's file shows."""

    def __init__(self, settings: Settings, module: nn.Module | None, likely: str | None) -> None:
        self._settings, self._likely = settings, likely
        self._tasks: dict[str, Task | InputError] = {}
        defences = settings.defence and tuple(map(loaded, settings.defence))
        self._ready = replace(settings, recipe=loaded(settings.recipe), defence=defences)
        self._module = module
        names = [settings.kind] if settings.kind else _answering_like(likely) if likely else KINDS
        self.possible = [task for name in names if isinstance(task := self._make(name), Task)]
        if not self.possible:
            errors = [error for error in self._tasks.values() if isinstance(error, InputError)]
            raise min(errors, key=lambda error: isinstance(error, WrongKind))
        self._public = self.possible[0].public.digest()

    def __iter__(self) -> Iterator[Task]:
        return iter(self.possible)

    def named(self, kind: str) -> Task:
        if self._settings.kind not in (None, kind):
            raise InputError(f"--kind {self._settings.kind} does not fit the stored answers, whose kind is {kind}")
        task = self._make(kind)
        if isinstance(task, InputError):
            raise task
        return task

    def shown_by(self, first: Exchange) -> Task:
        """The user's word counts, if that kind can read the answer at all."""
        if self._settings.kind is None:
            return self.named(self._shown(first))
        task = self.named(self._settings.kind)
        if not isinstance(first.reply.answer, task.answer_type):
            found = task_type(KINDS[recognised(first)]).noun
            raise TargetError(f"--kind {task.name} names {task.noun}, but the target answers like {found}")
        return task

    def possible_after(self, first: Exchange) -> Task:
        """Like `shown_by`. But if the options suit only another kind that answers so, more answers may yet show it."""
        try:
            return self.shown_by(first)
        except WrongKind:
            for task in self.possible:
                if isinstance(first.reply.answer, task.answer_type):
                    return task
            raise

    def settled_by(self, store: Store) -> Task:
        """The kind that the first few stored answers show. If they leave a choice, the user must make it."""
        place = store.first_answered()
        assert place
        first = store.exchange(*place)
        if self._settings.kind:
            return self.shown_by(first)
        kind = self._shown(first)
        doubt = task_type(KINDS[kind]).resemblance(store)
        if doubt and len(doubt.kinds) > 1 and not self._settings.trust_answers:
            raise undecided(doubt, kind)
        return self.named(doubt.kinds[0] if doubt and len(doubt.kinds) == 1 else kind)

    def _shown(self, first: Exchange) -> str:
        """A file that says that it holds a kind with values of its own is believed."""
        stated = self._likely and task_type(KINDS[self._likely]).raw
        return self._likely if self._likely and stated else recognised(first)

    def options(self) -> dict[str, object]:
        """For the run's identity: the settings, with digests of the files and functions that they name."""
        settings, task = self._settings, self.possible[0]
        logos = [path for one in task.defences.values() if isinstance(one, Defence) for path in one.files()]
        digests = {name: of_files(paths) for name, paths in (task.files() | {"logo": logos}).items() if paths}
        for name, plugins in (("recipe_code", [settings.recipe]), ("defence_code", settings.defence or ())):
            if found := [digest for plugin in plugins if (digest := _digest(plugin))]:
                digests[name] = " ".join(found)
        if self._public:
            digests["public_models"] = self._public
        return {name: value for name, value in settings.values().items() if name not in INCIDENTAL} | digests

    def _make(self, kind: str) -> Task | InputError:
        if kind not in self._tasks:
            make = task_type(kind_named(kind))
            try:
                self._tasks[kind] = make(kind, self._ready, self._module)
            except InputError as error:
                self._tasks[kind] = error
        return self._tasks[kind]


def _answering_like(kind: str) -> list[str]:
    """That kind, and then the others whose answers have the same form."""
    form = task_type(kind_named(kind)).answer_type
    return list(dict.fromkeys([kind, *(name for name, other in KINDS.items() if task_type(other).answer_type is form)]))


def _digest(plugin: Plugin) -> str | None:
    if not isinstance(plugin, str):
        return of_object(plugin)
    reference = Reference.parse(plugin)
    return of_files([reference.path]) if reference else None
