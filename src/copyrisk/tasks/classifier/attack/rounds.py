"""A rung's new queries, asked in rounds while its network trains. Each is chosen by the vote as it then stands."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor

from copyrisk.attacks.budget import State, seed_all
from copyrisk.tasks.classifier.attack.queries import most_telling
from copyrisk.tasks.classifier.attack.rung import Rung
from copyrisk.tasks.classifier.attack.training import Trainer
from copyrisk.tasks.classifier.attack.vote import Vote
from copyrisk.tasks.classifier.networks.convnet import ConvNet, Size

GROWTH, MOST_ROUNDS = 2, 3  # A vote chooses badly for many times more answers than it has learned from.
APART = 0.2  # of the training, between two rounds
SURVEYED = 5  # candidates that a round looks at for each query up to its end


@dataclass
class Rounds(State):
    began: float | None = None  # the share of the budget that was spent when training began
    number: int = 0  # of the latest round
    # The candidates that were not asked about, and the vote's guesses at them.
    guessed: Tensor = field(default_factory=lambda: torch.empty(0))
    guesses: Tensor = field(default_factory=lambda: torch.empty(0))


def ask_and_train(rung: Rung) -> ConvNet | None:
    """Spend the rung's queries, and return its network if it has one."""
    growth = rung.job.budget / rung.start
    count = min(max(math.ceil(math.log(growth, GROWTH)), 1), MOST_ROUNDS)
    totals = [round(rung.start * growth ** (number / count)) for number in range(count + 1)]
    first = _ask(rung, totals[0], totals[1], rung.inherited)
    if rung.size:
        return _train(rung, rung.size, totals[1:], Rounds(None, 0, *first))
    for before, after in pairwise(totals[1:]):
        # Where no time is left to fit the heads again, those of the start go on choosing.
        _ask(rung, before, after, None, refit=not rung.late(len(rung.features), 0.1))
    return None


def _train(rung: Rung, size: Size, totals: list[int], rounds: Rounds) -> ConvNet:
    budget = rung.budget
    seed_all(budget.seed)
    network = ConvNet(rung.job.pool.shape, size)
    if rung.inherited:
        network.take_over(rung.inherited)
    else:
        network.start(rung.sample.cpu())
    trainer, taught = Trainer(network, rung.plan.batch, rung.thumbnails), None
    held_out = int(rung.candidates.held_out(torch.arange(totals[-1])).sum())
    budget.reserve = 0.5 + 5 * held_out * size.flops / rung.plan.speed
    muon, adam = trainer.optimisers
    for spent in budget.loop({"net": network, "muon": muon, "adam": adam, "rounds": rounds}):
        rounds.began = spent if rounds.began is None else rounds.began
        done = (spent - rounds.began) / (1 - rounds.began)
        if rounds.number < min(done // APART, len(totals) - 1):
            rounds.number += 1
            rounds.guessed, rounds.guesses = _ask(rung, totals[rounds.number - 1], totals[rounds.number], network)
        if taught != rounds.number:
            taught, ids = rounds.number, rung.queries.answered(totals[rounds.number])
            trainer.teach(rung.job.answered(), ids, rounds.guessed, rounds.guesses)
            if taught == len(totals) - 1:
                rung.members(totals[-1])  # They are fitted now, so that the training can have all the time left.
        trainer.step(budget.step, done)
    if rounds.number < len(totals) - 1:
        _ask(rung, totals[rounds.number], totals[-1], network if budget.step else rung.inherited)
    return network


def _ask(rung: Rung, before: int, after: int, network: ConvNet | None, refit: bool = False) -> tuple[Tensor, Tensor]:
    """Go from `before` queries to `after`. Returns the candidates with features that are left, and guesses at them.

    A network gains nothing from its own guesses at the others, and loses where it is still weak.
    """
    queries, candidates, features, seed = rung.queries, rung.candidates, rung.features, rung.budget.seed + after
    surveyed = SURVEYED * (after if network else rung.job.budget)
    count = min(rung.plan.candidates, len(candidates.pool) if rung.job.replayed else max(surveyed, features.most))
    others, guesser = candidates.others(count, queries.ids[:before]), rung.guesser(network)
    chooses = not rung.at_random and len(queries.ids) < after and len(others) > after - before
    if guesser and chooses:
        others = others[most_telling(guesser(others).softmax(1), seed)]
    bought, due = queries.answered(rung.job.budget), torch.arange(rung.job.budget)
    held_out = torch.cat([bought, due[len(queries.ids) :]])
    rung.compute_features(torch.cat([held_out[candidates.held_out(held_out)], bought, others]))

    others = others if guesser and chooses else others[features.has(others)]
    guesses = Vote(rung.members(before if refit else rung.start), guesser).opinions(others)
    ranked = others[most_telling(guesses, seed)]
    featured = features.has(ranked)  # An answer teaches the heads only if its image has features.
    queries.reach(after, torch.cat([ranked[featured], ranked[~featured]]) if chooses else None)
    rung.compute_features(queries.answered(after))
    left = others.argsort()
    left = left[features.has(others[left]) & ~torch.isin(others[left], queries.ids[:after])]
    return others[left], guesses[left, : rung.job.answered().classes]
