"""The tuned recipe: heads on pretrained features and a small network, which choose the queries and then vote."""

from typing import Any

import torch
from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.attacks.budget import Budget, Fitting, seed_all
from copyrisk.devices import current_device
from copyrisk.tasks.classifier.attack.cache import FEATURES, PLAN, QUERIES, stash, stashed
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.ensemble import Panel
from copyrisk.tasks.classifier.attack.features import features_of, started
from copyrisk.tasks.classifier.attack.heads import ridge_flops, weigh
from copyrisk.tasks.classifier.attack.job import Fitted, Job
from copyrisk.tasks.classifier.attack.plan import (
    HEADS_LEAD,
    LADDER,
    PATCHES,
    ROUNDS,
    Plan,
    first_round,
    plan,
    pretrained,
)
from copyrisk.tasks.classifier.attack.queries import Queries, most_telling
from copyrisk.tasks.classifier.attack.quick import quick_copies
from copyrisk.tasks.classifier.attack.training import Trainer
from copyrisk.tasks.classifier.networks.stack import Blueprint, Stack

__all__ = ["BUDGET", "build", "fit", "prepare", "quick_copies"]

BUDGET = Budget(seconds=60)


def prepare(job: Job) -> None:
    """Download the backbones, which is no part of a fit's time."""
    pretrained(LADDER[-1])


def build(blueprint: dict[str, Any]) -> Stack:
    return Stack(Blueprint.model_validate(blueprint)).eval()


def fit(job: Job, fitting: Fitting) -> Fitted:
    attack = Attack(job, fitting)
    if attack.plan.network:
        return attack.finish(attack.train())
    attack.choose_by_heads()
    return attack.finish(None)


