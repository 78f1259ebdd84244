"""A draw's fit again, with its queries, pool, plan, features and steps, so that only the answers differ."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from copyrisk.defences.base import Chance, ScoreDefence
from copyrisk.images.pixels import Pixels, digest
from copyrisk.images.uniform import LazyImages
from copyrisk.pipeline.comparison import NAIVE
from copyrisk.pipeline.fitting import Fit
from copyrisk.tasks.classifier.answers import score_table
from copyrisk.tasks.classifier.attack.cache import stash, stashed
from copyrisk.tasks.classifier.attack.job import Answered, Job
from copyrisk.tasks.classifier.attack.replay import Replay, inherit
from copyrisk.tasks.classifier.attackers import readings
from copyrisk.tasks.classifier.copy import batches, recipe_module
from copyrisk.tasks.classifier.defences import one_hot
from copyrisk.tasks.classifier.evaluation import ClassifierAudit


class Refits:
    def __init__(self, audit: ClassifierAudit, draw: int) -> None:
        self.audit, self.draw = audit, draw
        self.oracle = audit.oracle(draw)
        self.answered = self.oracle.answered()
        self.clean = score_table(self.answered.labels, self.answered.probabilities)
        self._features: list[Tensor] = []  # of each batch of tests

    def readings(self, defence: ScoreDefence, chance: Chance) -> Iterator[tuple[str, Pixels]]:
        def averaged(repeats: int) -> Pixels:
            clean = self.clean[self._rows(len(self.clean) // repeats).numpy()]
            return np.asarray(np.mean([defence(clean, chance) for _ in range(repeats)], 0))

        served = defence(self.clean, chance)
        yield NAIVE, served
        yield from readings(defence, served, averaged)

    def hits(self, scores: Pixels, stage: str) -> Pixels:
        """Where a copy that learned from these scores agrees with the undefended model."""
        audit, scores = self.audit, scores.astype(np.float32)
        if np.array_equal(scores, self.clean):
            return np.asarray(audit.hits[self.draw - 1])
        scores /= scores.sum(1, keepdims=True)
        fit = Fit(audit.run, self.draw, f"{self.draw}-{digest(scores)[:16]}", stage)
        record = audit.run.work(f"{fit.name}.safetensors")
        if not record.exists():
            stash(torch.from_numpy(audit.tests.hits(self._labels(self._fit(fit, scores)))), record)
            shutil.rmtree(audit.run.work(fit.name))
        return stashed(record).numpy()

    def _rows(self, count: int) -> Tensor:
        """Spread evenly, to keep the draw's mix of random and chosen queries."""
        return torch.arange(count) * (len(self.clean) // count)

    def _fit(self, fit: Fit, scores: Pixels) -> nn.Module:
        audit, recipe, rows = self.audit, recipe_module("fast"), self._rows(len(scores))
        images, labels = self.answered.images, torch.from_numpy(scores.argmax(1))
        told = None if np.array_equal(scores, one_hot(scores)) else torch.from_numpy(scores)
        assert isinstance(images, LazyImages)
        answered = Answered(images.subset(rows.tolist()), self.answered.sources[rows], labels, told, scores.shape[1])
        # Counting steps leaves the time that the shared features took on the attacker's bill.
        settings = replace(audit.settings, seconds=None, steps=max(audit.fits[self.draw - 1].steps, 1))
        fitting = fit.begin(settings, recipe.BUDGET, audit.progress)
        audit.progress(fit.stage, 0)
        inherit(audit.run.work(self.draw), fitting.folder, rows)
        model: nn.Module = recipe.fit(Job(self.oracle.pool, Replay(answered), settings.student), fitting).model
        return model

    @torch.no_grad()
    def _labels(self, model: nn.Module) -> list[str]:
        """The frozen backbones are most of the work, and the same in all of a draw's copies."""
        backbones, numbers = list(model.get_submodule("backbones").children()), []
        for batch, x in enumerate(batches(self.audit.tests.images)):
            if batch == len(self._features):
                self._features.append(torch.cat([backbone(x) for backbone in backbones], 1))
            model.backbones = nn.ModuleList([Known(self._features[batch])])
            numbers += model(x).argmax(1).tolist()
        return [self.oracle.classes[number] for number in numbers]


class Known(nn.Module):
    """Stands in for backbones whose features are known."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.features = features

    def forward(self, x: Tensor) -> Tensor:
        return self.features
