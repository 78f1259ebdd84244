"""Training the small network, on answers and on the vote's guesses for images that were not asked about."""

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.budget import scale_rates
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.devices import native_bf16
from copyrisk.tasks.classifier.attack.candidates import Candidates, shifted
from copyrisk.tasks.classifier.attack.features import batch_size
from copyrisk.tasks.classifier.attack.heads import targets
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks.convnet import ConvNet, Size, with_classes

LR, ADAM_LR, DECAY = 0.12, 0.01, 0.03  # for batches of 128
SMOOTHING = 0.1  # of labels
WARMTH = 2.0  # the temperature at which scores are taught
PLAIN = 0.85  # from here on nothing is shifted: a target is seldom blind to that


class Trainer:
    def __init__(self, size: Size, batch: int, candidates: Candidates, sample: Tensor) -> None:
        self.size, self.batch, self.candidates, self.device = size, batch, candidates, sample.device
        self.net = ConvNet(candidates.pool.shape, size).to(self.device).to(memory_format=torch.channels_last)
        self.net.start(sample)
        self.optimisers = muon_and_adam(self.net, LR * (batch / 128) ** 0.5, ADAM_LR, DECAY)
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=native_bf16(self.device))
        shape = (candidates.count, sample.shape[1], size.side, size.side)
        self._small = torch.empty(shape, dtype=torch.uint8, device=self.device)
        self._read = torch.zeros(candidates.count, dtype=torch.bool)
        self._lessons: list[tuple[Tensor, Tensor]] = []

    def images(self, ids: Tensor) -> Tensor:
        """At the network's size. Each is read when first needed, so a slow disk costs steps and not the deadline."""
        if len(new := ids[~self._read[ids]]):
            resized = torch.cat([self.net.resize(x) for x in self.candidates.batches(new, len(new), self.device)])
            self._small[new], self._read[new] = (resized * 255).round().clamp(0, 255).byte(), True
        return self._small[ids] / 255

    def teach(self, answered: Answered, ids: Tensor, held_out: int, guessed: Tensor, guesses: Tensor) -> None:
        """Learn from now on from the answers to `ids`, and from `guesses` at the candidates `guessed`."""
        rows = ((ids >= held_out) & (ids < self.candidates.count)).nonzero()[:, 0]
        wanted = targets(answered, rows)
        if answered.probabilities is None:
            wanted = wanted * (1 - SMOOTHING) + SMOOTHING / answered.classes
        else:
            wanted = (wanted / WARMTH).softmax(1)
        guesses = guesses * (1 - SMOOTHING) + SMOOTHING / guesses.shape[1]
        self._lessons = [
            (which, F.pad(what, [0, self.size.outputs - what.shape[1]]).to(self.device))
            for which, what in ((ids[rows], wanted), (guessed, guesses))
        ]

    def step(self, count: int, done: float) -> None:
        answers, guesses = (len(which) for which, _ in self._lessons)
        guessed = min(self.batch // 2, self.batch * guesses // (2 * answers + guesses))
        ids, wanted = [], []
        for (which, what), size in zip(self._lessons, (self.batch - guessed, guessed), strict=True):
            rows = _next_rows(len(which), count, size)
            ids.append(which[rows])
            wanted.append(what[rows])
        reach, mirrored = (self.size.side + 16) // 32 * (done < PLAIN), torch.rand(self.batch) < 0.5
        x = shifted(self.images(torch.cat(ids)), torch.randint(-reach, reach + 1, (self.batch, 2)), mirrored)
        with self.autocast:
            logits = self.net.train().view(x, mirrored[:, None, None, None].to(self.device))
        self.net.zero_grad()
        F.cross_entropy(logits.float(), torch.cat(wanted)).backward()
        scale_rates(self.optimisers, min((count + 1) / 10, 1 - done))
        for optimiser in self.optimisers:
            optimiser.step()

    @torch.no_grad()
    def logits(self, ids: Tensor, classes: int, final: bool = False) -> Tensor:
        """Until the final weighing, one view is enough."""
        run = self.net.eval().both_views if final else self.net.eval().view
        with self.autocast:
            parts = [run(self.images(some)) for some in ids.split(batch_size(self.size.side, self.device))]
        return with_classes(torch.cat(parts).float(), classes)


def _next_rows(length: int, step: int, size: int) -> Tensor:
    """A step's part of a shuffled epoch. It follows from the step alone, so there is no state to resume."""
    if not size:
        return torch.empty(0, dtype=torch.long)
    epoch, start = divmod(step * size, length)
    order = torch.randperm(length, generator=torch.Generator().manual_seed(epoch))
    return order[torch.arange(start, start + size) % length]
