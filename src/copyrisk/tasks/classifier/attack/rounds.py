"""A rung's new queries, which are those that the vote so far is least sure of."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.queries import most_telling
from copyrisk.tasks.classifier.attack.rung import Rung
from copyrisk.tasks.classifier.attack.vote import Vote

GROWTH, MOST_ROUNDS = 2, 3  # Heads are quick to fit, so they choose again whenever their answers have doubled.
SURVEYED = 5  # candidates that a rung looks at for each of its queries


def ask(rung: Rung) -> tuple[Tensor, Tensor]:
    """Spend the rung's queries. Returns the candidates with features that are left, and the vote's guesses at them.

    The network below chooses in one round, since one that is half trained would do no better. Candidates without
    features get no guesses, since a network loses by learning its own.
    """
    growth = rung.job.budget / rung.start
    count = 1 if rung.inherited else min(max(math.ceil(math.log(growth, GROWTH)), 1), MOST_ROUNDS)
    for before, after in pairwise(round(rung.start * growth ** (number / count)) for number in range(count + 1)):
        ids, guesses = _round(rung, before, after)
    left = ids.argsort()
    left = left[rung.features.has(ids[left]) & ~torch.isin(ids[left], rung.queries.ids)]
    return ids[left], guesses[left, : rung.job.answered().classes]


def _round(rung: Rung, before: int, after: int) -> tuple[Tensor, Tensor]:
    """Go from `before` queries to `after`. Returns the candidates that were looked at, and the vote on each."""
    queries, candidates, features, total = rung.queries, rung.candidates, rung.features, rung.job.budget
    surveyed = len(candidates.pool) if rung.job.replayed else max(SURVEYED * total, features.most)
    others = candidates.others(min(rung.plan.candidates, surveyed), queries.ids[:before])
    network, seed = rung.guesser(rung.inherited), rung.budget.seed + after
    chooses = not rung.at_random and len(queries.ids) < after and len(others) > after - before
    if network and chooses:
        others = others[most_telling(network(others).softmax(1), seed)]
    # Features go to held-out queries first, those to come included, then to other answers, then to what may be chosen.
    bought = queries.answered(total)
    certain = torch.cat([bought, torch.arange(total)[len(queries.ids) :]])
    rung.compute_features(torch.cat([certain[candidates.held_out(certain)], bought, others]))

    others = others if network and chooses else others[features.has(others)]
    # Where no time is left to fit the heads again, those of the start go on choosing.
    members = rung.members(rung.start if rung.late(len(features), 0.1) else before)
    guesses = Vote(members, network).opinions(others)
    ranked = others[most_telling(guesses, seed)]
    featured = features.has(ranked)  # An answer teaches the heads only if its image has features.
    queries.reach(after, torch.cat([ranked[featured], ranked[~featured]]) if chooses else None)
    rung.compute_features(queries.answered(after))
    return others, guesses
