"""The paper's attack: random queries, labels only, and fine-tuning for a fixed number of epochs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, Milestones, State, scale_rates
from copyrisk.attacks.pool import Pool
from copyrisk.devices import current_device
from copyrisk.papers.uncertainty.heads import PASSES
from copyrisk.papers.uncertainty.names import SAMPLED, parse_surrogate
from copyrisk.papers.uncertainty.surrogate import Surrogate, timm_backbone
from copyrisk.tasks.classifier.attack.job import Images, Job
from copyrisk.tasks.classifier.recipe import ClassifierRecipe, FittedClassifier

EPOCHS, BAYES_EPOCHS = 30, 50
BATCH, BACKBONE_RATE, HEAD_RATE = 32, 2e-4, 1e-3  # The paper does not give these.
VARIANCE_MARKS, VARIANCE_IMAGES = (0, 0.05, 0.15, 0.3, 0.5, 0.75), 64


class Blueprint(BaseModel):
    method: str
    backbones: list[str]
    shape: tuple[int, int, int]
    classes: int
    variance_curve: list[tuple[float, float]] = []

    def build(self, pretrained: bool = False) -> Surrogate:
        model = Surrogate(self.method, self.backbones, self.shape, self.classes, pretrained)
        model.passes, model.variance_curve = PASSES if self.method in SAMPLED else 1, self.variance_curve
        return model


@dataclass
class Variances(State):
    points: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(ClassifierRecipe):
    sees_scores = False

    def prepare(self, pool: Pool) -> None:
        for name in set(parse_surrogate(self.student)[1]):
            timm_backbone(name, pool.query(0).pixels.shape[2], pretrained=True)

    @staticmethod
    def build(blueprint: dict[str, Any]) -> Surrogate:
        return Blueprint.model_validate(blueprint).build()

    def fit(self, job: Job, budget: Budget) -> FittedClassifier:
        method, backbones = parse_surrogate(self.student)
        order = torch.randperm(len(job.pool), generator=torch.Generator().manual_seed(budget.seed)).tolist()
        job.ask(order[job.asked : job.budget])
        answered, device = job.answered(), current_device()
        count = len(answered.labels)
        per_epoch = -(-count // BATCH)
        if not (budget.seconds or budget.steps):
            budget.steps = per_epoch * (BAYES_EPOCHS if method == "bayes" else EPOCHS)

        blueprint = Blueprint(method=method, backbones=backbones, shape=job.pool.shape, classes=answered.classes)
        model = blueprint.build(pretrained=True).to(device)
        networks: list[Any] = list(model.networks)
        groups = [[p for net in networks for p in getattr(net, part).parameters()] for part in ("backbone", "head")]
        optimisers = [
            torch.optim.Adam(group, rate, fused=True)
            for group, rate in zip(groups, (BACKBONE_RATE, HEAD_RATE), strict=True)
        ]
        marks, variances = Milestones(VARIANCE_MARKS), Variances()

        def note_variance() -> None:
            with budget.paused():
                # The budget reaches the end of the order last, so a large pool's is not trained on.
                variances.points.append((budget.step / per_epoch, _variance(model, job.pool, order[-VARIANCE_IMAGES:])))

        stateful = {"model": model, "backbones": optimisers[0], "heads": optimisers[1]}
        for done in budget.loop(stateful | {"marks": marks, "variances": variances}):
            if method != "baseline" and marks.reached(done):
                note_variance()
            scale_rates(optimisers, 1 - done)
            epoch, batch = divmod(budget.step, per_epoch)
            for number, network in enumerate(networks):
                chosen = _batch(count, batch, hash((budget.seed, epoch, number)))
                logits = network(answered.images[chosen.tolist()].to(device) / 255)
                (F.cross_entropy(logits, answered.labels[chosen].to(device)) + network.penalty() / count).backward()
                for optimiser in optimisers:
                    optimiser.step()
                    optimiser.zero_grad()
        if method != "baseline":
            note_variance()

        blueprint.variance_curve = variances.points
        return FittedClassifier(
            model=model.eval(),
            student=f"{method} on {', '.join(dict.fromkeys(backbones))}",
            notes=[f"The surrogate was trained for {budget.step / per_epoch:.3g} epochs, on labels alone."],
            blueprint=blueprint.model_dump(mode="json"),
            classes=answered.names,
            random_queries=count,
        )


def _batch(count: int, batch: int, seed: int) -> Tensor:
    """An epoch's last batch is filled from its first, since batch norm cannot train on one image."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed % 2**32))
    return order[torch.arange(batch * BATCH, (batch + 1) * BATCH) % count]


@torch.no_grad()
def _variance(model: Surrogate, images: Images, indices: Sequence[int]) -> float:
    members = model.eval().members(images[indices].to(current_device()) / 255)
    model.train()
    return float(members.var(0, correction=0).mean())
