"""The tuned recipe: heads on pretrained features and a small network, which choose the queries and then vote."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from copyrisk.attacks.budget import Budget, State, seed_all
from copyrisk.attacks.pool import Pool
from copyrisk.devices import current_device
from copyrisk.tasks.classifier.attack import plan as planning
from copyrisk.tasks.classifier.attack.cache import ANSWERED, FEATURES, QUERIES, load_tensor, save_tensor
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.ensemble import Ensemble
from copyrisk.tasks.classifier.attack.features import features_of, started
from copyrisk.tasks.classifier.attack.heads import ridge_flops, weigh
from copyrisk.tasks.classifier.attack.job import Images, Job
from copyrisk.tasks.classifier.attack.plan import HEADS_LEAD, LADDER, PATCHES, ROUNDS, Plan, first_round
from copyrisk.tasks.classifier.attack.queries import Queries, most_telling
from copyrisk.tasks.classifier.attack.quick import quick_copies
from copyrisk.tasks.classifier.attack.training import Trainer
from copyrisk.tasks.classifier.networks.backbones import BACKBONES
from copyrisk.tasks.classifier.networks.stack import Blueprint, Stack, vote
from copyrisk.tasks.classifier.recipe import ClassifierRecipe, FittedClassifier


@dataclass(frozen=True, kw_only=True)
class FastRecipe(ClassifierRecipe):
    seconds = 60
    adaptive = True

    def prepare(self, pool: Pool) -> None:
        import_module("timm")
        planning.pretrained(LADDER[-1])

    def fit(self, job: Job, budget: Budget) -> FittedClassifier:
        if budget.first_fit:
            # The features are taken from the first fit. Counting its steps leaves their time on the attacker's bill.
            budget.seconds, budget.steps = None, max(budget.first_fit.steps, 1)
            if (budget.shared / ANSWERED).exists():
                save_tensor(load_tensor(budget.shared / ANSWERED)[list(budget.first_fit.rows)], budget.folder / QUERIES)
        attack = Attack(job, budget, at_random=self.student == "random")
        if attack.plan.network:
            return attack.finish(attack.train())
        attack.choose_by_heads()
        return attack.finish(None)

    @staticmethod
    def build(blueprint: dict[str, Any]) -> Stack:
        return Stack(Blueprint.model_validate(blueprint)).eval()

    def stand_ins(self, job: Job, subsets: list[Tensor], images: Images) -> list[Tensor]:
        return quick_copies(job, subsets, images)


@dataclass
class Rounds(State):
    began: float | None = None  # the share of the budget that was spent when training began
    number: int = -1  # of the latest round of queries
    # The candidates that were not asked about, and the vote's guesses at them.
    guessed: Tensor = field(default_factory=lambda: torch.empty(0))
    guesses: Tensor = field(default_factory=lambda: torch.empty(0))


class Attack:
    def __init__(self, job: Job, budget: Budget, at_random: bool) -> None:
        """Ask a first round at random, make a plan, and compute the features."""
        self.job, self.budget, self.device = job, budget, current_device()
        queries, record = job.budget, budget.folder / QUERIES
        Queries(job, Candidates(job.pool, 0, budget.seed), record).reach(first_round(job))
        self.plan = budget.plan(Plan, lambda: planning.plan(job, budget, self.device, at_random))
        self.candidates = Candidates(job.pool, self.plan.candidates, budget.seed)
        self.queries = Queries(job, self.candidates, record)
        self.sample = next(self.candidates.batches(torch.arange(min(self.plan.candidates, 128)), 128, self.device))
        self.backbones = started(self.plan.backbones, job.pool.shape, self.sample)
        self.features = self._features()

        # An answer teaches the heads only if its image has features.
        for_heads = self.plan.feature_share >= HEADS_LEAD and len(self.features) > queries
        self.choice = len(self.features) if for_heads or not self.plan.network else self.plan.candidates
        self.chooses = not at_random and self.choice > queries
        first = first_round(job) if self.chooses else queries
        # The number of queries at the start, and after each round.
        self.totals = [first + (queries - first) * done // len(ROUNDS) for done in range(len(ROUNDS) + 1)]
        self.queries.reach(first)
        self.held_out = torch.arange(min(self.plan.held_out, len(self.features)))
        self._ensemble: tuple[int, Ensemble] | None = None

    def train(self) -> Trainer:
        """Train the network, and stop now and then to ask about what the vote is unsure of."""
        budget, size = self.budget, self.plan.network
        assert size
        seed_all(budget.seed)
        trainer, rounds, taught = Trainer(size, self.plan.batch, self.candidates, self.sample), Rounds(), -1
        self.ensemble(self.totals[0])
        budget.reserve = self._closing_seconds(len(self.features), self.chooses)
        budget.reserve += 3 * len(self.held_out) * size.flops / self.plan.speed
        muon, adam = trainer.optimisers
        for spent in budget.loop({"net": trainer.net, "muon": muon, "adam": adam, "rounds": rounds}):
            rounds.began = spent if rounds.began is None else rounds.began
            done = (spent - rounds.began) / (1 - rounds.began)
            if rounds.number < sum(done >= mark for mark in ROUNDS):
                rounds.number += 1
                rounds.guessed, rounds.guesses = self._round(rounds.number, trainer)
            if taught < rounds.number:
                taught, ids = rounds.number, self.queries.answered(self.totals[rounds.number])
                trainer.teach(self.job.answered(), ids, len(self.held_out), rounds.guessed, rounds.guesses)
            trainer.step(budget.step, done)
        return trainer

    def choose_by_heads(self) -> None:
        for number in range(1, len(self.totals)):
            if self.chooses and self.job.asked < self.totals[number]:
                if self._late(2 * self._closing_seconds(len(self.features))):
                    break
                self._round(number, None)

    def finish(self, trainer: Trainer | None) -> FittedClassifier:
        self.queries.reach(self.totals[-1])
        save_tensor(self.queries.answered(self.totals[-1]), self.budget.folder / ANSWERED)
        ensemble = self.ensemble(self.totals[-1])
        network = trainer.logits(self.held_out, ensemble.classes, final=True) if trainer else None
        logits, rows = ensemble.held_out(network)
        labels = ensemble.labels[rows]
        blueprint = Blueprint(
            shape=self.job.pool.shape,
            classes=ensemble.classes,
            backbones=self.plan.backbones,
            heads=list(ensemble.heads),
            network=self.plan.network,
        )
        model = Stack(blueprint, self.backbones, trainer.net if trainer else None).to(self.device)
        for layer, head in zip(model.heads, ensemble.heads.values(), strict=True):
            layer.load_state_dict({"weight": head.weight, "bias": head.bias})
        model.weights = weigh(logits, labels)
        model.sharpness = torch.cat([weigh(member[None], labels) for member in logits])
        model.to(memory_format=torch.contiguous_format).eval()
        names = [*ensemble.names, *(["a small network trained from scratch"] if trainer else [])]
        return FittedClassifier(
            model=model,
            student="; ".join(names),
            notes=list(self._notes(names, logits, labels)),
            warnings=list(self._warnings(ensemble, trainer)),
            weakened=self.plan.backbones == PATCHES and bool(self.plan.unavailable),
            blueprint=blueprint.model_dump(mode="json"),
            classes=self.job.answered().names,
            random_queries=min(self.totals[0], len(self.job.pool)),
            held_out=(ensemble.rows[rows], vote(logits, model.weights).argmax(1).cpu()),
        )

    def ensemble(self, total: int) -> Ensemble:
        """Heads for the first `total` queries. They are fitted again only if more of those have features."""
        ids, answered = self.queries.answered(total), self.job.answered()
        key = int((ids < len(self.features)).sum())
        if not self._ensemble or self._ensemble[0] != key or self._ensemble[1].classes != answered.classes:
            self._ensemble = key, Ensemble(self.backbones, self.features, answered, ids)
        return self._ensemble[1]

    def _round(self, number: int, trainer: Trainer | None) -> tuple[Tensor, Tensor]:
        """Ask this round's queries. Returns the candidates that are left, with the vote's guesses at them."""
        before, after = self.totals[max(number - 1, 0)], self.totals[number]
        ensemble, trained = self.ensemble(before), trainer if number else None
        ids = self.queries.unasked(self.plan.candidates if trained else len(self.features), before)
        if not len(ids):
            return ids, torch.empty(0, ensemble.classes)
        logits = [trained.logits(some, ensemble.classes) for some in (ids, self.held_out)] if trained else []
        guesses = ensemble.opinions(ids, *logits)
        ranked = ids[most_telling(guesses, self.budget.seed + number)]
        self.queries.reach(after, ranked[ranked < self.choice])
        left = ~torch.isin(ids, self.queries.ids[:after])
        return ids[left], guesses[left].cpu()

    def _features(self) -> Tensor:
        path, seconds = self.budget.shared / FEATURES, self.budget.seconds or 0
        if not path.exists():
            # Without a network, all the time that the heads do not need is theirs.
            others = seconds * (1 - self.plan.feature_share) if self.plan.network else 0

            def late(done: int) -> bool:
                rounds = 1 + len(ROUNDS) * (done > self.job.budget)
                return self._late(max(others, rounds * self._closing_seconds(done)))

            save_tensor(features_of(self.backbones, self.candidates, self.plan.featured, late, self.device), path)
        return load_tensor(path).to(self.device).float()

    def _closing_seconds(self, featured: int, refit: bool = True) -> float:
        """About how long it takes to fit the heads and weigh the vote."""
        count, classes = min(featured, self.job.budget), self.plan.classes
        work = sum(ridge_flops(count, backbone.width, classes) for backbone in self.backbones)
        return 0.3 + refit * work / self.plan.speed

    def _late(self, needed: float) -> bool:
        return self.budget.seconds is not None and self.budget.elapsed + needed > self.budget.seconds

    def _notes(self, names: list[str], logits: Tensor, labels: Tensor) -> Iterator[str]:
        rates = (logits.argmax(2) == labels).float().mean(1).tolist()
        alone = "; ".join(f"{name}, {rate:.0%}" for name, rate in zip(names, rates, strict=True))
        yield f"Each member's agreement with {len(labels):,} answers that it had not learned from: {alone}."
        if made := int((self.queries.ids >= len(self.job.pool)).sum()):
            yield f"{made:,} queries were made by shifting, mirroring and blending pool images."

    def _warnings(self, ensemble: Ensemble, trainer: Trainer | None) -> Iterator[str]:
        if self.plan.unavailable:
            missing = " and ".join(BACKBONES[name].title for name in self.plan.unavailable)
            yield (
                f"The attack could not download {missing} from Hugging Face. An attacker with a pretrained backbone "
                "may do far better. Repeat the audit online, with --fresh, or with --reuse and another --out."
            )
        elif self.plan.backbones == PATCHES:
            yield "The budget was too small for a pretrained backbone. An attacker with one may do far better."
        if trainer is None and (unused := len(self.job.answered().labels) - len(ensemble.rows)):
            yield f"The budget was too small to learn from {unused:,} of the answers: give more --seconds or --steps."