class Attack:
    def __init__(self, job: Job, fitting: Fitting) -> None:
        """Ask a first round at random, make a plan, and compute the features."""
        self.job, self.fitting, self.device = job, fitting, current_device()
        budget, record = job.oracle.budget, fitting.folder / QUERIES
        Queries(job.oracle, Candidates(job.pool, 0, fitting.seed), record).reach(first_round(job))
        self.plan = self._plan()
        self.candidates = Candidates(job.pool, self.plan.candidates, fitting.seed)
        self.queries = Queries(job.oracle, self.candidates, record)
        self.sample = next(self.candidates.batches(torch.arange(min(self.plan.candidates, 128)), 128, self.device))
        self.backbones = started(self.plan.backbones, job.pool.shape, self.sample)
        self.features = self._features()

        # An answer teaches the heads only if its image has features.
        for_heads = self.plan.feature_share >= HEADS_LEAD and len(self.features) > budget
        self.choice = len(self.features) if for_heads or not self.plan.network else self.plan.candidates
        self.chooses = job.student != "random" and self.choice > budget
        first = first_round(job) if self.chooses else budget
        # The number of answers at the start, and after each round.
        self.totals = [first + (budget - first) * done // len(ROUNDS) for done in range(len(ROUNDS) + 1)]
        self.queries.reach(first)
        self.held_out = torch.arange(min(self.plan.held_out, len(self.features)))
        self._panel: tuple[int, Panel] | None = None

    def train(self) -> Trainer:
        """Train the network, and stop now and then to ask about what the vote is unsure of."""
        fitting, size = self.fitting, self.plan.network
        assert size
        seed_all(fitting.seed)
        trainer, taught = Trainer(size, self.plan.batch, self.candidates, self.sample), -1
        self.panel(self.totals[0])
        fitting.reserve = self._closing_seconds(len(self.features), self.chooses)
        fitting.reserve += 3 * len(self.held_out) * size.flops / self.plan.speed
        for spent in fitting.steps({"net": trainer.net, "muon": trainer.optimisers[0], "adam": trainer.optimisers[1]}):
            memo = fitting.memo
            done = (spent - memo.setdefault("began", spent)) / (1 - memo["began"])
            due = sum(done >= mark for mark in ROUNDS)
            if memo.get("round", -1) < due:
                memo["round"] = memo.get("round", -1) + 1
                memo["guessed"], memo["guesses"] = self._round(memo["round"], trainer)
            if taught < memo["round"]:
                taught = memo["round"]
                ids = self.queries.ids[: self.totals[taught]]
                trainer.teach(self.job.oracle.answered(), ids, len(self.held_out), memo["guessed"], memo["guesses"])
            trainer.step(fitting.step, done)
        return trainer

    def choose_by_heads(self) -> None:
        for number in range(1, len(self.totals)):
            if self.chooses and len(self.job.oracle) < self.totals[number]:
                if self._late(2 * self._closing_seconds(len(self.features))):
                    break
                self._round(number, None)

    def finish(self, trainer: Trainer | None) -> Fitted:
        self.queries.reach(self.totals[-1])
        panel = self.panel(self.totals[-1])
        logits, labels = panel.held_out(trainer.logits(self.held_out, panel.classes, final=True) if trainer else None)
        blueprint = Blueprint(
            shape=self.job.pool.shape,
            classes=panel.classes,
            backbones=self.plan.backbones,
            heads=list(panel.heads),
            network=self.plan.network,
            random_queries=min(self.totals[0], len(self.job.pool)),
        )
        model = Stack(blueprint, self.backbones, trainer.net if trainer else None).to(self.device)
        for layer, head in zip(model.heads, panel.heads.values(), strict=True):
            layer.load_state_dict({"weight": head.weight, "bias": head.bias})
        model.weights = weigh(logits, labels)
        model.sharpness = torch.cat([weigh(member[None], labels) for member in logits])
        names = [*panel.names, *(["a small network trained from scratch"] if trainer else [])]
        model.to(memory_format=torch.contiguous_format).eval()
        return Fitted(model, blueprint.model_dump(mode="json"), "; ".join(names), self._notes(names, logits, labels))

    def panel(self, total: int) -> Panel:
        """Heads for the first `total` answers. They are fitted again only if more of those have features."""
        ids, answered = self.queries.ids[:total], self.job.oracle.answered()
        key = int((ids < len(self.features)).sum())
        if not self._panel or self._panel[0] != key or self._panel[1].classes != answered.classes:
            self._panel = key, Panel(self.backbones, self.features, answered, ids)
        return self._panel[1]

    def _round(self, number: int, trainer: Trainer | None) -> tuple[Tensor, Tensor]:
        """Ask this round's queries. Returns the candidates that are left, with the vote's guesses at them."""
        before, after = self.totals[max(number - 1, 0)], self.totals[number]
        panel, trained = self.panel(before), trainer if number else None
        ids = self.queries.unasked(self.plan.candidates if trained else len(self.features), before)
        if not len(ids):
            return ids, torch.empty(0, panel.classes)
        logits = [trained.logits(some, panel.classes) for some in (ids, self.held_out)] if trained else []
        guesses = panel.opinions(ids, *logits)
        ranked = ids[most_telling(guesses, self.fitting.seed + number)]
        self.queries.reach(after, ranked[ranked < self.choice])
        left = ~torch.isin(ids, self.queries.ids[:after])
        return ids[left], guesses[left].cpu()

    def _plan(self) -> Plan:
        path = self.fitting.folder / PLAN
        if not path.exists():
            with replacing(path) as partial:
                partial.write_text(plan(self.job, self.fitting.budget, self.device).model_dump_json())
        return Plan.model_validate_json(path.read_text())

    def _features(self) -> Tensor:
        path, seconds = self.fitting.folder / FEATURES, self.fitting.budget.seconds or 0
        if not path.exists():
            # Without a network, all the time that the heads do not need is theirs.
            others = seconds * (1 - self.plan.feature_share) if self.plan.network else 0

            def late(done: int) -> bool:
                rounds = 1 + len(ROUNDS) * (done > self.job.oracle.budget)
                return self._late(max(others, rounds * self._closing_seconds(done)))

            stash(features_of(self.backbones, self.candidates, self.plan.featured, late, self.device), path)
        return stashed(path).to(self.device).float()

    def _closing_seconds(self, featured: int, refit: bool = True) -> float:
        """About how long it takes to fit the heads and weigh the vote."""
        count, classes = min(featured, self.job.oracle.budget), self.plan.classes
        work = sum(ridge_flops(count, backbone.width, classes) for backbone in self.backbones)
        return 0.3 + refit * work / self.plan.speed

    def _late(self, needed: float) -> bool:
        seconds = self.fitting.budget.seconds
        return seconds is not None and self.fitting.seconds + needed > seconds

    def _notes(self, names: list[str], logits: Tensor, labels: Tensor) -> list[str]:
        rates = (logits.argmax(2) == labels).float().mean(1).tolist()
        alone = "; ".join(f"{name}, {rate:.0%}" for name, rate in zip(names, rates, strict=True))
        notes = [f"Each member's agreement with {len(labels):,} answers that it had not learned from: {alone}."]
        if self.plan.backbones == PATCHES:
            why = "the budget was too small for one" if pretrained(LADDER[-1]) else "none could be downloaded"
            notes.append(f"The attack had no pretrained backbone: {why}. An attacker with one may do far better.")
        if made := int((self.queries.ids >= len(self.job.pool)).sum()):
            notes.append(f"{made:,} queries were made by shifting, mirroring and blending pool images.")
        return notes
