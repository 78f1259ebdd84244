"""The weighted vote of a copy's members, and what it thinks of the candidates."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.classifier.attack.members import Members
from copyrisk.tasks.classifier.networks.stack import vote

MOST_WEIGHED = 2**21  # logits for each member; a few weights need no more
BESIDE_FREE = 0.1  # how far the other members are trusted at first, beside one that already knows the classes

Network = Callable[[Tensor], Tensor]  # from candidates to logits


class Vote:
    """Members are weighed on answers that they have not learned from. With a `network`, those are the held-out ones."""

    def __init__(self, members: Members, network: Network | None = None) -> None:
        self.members, self.network = members, network
        chosen = members.features.candidates.held_out(members.ids) | (network is None)
        self.places = chosen.nonzero()[: MOST_WEIGHED // members.answered.classes, 0]  # among the members' answers
        self.logits, self.labels = self._logits(members.ids[self.places]), members.labels[self.places]
        self.hits = self.logits.argmax(2) == self.labels

        free = [number for number, member in enumerate(members.all) if member.free]
        best = max(free, key=lambda number: int(self.hits[number].sum()), default=None)
        alone = None if best is None else torch.eye(len(self.logits), device=self.logits.device)[best]
        self.weights = weigh(self.logits, self.labels, None if alone is None else alone.clamp(min=BESIDE_FREE))
        # A baseline is left only for what is better by more than chance.
        if alone is not None and lead(self.right, self.hits[best]) <= 1:
            self.weights = alone

    @property
    def guesses(self) -> Tensor:
        """The class that it gives each answer that it was weighed on."""
        return vote(self.logits, self.weights).argmax(1)

    @property
    def right(self) -> Tensor:
        return self.guesses == self.labels

    def opinions(self, ids: Tensor) -> Tensor:
        """Probabilities. Where a candidate has no features, they are the network's alone."""
        featured = self.members.features.has(ids)
        logits = self.logits.new_empty(len(ids), self.logits.shape[2])
        for some in featured.nonzero()[:, 0].split(MOST_WEIGHED // self.logits.shape[2]) if featured.any() else ():
            logits[some] = vote(self._logits(ids[some]), self.weights)
        if not featured.all():
            assert self.network
            logits[~featured] = self.network(ids[~featured]) * weigh(self.logits[-1:], self.labels)
        return logits.softmax(1).cpu()

    def _logits(self, ids: Tensor) -> Tensor:
        logits = self.members.logits(ids)
        return torch.cat([logits, self.network(ids)[None]]) if self.network else logits


def lead(ours: Tensor, theirs: Tensor) -> float:
    """By how many standard errors one set of hits leads another on the same answers: McNemar's statistic."""
    return float(ours.sum() - theirs.sum()) / max(float((ours != theirs).sum()), 1) ** 0.5


def weigh(logits: Tensor, labels: Tensor, trust: Tensor | None = None) -> Tensor:
    """The weights under which the vote of members×N×classes makes the labels likeliest. `trust` is their prior."""
    trust = logits.new_ones(len(logits)) / len(logits) if trust is None else trust
    usual = trust / (logits.std(2, correction=0).mean(1) + 1e-6)
    logs = torch.zeros_like(usual, requires_grad=True)
    search = torch.optim.LBFGS([logs], max_iter=20, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        # The prior keeps the weights finite where the answers are few, or all alike.
        value = F.cross_entropy(vote(logits, usual * logs.exp()), labels) + 0.25 * logs.square().sum() / len(labels)
        value.backward()
        return value.detach()

    with torch.enable_grad():
        search.step(loss)
    return usual * logs.detach().exp()
