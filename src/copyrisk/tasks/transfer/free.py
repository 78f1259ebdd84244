"""Networks that anyone can download, and whose own vectors may be the target's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.devices import current_device
from copyrisk.networks import pretrained
from copyrisk.public.models import PublicModels
from copyrisk.runs.store import Exchange
from copyrisk.targets.vectors import has_unit_length
from copyrisk.tasks.transfer.answers import TransferFormat
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.measure import Link
from copyrisk.tasks.transfer.networks.backbones import Backbone, Dino, ResNet
from copyrisk.tasks.transfer.networks.vectors import Free, Prior
from copyrisk.tasks.transfer.published import published

TELLING = 8  # answers that show whether a network is the target, and how it is framed
FULL_SIZE = (224, 224)
CROPS = (0.875, None, 1.0)  # the usual ways to make a square: a central crop with a margin, a squeeze, and a whole crop
RELATED = 0.3  # the likeness below which a backbone only happens to have as many numbers as the target


@dataclass(frozen=True)
class FreeModel:
    title: str
    backbone: Backbone
    prior: Prior
    inputs: Inputs
    likeness: float  # its correlation with the first answers

    def alone(self) -> Free:
        return Free(self.backbone, self.prior)


@torch.no_grad()
def free_models(
    exchanges: Sequence[Exchange], answers: TransferFormat, public: PublicModels, link: Link
) -> Iterator[FreeModel]:
    """Those with as many numbers as the target. `exchanges` are the attack's first."""
    wanted, device = torch.stack([answers.logits(one.reply) for one in exchanges]), current_device()
    unit = link == "identity" and has_unit_length(wanted.numpy())

    def seen(inputs: Inputs) -> Tensor:
        return torch.stack([inputs.seen(one.query.pixels) for one in exchanges])

    def each(backbone: Backbone, inputs: Inputs, spans: dict[str, range]) -> Iterator[FreeModel]:
        features = backbone.to(device)(seen(inputs).to(device)).cpu()
        for title, span in spans.items():
            prior = Prior(backbone=0, start=span.start, stop=span.stop, unit=unit)
            ours, theirs = (rows - rows.mean(0) * (len(rows) > 2) for rows in (prior.of([features]), wanted))
            yield FreeModel(
                title, backbone, prior, inputs, float(F.cosine_similarity(ours.flatten(), theirs.flatten(), 0))
            )

    for kind in (ResNet, Dino):
        spans = {f"{kind.title}'s own {name}": range(kind.width)[span] for name, span in kind.own.items()}
        spans = {title: span for title, span in spans.items() if len(span) == wanted.shape[1]}
        if spans and pretrained.available(kind.repository):
            backbone = kind((answers.inputs.channels, *FULL_SIZE), FULL_SIZE).started()
            framed = (replace(answers.inputs, size=FULL_SIZE, crop=crop) for crop in CROPS)
            best = max(
                (one for inputs in framed for one in each(backbone, inputs, spans)), key=lambda one: one.likeness
            )
            yield from [best] * (best.likeness > RELATED)
    for model in published(public, seen(answers.inputs), link):
        if model.width == wanted.shape[1]:
            yield from each(model, answers.inputs, {model.title: range(model.width)})
