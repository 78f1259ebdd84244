"""The heads that vote in a copy, fitted to those answers whose images have features."""

import hashlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.cache import load_tensors, save_tensors
from copyrisk.tasks.classifier.attack.features import Features, places
from copyrisk.tasks.classifier.attack.free import FreeHead, own_head
from copyrisk.tasks.classifier.attack.heads import Head, matched, ridge, targets
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks.backbones import Backbone

MANY_CLASSES = 20  # with fewer, each is likely to span many of a pretrained head's


class Member(NamedTuple):
    name: str
    span: tuple[int, int]  # of the joined features
    head: Head
    free: bool = False  # whether it is a baseline too


class Members:
    """`ids` are the candidates that the first answers are to. Fitted heads are kept in `folder` for the next rung."""

    def __init__(self, features: Features, free: list[FreeHead], answered: Answered, ids: Tensor, folder: Path) -> None:
        self.features, self.answered, self._folder = features, answered, folder
        self.rows = features.has(ids).nonzero()[:, 0]
        self.ids, self.labels = ids[self.rows], answered.labels[self.rows].to(features.device)
        stops = accumulate(backbone.width for backbone in features.backbones)
        self.all = [
            member
            for backbone, stop in zip(features.backbones, stops, strict=True)
            for member in self._on(backbone, stop, next((one for one in free if one.backbone is backbone), None))
        ]

    def logits(self, ids: Tensor) -> Tensor:
        """Members×N×classes, for candidates with features. None has learned from the answer that it guesses at."""
        features, learned, votes = self.features[ids], torch.isin(ids, self.ids), []
        for member in self.all:
            votes.append(member.head.logits(features[:, slice(*member.span)]))
            if member.head.unseen is not None:
                votes[-1][learned] = member.head.unseen[places(self.ids, ids[learned])]
        return torch.stack(votes)

    def _on(self, backbone: Backbone, stop: int, free: FreeHead | None) -> Iterator[Member]:
        span = stop - backbone.width, stop
        yield Member(f"a linear head on {backbone.description}", span, self._ridge(span))
        if free and free.naming:
            head = free.for_classes(self.answered.names)
            yield Member(backbone.own_title, head.span(stop), head, free=True)
        # The classes may be the head's in another order, or under other names.
        if backbone.own and self.answered.classes >= MANY_CLASSES:
            head = own_head(backbone)
            head = matched(
                head, self.features[self.ids][:, slice(*head.span(stop))], self.labels, self.answered.classes
            )
            yield Member(f"{backbone.own_title}, matched to the answers", head.span(stop), head)

    def _ridge(self, span: tuple[int, int]) -> Head:
        key = repr((self.features.key, span, self.answered.names, self.ids.tolist()))
        path = self._folder / f"head-{hashlib.sha256(key.encode()).hexdigest()[:12]}.safetensors"
        if not path.exists():
            wanted = targets(self.answered, self.rows).to(self.features.device)
            save_tensors(ridge(self.features[self.ids][:, slice(*span)], wanted)._asdict(), path)
        return Head(**{name: tensor.to(self.features.device) for name, tensor in load_tensors(path).items()})
