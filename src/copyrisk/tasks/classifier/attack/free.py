"""Pretrained heads whose classes are the target's. Each is a baseline, and votes in the copy just as it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from copyrisk.devices import current_device
from copyrisk.public.models import PublicModels
from copyrisk.targets.base import are_logits
from copyrisk.tasks.classifier.attack.features import started
from copyrisk.tasks.classifier.attack.heads import Head, borrowed
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.attack.naming import Naming, agreement, may_match, naming
from copyrisk.tasks.classifier.networks.backbones import Backbone, ResNet
from copyrisk.tasks.classifier.networks.published import Publication, Published
from copyrisk.tasks.classifier.networks.stack import Stack

MOST_PUBLIC = 2  # models in one copy. The few answers that rank them may put the best one second.


@dataclass(frozen=True)
class FreeHead:
    """The head that a backbone was published with. Its `naming` is empty if its classes are not the target's."""

    backbone: Backbone
    naming: Naming

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for name in self.naming if name is not None))

    def for_classes(self, classes: list[str]) -> Head:
        """With an output for each of these."""
        places = {name: place for place, name in reversed(list(enumerate(self.naming)))}
        return borrowed(own_head(self.backbone), torch.tensor([places.get(name, -1) for name in classes]))

    def alone(self) -> Stack:
        """A model of nothing else, whose outputs are `classes`."""
        head = self.for_classes(self.classes)
        return Stack([self.backbone], [head.span(self.backbone.width)], [head.layer()])

    @torch.no_grad()
    def scores(self, x: Tensor) -> Tensor:
        head = own_head(self.backbone)
        return head.logits(self.backbone(x.to(current_device()))[:, -head.weight.shape[1] :])


def own_head(backbone: Backbone) -> Head:
    assert backbone.own
    return Head(*backbone.own)


def imagenet_head(answered: Answered) -> FreeHead | None:
    """ResNet-18 at the size that it was trained for, whatever the budget."""
    if not (may_match(answered, ResNet.outputs) and ResNet.available()):
        return None
    head = _named(started("resnet", ResNet.full_side, answered.images[[0]] / 255), answered, None)
    return head if head.naming else None


def public_heads(answered: Answered, public: PublicModels) -> Iterator[FreeHead]:
    """A model that the user gave may serve the copy even where its classes are others."""

    def given() -> set[str]:
        return {trial.name for trial in public.trials if trial.origin != "default"}

    images = (answered.images[[row]][0] / 255 for row in range(len(answered.labels)))
    for model in public(images, lambda each: not each.scale and (bool(given()) or may_match(answered, each.outputs))):
        with torch.no_grad():
            scores = model(answered.images[range(min(len(answered.labels), 4))].to(current_device()) / 255)
        publication = Publication(name=model.name, outputs=scores.shape[1], logits=are_logits(scores.cpu().numpy()))
        head = _named(Published(answered.images.shape, publication, model), answered, model.classes)
        if head.naming or model.name in given():
            yield head


def best_stored(heads: list[FreeHead], answered: Answered, folder: Path) -> list[FreeHead]:
    """The public models that agree most with the answers, of those that can be written as ONNX into `folder`."""
    if len(heads) > MOST_PUBLIC:
        heads = sorted(heads, key=lambda head: -agreement(answered, [head.naming], head.scores)[0])
    kept: list[FreeHead] = []
    for head in heads:
        assert isinstance(head.backbone, Published)
        if len(kept) < MOST_PUBLIC and (graph := head.backbone.net.graph(answered.images[[0, 0]] / 255, folder)):
            kept.append(
                replace(head, backbone=Published.stored(answered.images.shape, head.backbone.publication, graph))
            )
    return sorted(kept, key=lambda head: head.backbone.title)


def _named(backbone: Backbone, answered: Answered, names: tuple[str, ...] | None) -> FreeHead:
    head = FreeHead(backbone.to(current_device()), [])
    return replace(head, naming=naming(answered, len(own_head(backbone).bias), names, head.scores))
