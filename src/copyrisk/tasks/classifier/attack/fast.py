"""The tuned recipe: heads on pretrained features and a small network, which choose the next queries and then vote."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.pool import Pool
from copyrisk.public.models import PublicModels
from copyrisk.settings import NO_DEFAULTS
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.attack.outcome import outcome
from copyrisk.tasks.classifier.attack.plan import LADDER, pretrained
from copyrisk.tasks.classifier.attack.rounds import ask
from copyrisk.tasks.classifier.attack.rung import Rung
from copyrisk.tasks.classifier.attack.training import trained
from copyrisk.tasks.classifier.networks.stack import Blueprint, Stack
from copyrisk.tasks.classifier.recipe import ClassifierRecipe, FittedClassifier


@dataclass(frozen=True, kw_only=True)
class FastRecipe(ClassifierRecipe):
    climbs, first_rung, adaptive = True, 16, True

    def work(self, queries: int) -> int:
        """The five rungs to 2,000 queries are allowed 430 steps, which is about a minute of two cores."""
        return 30 + queries // 12

    def prepare(self, pool: Pool) -> None:
        import_module("timm")
        pretrained(LADDER[-1])

    def fit(self, job: Job, budget: Budget) -> FittedClassifier:
        if (
            budget.first_fit
        ):  # Its features are taken over. Counting its steps leaves their time on the attacker's bill.
            budget.seconds, budget.steps = None, max(budget.first_fit.steps, 1)
        rung = Rung(job, budget, self.public or PublicModels([NO_DEFAULTS]), at_random=self.student == "random")
        return outcome(rung, trained(rung, *ask(rung)))

    @staticmethod
    def build(blueprint: dict[str, Any]) -> Stack:
        return Stack.empty(Blueprint.model_validate(blueprint)).eval()
