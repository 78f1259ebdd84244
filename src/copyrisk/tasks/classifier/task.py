"""The audit of a model that answers a picture with a label, or with a score for each class."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.attacks.oracle import Oracle, StoredPool
from copyrisk.attacks.recipe import Fitted
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.specs import Catalogue
from copyrisk.errors import InputError, WrongKind
from copyrisk.plugins import Reference, users_code
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Store
from copyrisk.settings import Settings, plugin_name
from copyrisk.targets.base import Prediction, are_logits
from copyrisk.tasks.base import Task
from copyrisk.tasks.classifier import attackers
from copyrisk.tasks.classifier.agreement import AGREEMENT
from copyrisk.tasks.classifier.answers import Classes, ScoreFormat
from copyrisk.tasks.classifier.copy import ClassifierCopy, Header
from copyrisk.tasks.classifier.dataset import ClassifierDataset, stored_preprocessing
from copyrisk.tasks.classifier.defences import FOR_SCORES
from copyrisk.tasks.classifier.doubts import doubts
from copyrisk.tasks.classifier.evaluation import ClassifierEvaluation, random_queries
from copyrisk.tasks.classifier.mark import ClassMark
from copyrisk.tasks.classifier.networks.committee import Single
from copyrisk.tasks.classifier.recipe import ClassifierRecipe, FittedClassifier
from copyrisk.tasks.classifier.tracer import ClassifierTracer
from copyrisk.tasks.doubts import Doubt


class ClassifierTask(Task):
    noun, metric, answer_type = "a classifier", AGREEMENT, Prediction
    dataset_type, copy_type, tracer, seconds = ClassifierDataset, ClassifierCopy, ClassifierTracer(), 60
    catalogue: ClassVar[Catalogue] = {**FOR_SCORES, "mark": ClassMark}

    def __init__(self, name: str, settings: Settings, module: nn.Module | None = None) -> None:
        super().__init__(name, settings, module)
        if isinstance(self.recipe, ClassifierRecipe):
            self.recipe = replace(self.recipe, public=self.public)
        if settings.degrade:
            raise WrongKind("--degrade is for image-to-image models, and this is a classifier")
        if (settings.threshold or 0) > 1:
            raise WrongKind(f"a classifier's --threshold is a fraction, such as 0.85, not {settings.threshold:g}")
        if settings.defence and (settings.answers == "labels" or not getattr(self.recipe, "sees_scores", True)):
            option = "--answers labels" if settings.answers == "labels" else f"--recipe {settings.recipe}"
            raise InputError(f"--defence changes a classifier's scores, and with {option} the attack sees only labels")

    def student_key(self, name: str) -> str:
        return name if Reference.parse(name) else super().student_key(name)

    @classmethod
    def resemblance(cls, store: Store) -> Doubt | None:
        return next((doubt for doubt in doubts(store) if doubt.kinds), None)

    def doubts(self, store: Store) -> Iterator[Doubt]:
        return doubts(store)

    def answer_format(self, store: Store) -> ScoreFormat:
        return ScoreFormat.of(store, self.settings.answers == "labels")

    @classmethod
    def served_format(cls, logits: bool | None) -> ScoreFormat:
        return ScoreFormat(logits, classes=Classes({"0": 0, "1": 1}))

    def make_copy(self, fitted: Fitted, oracle: Oracle, store: Store) -> ClassifierCopy:
        preprocessing = stored_preprocessing(store)
        if not isinstance(fitted, FittedClassifier):
            assert isinstance(oracle.answers, ScoreFormat)
            classes = list(oracle.answers.classes.numbers)
            model = Single(Probabilities(fitted.model.cpu(), len(classes), oracle.pool[:8]))
            return ClassifierCopy(model, Header(recipe=None, classes=classes, uniform=preprocessing))
        if fitted.random_queries is not None and not isinstance(oracle.pool, StoredPool):
            store.set(random_queries(oracle.part), min(fitted.random_queries, len(oracle)))
        recipe = plugin_name(self.settings.recipe)
        header = Header(recipe=recipe, blueprint=fitted.blueprint, classes=fitted.classes, uniform=preprocessing)
        return ClassifierCopy(fitted.model, header)

    def evaluation(self, run: Run, store: Store) -> ClassifierEvaluation:
        return ClassifierEvaluation(run, store, self.settings, self.recipe, self.public)

    def attackers(self, defence: DefenceFunction) -> Iterator[Attacker]:
        return attackers.attackers(defence)

    def repeating_attacker(self, repeats: int, defence: DefenceFunction) -> Attacker:
        return attackers.averaging(super().repeating_attacker(repeats, defence), defence)


class Probabilities(nn.Module):
    """The module of a user's recipe, whose outputs follow the oracle's columns and may be logits."""

    def __init__(self, net: nn.Module, classes: int, sample: Tensor) -> None:
        super().__init__()
        with torch.no_grad(), users_code("the recipe's module failed on pool images"):
            scores = net(sample)
        if not (isinstance(scores, Tensor) and scores.ndim == 2 and len(scores) == len(sample)):
            raise InputError("the recipe's module must give N×classes scores, in the order of the oracle's columns")
        self.net, self.classes, self.missing = net, classes, max(classes - scores.shape[1], 0)
        self.logits = are_logits(scores.numpy()) or not torch.allclose(scores.sum(1), torch.tensor(1.0), atol=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        scores = self.net(x)[:, : self.classes]
        return F.pad(scores.softmax(1) if self.logits else scores, [0, self.missing])
