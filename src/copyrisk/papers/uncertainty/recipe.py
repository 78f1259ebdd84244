"""The second paper's attack: random queries, labels only, and fine-tuning for a fixed number of epochs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, Fitting, passes, scale_rates
from copyrisk.devices import current_device
from copyrisk.papers.uncertainty.heads import PASSES
from copyrisk.papers.uncertainty.names import SAMPLED, parse_surrogate
from copyrisk.papers.uncertainty.surrogate import Surrogate, timm_backbone
from copyrisk.tasks.classifier.attack.job import Fitted, Images, Job

BUDGET = Budget()  # the epochs below, once it is known how many answers there are
EPOCHS, BAYES_EPOCHS = 30, 50
BATCH, BACKBONE_RATE, HEAD_RATE = 32, 2e-4, 1e-3  # the paper does not give these
VARIANCE_MARKS, VARIANCE_IMAGES = (0, 0.05, 0.15, 0.3, 0.5, 0.75), 64


def prepare(job: Job) -> None:
    """Download the backbones."""
    for name in set(parse_surrogate(job.student)[1]):
        timm_backbone(name, job.pool.shape[0], pretrained=True)


def build(blueprint: dict[str, Any], pretrained: bool = False) -> Surrogate:
    return Surrogate(blueprint["method"], blueprint["backbones"], blueprint["shape"], blueprint["classes"], pretrained)


def fit(job: Job, fitting: Fitting) -> Fitted:
    method, backbones = parse_surrogate(job.student)
    order = torch.randperm(len(job.pool), generator=torch.Generator().manual_seed(fitting.seed)).tolist()
    job.oracle.ask(order[len(job.oracle) : job.oracle.budget])
    answered, device = job.oracle.answered(), current_device()
    count = len(answered.labels)
    per_epoch = -(-count // BATCH)
    if fitting.budget == BUDGET:
        fitting.budget = Budget(steps=per_epoch * (BAYES_EPOCHS if method == "bayes" else EPOCHS))

    blueprint = {"method": method, "backbones": backbones, "shape": job.pool.shape, "classes": answered.classes}
    model = build(blueprint, pretrained=True).to(device)
    networks: list[Any] = list(model.networks)
    groups = [[p for net in networks for p in getattr(net, part).parameters()] for part in ("backbone", "head")]
    optimisers = [
        torch.optim.Adam(group, rate, fused=True)
        for group, rate in zip(groups, (BACKBONE_RATE, HEAD_RATE), strict=True)
    ]

    def note_variance() -> None:
        with fitting.paused():
            # The end of the order is what the budget reaches last: not trained on, if the pool is large enough.
            point = fitting.step / per_epoch, _variance(model, job.pool, order[-VARIANCE_IMAGES:])
            fitting.memo.setdefault("variance", []).append(point)

    for done in fitting.steps({"model": model, "backbones": optimisers[0], "heads": optimisers[1]}):
        if method != "baseline" and passes(VARIANCE_MARKS, done, fitting.memo):
            note_variance()
        scale_rates(optimisers, 1 - done)
        epoch, batch = divmod(fitting.step, per_epoch)
        for number, network in enumerate(networks):
            chosen = _batch(count, batch, hash((fitting.seed, epoch, number)))
            logits = network(answered.images[chosen.tolist()].to(device) / 255)
            (F.cross_entropy(logits, answered.labels[chosen].to(device)) + network.penalty() / count).backward()
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
    if method != "baseline":
        note_variance()

    blueprint |= {
        "random_queries": count,
        "passes": PASSES if method in SAMPLED else 1,
        "variance_curve": fitting.memo.get("variance", []),
    }
    notes = [f"The surrogate was trained for {fitting.step / per_epoch:.3g} epochs, on labels alone."]
    return Fitted(model.eval(), blueprint, f"{method} on {', '.join(dict.fromkeys(backbones))}", notes)


def _batch(count: int, batch: int, seed: int) -> Tensor:
    """An epoch's last batch is filled from its first, since batch norm cannot train on one image."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed % 2**32))
    return order[torch.arange(batch * BATCH, (batch + 1) * BATCH) % count]


@torch.no_grad()
def _variance(model: Surrogate, images: Images, indices: Sequence[int]) -> float:
    members = model.eval().members(images[indices].to(current_device()) / 255)
    model.train()
    return float(members.var(0, correction=0).mean())
