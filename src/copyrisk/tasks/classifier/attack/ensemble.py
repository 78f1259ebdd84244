"""The members of a copy in the making, and what they think of the candidates."""

from itertools import accumulate, pairwise

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.heads import Head, matched, ridge, targets, weigh
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks.backbones import Backbone, ResNet
from copyrisk.tasks.classifier.networks.stack import vote

MANY_CLASSES = 20  # with fewer, each is likely to span many of ImageNet's
MOST_WEIGHED = 2**21  # logits for each member; a few weights need no more


class Ensemble:
    """Heads fitted to the answers for `ids`, as far as those have features."""

    def __init__(self, backbones: list[Backbone], features: Tensor, answered: Answered, ids: Tensor) -> None:
        rows = ((ids >= 0) & (ids < len(features))).nonzero()[:, 0]
        self.features, self.rows, self.ids, self.classes = features, rows, ids[rows], answered.classes
        self.labels = answered.labels[rows].to(features.device)
        known, wanted = features[self.ids], targets(answered, rows).to(features.device)
        self.heads: dict[tuple[int, int], Head] = {}
        self.names: list[str] = []
        spans = pairwise(accumulate((backbone.width for backbone in backbones), initial=0))
        for backbone, (start, stop) in zip(backbones, spans, strict=True):
            self.heads[start, stop] = ridge(known[:, start:stop], wanted)
            self.names.append(f"a linear head on {backbone.title} at {backbone.side} pixels")
            if isinstance(backbone, ResNet) and self.classes >= MANY_CLASSES:
                own = backbone.net.fc
                start = stop - own.in_features
                head = Head(own.weight, own.bias, own(known[:, start:stop]))
                # A thousand scores may be ImageNet's in their order. If not, the head gets next to no weight.
                in_order = answered.probabilities is not None and self.classes == own.out_features
                self.heads[start, stop] = head if in_order else matched(head, self.labels, self.classes)
                self.names.append(f"{backbone.title}'s own ImageNet head")

    def held_out(self, network: Tensor | None) -> tuple[Tensor, Tensor]:
        """Every member's logits for answers that it has not learned from, and their places among `rows`.

        `network` is the network's logits for the first candidates, which it never trains on.
        """
        logits = torch.stack([head.unseen for head in self.heads.values()])
        if network is None:
            places = torch.arange(min(len(self.ids), MOST_WEIGHED // self.classes))
            return logits[:, places], places
        places = (self.ids < len(network)).nonzero()[:, 0]
        return torch.cat([logits[:, places], network[None, self.ids[places]]]), places

    def opinions(self, ids: Tensor, network: Tensor | None = None, check: Tensor | None = None) -> Tensor:
        """The vote's probabilities. `network` has the logits for `ids`, and `check` those for `held_out`."""
        logits, places = self.held_out(check)
        labels, featured = self.labels[places], ids < len(self.features)
        votes = [head.logits(self.features[:, start:stop])[ids[featured]] for (start, stop), head in self.heads.items()]
        if network is None:
            return vote(torch.stack(votes), weigh(logits, labels)).softmax(1)
        merged = network * weigh(logits[-1:], labels)
        merged[featured] = vote(torch.stack([*votes, network[featured]]), weigh(logits, labels))
        return merged.softmax(1)
