"""What a kind of answer must provide to be audited. Outside `tasks/`, nothing asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from torch import nn

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted, FunctionRecipe, Recipe
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.specs import Catalogue, chosen
from copyrisk.errors import InputError, WrongKind
from copyrisk.images.sources import Entry, Source
from copyrisk.public.models import PublicModels
from copyrisk.registry import KINDS, Kind, Student, load
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Exchange, Store
from copyrisk.runs.verdict import Metric
from copyrisk.settings import Settings, plugin_name
from copyrisk.targets.base import Profile
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.dataset import Dataset
from copyrisk.tasks.doubts import Doubt
from copyrisk.tasks.evaluation import Evaluation
from copyrisk.tasks.tracer import Tracer

Pairs = list[tuple[Entry, Entry]]


class Task(ABC):
    """One audit's options, as they apply to one kind. Making it checks them, before any query is sent.

    `module` is the target's own network, if it has one. An option that suits another kind raises `WrongKind`.
    """

    noun: ClassVar[str]  # as in "a classifier"
    metric: ClassVar[Metric]
    answer_type: ClassVar[type]  # of the stored answers that it can read
    dataset_type: ClassVar[type[Dataset]]
    copy_type: ClassVar[type[Copy]]
    raw: ClassVar[bool] = False  # whether it needs the model's own values, and not pictures or classes made of them
    catalogue: ClassVar[Catalogue] = {}  # its built-in defences
    tracer: ClassVar[Tracer] = Tracer()
    seconds: ClassVar[float] = 20  # that a user's own recipe is offered, unless the user says otherwise
    most_repeats: ClassVar[int] = 2  # of one query by an attacker who averages, since each costs distinct images

    def __init__(self, name: str, settings: Settings, module: nn.Module | None = None) -> None:
        self.name, self.settings = name, settings
        self.defences = chosen(settings.defence or (), self.catalogue, self.noun)
        self.public = PublicModels(settings.public or (), self.raw)
        self.recipe = self._recipe()

    @property
    def threshold(self) -> float:
        return self.settings.threshold or self.metric.threshold

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        """Whether a model that gives this answer is of this kind, as far as one answer shows."""
        return isinstance(first.reply.answer, cls.answer_type)

    @classmethod
    def resemblance(cls, store: Store) -> Doubt | None:
        """The other kinds that the stored answers look like, after the first was taken for this one."""
        return None

    def dataset(
        self, images: list[Entry], tests: list[Entry] | None, profile: Profile, test_count: int | None = None
    ) -> Dataset:
        settings = replace(self.settings, test_count=self.settings.test_count or test_count)
        return self.dataset_type(images, tests, settings, profile)

    def store_pairs(self, pairs: Pairs, tests: Pairs | None, store: Store) -> None:
        """Split ready-made inputs and outputs between the attack and the test, and put them in the ledger.

        If --queries has been raised, they take the place of those that it holds, and the test stays the same.
        """
        raise WrongKind(f"--pair cannot give the answers of {self.noun}")

    def doubts(self, store: Store) -> Iterable[Doubt]:
        """Why its measure might misjudge the test answers. Called before the attack sends its queries."""
        return filter(None, [self.resemblance(store)])

    @abstractmethod
    def answer_format(self, store: Store) -> AnswerFormat:
        """How the attack reads this run's answers."""

    @classmethod
    def served_format(cls, logits: bool | None) -> AnswerFormat:
        """How `defend` reads answers, with no run to look at. It must follow the rules of `answer_format`."""
        raise InputError(f"a defence cannot be served round {cls.noun}")

    @abstractmethod
    def make_copy(self, fitted: Fitted, oracle: Oracle, store: Store) -> Copy:
        """The copy that a recipe's network makes. `oracle` is the one that it was fitted to, and `store` the run's."""

    @abstractmethod
    def evaluation(self, run: Run, store: Store) -> Evaluation:
        """Called once every answer is in."""

    def attackers(self, defence: DefenceFunction) -> Iterable[Attacker]:
        """Those who are tried against a defence. The first must be the one who ignores it."""
        return [Attacker("ignores the defence")]

    def repeating_attacker(self, repeats: int, defence: DefenceFunction) -> Attacker:
        """The one who averages away a defence that answers one query in different ways."""
        return Attacker(f"averages {repeats} answers to each query", repeats)

    @classmethod
    def against_truth(cls, run: Run, test: Source, truth: Source) -> tuple[float, float]:
        """The scores of the target and of its copies against true answers to the test images."""
        raise InputError(f"true answers cannot be scored for {cls.noun}")

    def files(self) -> dict[str, list[Path]]:
        """The files that its own options name, whose contents are part of the run's identity."""
        return {}

    def student(self) -> Student | None:
        """The entry of the student that the user named."""
        if (name := self.settings.student) is None:
            return None
        if entry := KINDS[self.name].students.get(self.student_key(name)):
            return entry
        if any(self.student_key(name) in kind.students for kind in KINDS.values()) or ":" in name:
            raise WrongKind(f"the student {name!r} cannot copy {self.noun}: see `copyrisk list students`")
        raise WrongKind(f"there is no student {name!r}: see `copyrisk list students`")

    def student_key(self, name: str) -> str:
        """A student's name may go on after a colon."""
        return name.partition(":")[0]

    def _recipe(self) -> Recipe:
        recipe, name, kind = self.settings.recipe, self.settings.student, KINDS[self.name]
        if not isinstance(recipe, str):
            if name:
                raise InputError("--student goes with a built-in recipe, and your own makes its network itself")
            return FunctionRecipe(name=plugin_name(recipe), function=recipe)
        if recipe not in kind.recipes:
            raise WrongKind(f"--recipe must be {', '.join(kind.recipes)} or FILE.py:NAME for {self.noun}")
        if student := self.student():
            if student.recipe not in (None, recipe):
                raise InputError(f"the student {name!r} belongs to --recipe {student.recipe}")
            if student.check:
                load(student.check)(name)
        made: Recipe = load(kind.recipes[recipe])(student=name)
        return made


def task_type(kind: Kind) -> type[Task]:
    found: type[Task] = load(kind.task)
    return found


def recognised(first: Exchange) -> str:
    """The name of the kind that an answer shows."""
    return next(name for name, kind in reversed(KINDS.items()) if task_type(kind).recognises(first))
