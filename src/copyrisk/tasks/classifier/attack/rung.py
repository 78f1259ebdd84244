"""What one fit of the fast recipe's climb works with, and what it takes over from the rung below."""

import torch
from torch import Tensor

from copyrisk.attacks.budget import Budget
from copyrisk.devices import current_device
from copyrisk.public.models import PublicModels
from copyrisk.tasks.classifier.attack.below import Below
from copyrisk.tasks.classifier.attack.candidates import FIRST_HELD_OUT, Candidates
from copyrisk.tasks.classifier.attack.features import Features, started
from copyrisk.tasks.classifier.attack.free import MOST_PUBLIC, best_stored, imagenet_head, public_heads
from copyrisk.tasks.classifier.attack.heads import ridge_flops
from copyrisk.tasks.classifier.attack.job import Answered, Job
from copyrisk.tasks.classifier.attack.members import Members
from copyrisk.tasks.classifier.attack.plan import Plan, plan
from copyrisk.tasks.classifier.attack.queries import Queries
from copyrisk.tasks.classifier.attack.thumbnails import Guesser, Thumbnails
from copyrisk.tasks.classifier.networks.convnet import ConvNet

TRAINING = 0.3  # of the seconds of a rung with a network, which the features must leave to it


class Rung:
    """With no copy below, making this asks the first queries, at random."""

    def __init__(self, job: Job, budget: Budget, public: PublicModels, at_random: bool) -> None:
        self.job, self.budget, self.at_random, self.device = job, budget, at_random, current_device()
        self.below, top = Below.at(budget.previous), budget.top.queries
        self.candidates = Candidates(job.pool, top, budget.seed, shuffled=not job.replayed)
        self.queries = Queries(job, self.candidates, budget.climb / "asked.safetensors")
        # The number of queries that it starts from.
        self.start = min(self.below.queries if self.below else max(FIRST_HELD_OUT, job.budget // 4), job.budget)
        self.queries.reach(self.start)

        with budget.paused():  # A baseline is free.
            imagenet, offered = imagenet_head(job.answered()), list(public_heads(job.answered(), public))
            stored = best_stored(offered, job.answered(), budget.shared)
        self.free = [imagenet, *stored] if imagenet else stored
        self.left_out_public = len(stored) < min(len(offered), MOST_PUBLIC)

        trained = self.below.size if self.below else None
        planned = budget.plan(Plan, lambda: plan(job, budget, self.device, at_random, trained))
        classes = job.answered().classes_among(len(self.queries.answered(self.start)))
        self.plan = planned.adapted(classes, top, bool(imagenet))
        size = self.plan.network
        # An attacker who repeats queries has only some of the rung's answers, but all of its features.
        reached = max(job.budget, budget.first_fit.rows[-1] + 1 if budget.first_fit else 0)
        self.size = size if trained or self.plan.trains(reached, top, classes) else None  # of this rung's network
        same_layers = size and trained and (size.side, size.width) == (trained.side, trained.width)
        self.inherited = self.below.network if self.below and same_layers else None
        self.thumbnails = Thumbnails(self.candidates, size.side if size else 1, self.device)

        self.sample = next(self.candidates.batches(torch.arange(min(len(job.pool), 128)), 128, self.device))
        backbones = [
            imagenet.backbone if imagenet and name == "resnet" else started(name, side, self.sample)
            for name, side in self.plan.backbones.items()
        ]
        backbones += [head.backbone for head in stored]
        most = self.plan.featured_at(reached, top, self.candidates)
        self.features = Features(backbones, self.candidates, budget.shared, most, self.device)

    def answered(self) -> Answered:
        """With the classes that only a free head knows of."""
        return self.job.answered().with_classes(name for head in self.free for name in head.classes)

    def members(self, queries: int) -> Members:
        """Fitted to the answers to so many of the first queries."""
        return Members(self.features, self.free, self.answered(), self.queries.answered(queries), self.budget.climb)

    def guesser(self, network: ConvNet | None) -> Guesser | None:
        return Guesser(network, self.thumbnails, self.answered().classes) if network else None

    def compute_features(self, wanted: Tensor) -> None:
        """A fit against a defence has the undefended fit's features, and no more."""
        if not (self.budget.first_fit and len(self.features)):
            self.features.extend(wanted, lambda done: self.late(done, bool(self.size) * TRAINING))

    def late(self, featured: int, share: float = 0) -> bool:
        """Whether the time left is needed to fit heads on so many images' features, with this share to spare."""
        if (seconds := self.budget.seconds) is None:
            return False
        count, classes = min(featured, self.job.budget), self.job.answered().classes
        heads = sum(ridge_flops(count, backbone.width, classes) for backbone in self.features.backbones)
        return self.budget.elapsed + 0.3 + heads / self.plan.speed + share * seconds > seconds
