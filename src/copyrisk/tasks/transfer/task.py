"""What the audits of these kinds have in common."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.errors import InputError, WrongKind
from copyrisk.plugins import users_code
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.settings import Settings, flag
from copyrisk.targets.base import Prediction, are_logits
from copyrisk.tasks.base import Pairs, Task
from copyrisk.tasks.doubts import Concern, Doubt
from copyrisk.tasks.transfer.answers import TransferFormat
from copyrisk.tasks.transfer.attack.fast import FittedStudent, TransferRecipe
from copyrisk.tasks.transfer.copy import Header, TransferCopy
from copyrisk.tasks.transfer.dataset import PlaneDataset, VectorDataset
from copyrisk.tasks.transfer.defences import Undoable
from copyrisk.tasks.transfer.evaluation import TransferEvaluation
from copyrisk.tasks.transfer.networks.ends import FromAnswers
from copyrisk.tasks.transfer.pairs import store_pairs

DEGENERATE = "the model may be fed wrongly (--input-range, --mean, --std), or the images hold nothing that it looks for"


class TransferTask(Task):
    raw, seconds = True, 60
    format_type: ClassVar[type[TransferFormat]]
    evaluation_type: ClassVar[type[TransferEvaluation]]
    copy_type: ClassVar[type[TransferCopy]]

    def __init__(self, name: str, settings: Settings, module: nn.Module | None = None) -> None:
        super().__init__(name, settings, module)
        if isinstance(self.recipe, TransferRecipe):
            self.recipe = replace(self.recipe, measure=self.copy_type.measure, public=self.public)
        unsuited = {
            "degrade": settings.degrade,
            "test_size": settings.test_size,
            "answers": settings.answers == "labels",
        }
        if option := next((name for name, given in unsuited.items() if given), None):
            raise WrongKind(f"{flag(option)} does not apply to {self.noun}")
        if (settings.threshold or 0) > 1:
            raise WrongKind(f"the --threshold for {self.noun} is a fraction, such as {self.metric.threshold:g}")

    def doubts(self, store: Store) -> Iterator[Doubt]:
        if finding := self.degenerate(store):
            yield Doubt(Concern.FAULT, f"the answers are degenerate, since {finding}", DEGENERATE)
        yield from super().doubts(store)

    def degenerate(self, store: Store) -> str | None:
        """Why the test answers leave nothing to copy, if they do. One answer for all images does."""
        answers, first = self.answer_format(store), None
        for reply in store.each_reply(TEST):
            answers.meet([reply])
            logits = answers.logits(reply, (32, 32))
            first = logits if first is None else first
            if first.shape != logits.shape or (first - logits).abs().max() > 1e-5 * first.abs().max():
                return None
        return "every test image got the same one" if store.answered(TEST) > 1 else None

    def answer_format(self, store: Store) -> TransferFormat:
        return self.format_type(store)

    @classmethod
    def served_format(cls, logits: bool | None) -> TransferFormat:
        return cls.format_type(None, logits)

    def make_copy(self, fitted: Fitted, oracle: Oracle, store: Store) -> TransferCopy:
        if isinstance(fitted, FittedStudent):
            return self.copy_type(fitted.model, fitted.header)
        answers, link = oracle.answers, self.copy_type.measure.link
        assert isinstance(answers, TransferFormat)
        x = torch.stack([answers.inputs.seen(oracle.pool.query(row).pixels) for row in range(min(len(oracle), 8))])
        with torch.no_grad(), users_code("the recipe's module failed on pool images"):
            y = fitted.model.cpu()(x)
        axes = 2 if self.answer_type is Prediction else 4
        if not (isinstance(y, Tensor) and y.ndim == axes and len(y) == len(x)):
            raise InputError(f"the recipe's module must answer as the oracle does, with a tensor of {axes} axes")
        unnormalised = link == "softmax" and y.shape[1] > 1 and not np.allclose(y.sum(1), 1, atol=1e-3)
        model = FromAnswers(fitted.model, link, len(answers.columns), are_logits(y.numpy()) or unnormalised)
        return self.copy_type(model, Header(inputs=answers.inputs, columns=list(answers.columns)))

    def evaluation(self, run: Run, store: Store) -> TransferEvaluation:
        return self.evaluation_type(run, store, self.settings, self.answer_format(store), self.public)

    def attackers(self, defence: DefenceFunction) -> Iterator[Attacker]:
        yield from super().attackers(defence)
        if isinstance(defence, Undoable):
            yield Attacker(defence.remedy, undo=defence.undo)


class PlaneTask(TransferTask):
    """Its answers have a value for each pixel, at any size."""

    answer_type, dataset_type = np.ndarray, PlaneDataset

    def store_pairs(self, pairs: Pairs, tests: Pairs | None, store: Store) -> None:
        store_pairs(pairs, tests, self.settings, store)


class VectorTask(TransferTask):
    answer_type, dataset_type = Prediction, VectorDataset
