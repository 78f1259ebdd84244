"""Training the small network, on answers and on the vote's guesses for images that were not asked about."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, State, scale_rates, seed_all
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.tasks.classifier.attack.candidates import shifted
from copyrisk.tasks.classifier.attack.heads import targets
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.attack.rung import Rung
from copyrisk.tasks.classifier.attack.thumbnails import Thumbnails
from copyrisk.tasks.classifier.networks.convnet import ConvNet

STEP_IMAGES = 128  # in one step, which may take them as several batches
LR, ADAM_LR, DECAY = 0.12, 0.01, 0.03  # for batches of 128
PASSED_ON = 0.5  # of a lower rung's training, since a step is worth more at the top, which has all the answers
SMOOTHING = 0.1  # of labels
WARMTH = 2.0  # the temperature at which scores are taught
PLAIN = 0.85  # from here on nothing is shifted: a target is seldom blind to that


@dataclass
class Start(State):
    spent: float | None = None  # the share of the budget that had gone when training began


def trained(rung: Rung, guessed: Tensor, guesses: Tensor) -> ConvNet | None:
    """The rung's network, if it has one. It goes on from the one below."""
    budget, ids = rung.budget, rung.queries.answered(rung.job.budget)
    held_out = rung.candidates.held_out(ids)
    if not rung.size or not (ids[~held_out] >= 0).any():
        return None
    seed_all(budget.seed)
    network = ConvNet(rung.job.pool.shape, rung.size)
    if rung.inherited:
        network.take_over(rung.inherited)
    else:
        network.start(rung.sample.cpu())
    trainer, start = Trainer(network, rung.plan.batch, rung.thumbnails), Start()
    trainer.teach(rung.job.answered(), ids, guessed, guesses)
    rung.members(rung.job.budget)  # They are fitted now, so that the training can have all the time that is left.
    budget.reserve = 0.5 + 5 * int(held_out.sum()) * rung.size.flops / rung.plan.speed
    if budget.queries < budget.top.queries and not budget.first_fit:
        _pass_on(budget)
    muon, adam = trainer.optimisers
    for spent in budget.loop({"net": network, "muon": muon, "adam": adam, "start": start}):
        start.spent = spent if start.spent is None else start.spent
        trainer.step(budget.step, (spent - start.spent) / (1 - start.spent))
    return network


def _pass_on(budget: Budget) -> None:
    if budget.seconds:
        budget.seconds -= max(budget.seconds - budget.elapsed, 0) * PASSED_ON
    elif budget.steps:
        budget.steps -= int(budget.steps * PASSED_ON)


class Trainer:
    def __init__(self, net: ConvNet, batch: int, images: Thumbnails) -> None:
        self.net, self.batch, self.images = net.to(images.device).to(memory_format=torch.channels_last), batch, images
        self.optimisers = muon_and_adam(net, LR * (batch / 128) ** 0.5, ADAM_LR, DECAY)
        self._lessons: list[tuple[Tensor, Tensor]] = []

    def teach(self, answered: Answered, ids: Tensor, guessed: Tensor, guesses: Tensor) -> None:
        """Learn from the answers to `ids` that are not held out, and from `guesses` at the candidates `guessed`."""
        rows = ((ids >= 0) & ~self.images.candidates.held_out(ids)).nonzero()[:, 0]
        wanted = targets(answered, rows)
        if answered.probabilities is None:
            wanted = wanted * (1 - SMOOTHING) + SMOOTHING / answered.classes
        else:
            wanted = (wanted / WARMTH).softmax(1)
        guesses = guesses * (1 - SMOOTHING) + SMOOTHING / guesses.shape[1]
        self._lessons = [
            (which, F.pad(what, [0, self.net.head.out_features - what.shape[1]]).to(self.images.device))
            for which, what in ((ids[rows], wanted), (guessed, guesses))
        ]

    def step(self, step: int, done: float) -> None:
        batches = STEP_IMAGES // self.batch
        for count in range(step * batches, (step + 1) * batches):
            self._learn(count, done)

    def _learn(self, count: int, done: float) -> None:
        answers, guesses = (len(which) for which, _ in self._lessons)
        guessed = min(self.batch // 2, self.batch * guesses // (2 * answers + guesses))
        ids, wanted = [], []
        for (which, what), size in zip(self._lessons, (self.batch - guessed, guessed), strict=True):
            rows = _next_rows(len(which), count, size)
            ids.append(which[rows])
            wanted.append(what[rows])
        reach, mirrored = (self.images.side + 16) // 32 * (done < PLAIN), torch.rand(self.batch) < 0.5
        x = shifted(self.images[torch.cat(ids)], torch.randint(-reach, reach + 1, (self.batch, 2)), mirrored)
        with self.images.autocast:
            logits = self.net.train().view(x, mirrored[:, None, None, None].to(x.device))
        self.net.zero_grad()
        F.cross_entropy(logits.float(), torch.cat(wanted)).backward()
        scale_rates(self.optimisers, min((count + 1) / 10, 1 - done))
        for optimiser in self.optimisers:
            optimiser.step()


def _next_rows(length: int, step: int, size: int) -> Tensor:
    """A step's part of a shuffled epoch. It follows from the step alone, so there is no state to resume."""
    if not size:
        return torch.empty(0, dtype=torch.long)
    epoch, start = divmod(step * size, length)
    order = torch.randperm(length, generator=torch.Generator().manual_seed(epoch))
    return order[torch.arange(start, start + size) % length]
