"""Whether a client's pictures look made or foreign, beside the owner's usual ones.

Each test gives every picture a score, and a client the median of its pictures'. A client with narrow tastes sends one
corner of the usual pictures, so each limit is set by the highest medians of such corners.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.ridge import ridge
from copyrisk.watching.features import Describer

FOLDS, CLUSTER = 8, 12  # and the usual pictures in a cluster, all of which go to one fold
PASSED_OVER, FEWEST_PASSED_OVER = 0.015, 4  # the nearest usual pictures, which may be near copies of one
CORNER, LEAST_CORNER = 0.03, 12  # of the usual pictures, which a narrow taste is taken to span
CORNERS_BELOW = 0.995  # the share of corners that a limit lies above
# Spreads that are added to each limit. New scenes are always a little strange, while blends are easily missed.
FOREIGN_MARGIN, BLEND_MARGIN = 0.35, -0.4
CHANCE = 2.0  # standard errors of a client's median, which are added to the limit

Score = Callable[[Tensor], Tensor]  # of each picture, from its features


@dataclass(frozen=True)
class Test:
    reason: str  # It completes the words "Its pictures", and steers nothing.
    score: Score
    limit: float
    spread: float  # of the scores within a corner

    def excess(self, features: Tensor) -> float:
        """How far the client is past the limit, in spreads."""
        chance = CHANCE * (math.pi / 2 / len(features)) ** 0.5
        return (float(self.score(features).median()) - self.limit) / self.spread - chance


def calibrated(describer: Describer, usual: Tensor) -> list[Test]:
    """`usual` are thumbnails. Each is scored by a test that has learned neither from it nor from its near copies."""
    features = describer.features(usual)
    centre, scale = features.mean(0), features.std(0) + 0.1 * features.std(0).mean() + 1e-6
    standard = (features - centre) / scale
    distances = torch.cdist(standard, standard)
    corners = distances.topk(max(round(CORNER * len(usual)), LEAST_CORNER), largest=False).indices

    def test(reason: str, margin: float, score: Score, own: Tensor) -> Test:
        limit, spread = own[corners].median(1).values.quantile(CORNERS_BELOW), own[corners].std(1).median() + 1e-6
        return Test(reason, score, float(limit + margin * spread), float(spread))

    def from_usual(others: Tensor) -> Tensor:
        return torch.cdist((others - centre) / scale, standard)

    folds = _folds(standard)
    blends = describer.features(_blends(usual, folds))
    return [
        test(
            "look foreign to your usual ones",
            FOREIGN_MARGIN,
            *_strangeness(distances.fill_diagonal_(torch.inf), from_usual),
        ),
        test("look like blends of other pictures", BLEND_MARGIN, *_told_apart(features, blends, folds)),
    ]


def _strangeness(distances: Tensor, from_usual: Score) -> tuple[Score, Tensor]:
    """A picture's distance to near usual ones, over their own to theirs. A sparse corner is then no stranger."""
    count = max(round(PASSED_OVER * len(distances)), FEWEST_PASSED_OVER)

    def near(apart: Tensor) -> tuple[Tensor, Tensor]:
        lengths, which = apart.topk(2 * count, largest=False)
        return lengths[:, count:].mean(1) + 1e-3, which

    reach, _ = near(distances)

    def score(apart: Tensor) -> Tensor:
        own, which = near(apart)
        return (own / reach[which].mean(1)).log()

    return lambda features: score(from_usual(features)), score(distances)


def _told_apart(usual: Tensor, made: Tensor, folds: Tensor) -> tuple[Score, Tensor]:
    wanted = torch.cat([torch.zeros(len(usual), 1), torch.ones(len(made), 1)])
    found = ridge(torch.cat([usual, made]), wanted, folds.repeat(2))
    return lambda features: F.linear(features, found.weight, found.bias)[:, 0], found.unseen[: len(usual), 0]


def _folds(features: Tensor) -> Tensor:
    clusters = fcluster(linkage(features, "ward"), max(len(features) // CLUSTER, FOLDS), "maxclust")
    return torch.from_numpy(clusters).long() % FOLDS


def _blends(usual: Tensor, folds: Tensor) -> Tensor:
    """Each picture with a random one of its own fold."""
    generator = torch.Generator().manual_seed(0)
    partners = torch.multinomial((folds[:, None] == folds).float().fill_diagonal_(1e-6), 1, generator=generator)
    return usual.lerp(usual[partners[:, 0]], 0.3 + 0.4 * torch.rand(len(usual), 1, 1, 1, generator=generator))
