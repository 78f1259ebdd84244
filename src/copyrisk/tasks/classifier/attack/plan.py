"""How the fast recipe divides its work among features, a network and the choice of queries."""

import torch
from pydantic import BaseModel

from copyrisk.attacks.budget import Budget
from copyrisk.devices import measured_speed
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.networks.backbones import BACKBONES, ResNet
from copyrisk.tasks.classifier.networks.convnet import Size

STEP_FLOPS = 2e10  # the work that one of `--steps` stands for
HEAD_ANSWERS = 1500  # that a head on features should have, before a better backbone is worth its cost
HEADS_LEAD = 0.5  # from this share of the work on, the heads count for more than the network
HEADS_ALONE = 0.85  # the features' share of the work where there is no network
AHEAD = 2  # images with features for each query of a lower rung, so that the heads have some to choose from
NETWORK_FROM = 0.15  # of the top's queries: the rungs below leave their training time to those above
SURVEYS = 2  # how often the network looks at all candidates in a climb
EPOCHS = 20  # that a larger network must be able to afford
FEW_IMAGES = 250_000  # a network that will see fewer gains more from the steps of a smaller batch
FEWEST_FEATURES, MOST_FEATURES = 16, 30_000  # images; the features of the most take 0.5 GB
MOST_PIXELS = 2**29  # bytes of images kept at the network's size
PATCHES = {"patches": 32}
# From the cheapest. Below these sides, a backbone has too few positions left in its last layers.
LADDER = (
    {"resnet": 64},
    {"resnet": 64, "dino": 84},
    {"resnet": 128, "dino": 84},
    {"resnet": 224, "dino": 84},
    {"resnet": 224, "dino": 140},
    {"resnet": 224, "dino": 224},
)


class Plan(BaseModel):
    """Made once for the whole climb and kept in its folder, since it rests on a measured speed."""

    speed: float  # operations a second
    backbones: dict[str, int]
    featured: int  # how many candidates get features, at most
    feature_share: float  # of the budget
    network: Size | None
    candidates: int
    batch: int = 128
    unavailable: list[str] = []  # backbones that could not be downloaded

    def adapted(self, classes: int, top: int, imagenet: bool) -> "Plan":
        """For what the answers have shown since: how many classes there are, and whether they are ImageNet's."""
        outputs = classes + classes // 4 + 2  # Later answers may bring new classes.
        network = self.network._replace(outputs=outputs) if self.network and top >= fewest_answers(classes) else None
        backbones = self.backbones
        if imagenet:
            backbones = ({} if backbones == PATCHES else backbones) | {"resnet": ResNet.full_side}
        more = max(HEADS_ALONE / self.feature_share, 1) if self.network and not network else 1
        featured = int(self.featured * more * (flops(self.backbones) / flops(backbones)))
        featured = min(max(featured, FEWEST_FEATURES), MOST_FEATURES, self.candidates)
        return self.model_copy(update={"network": network, "backbones": backbones, "featured": featured})

    def trains(self, queries: int, top: int, classes: int) -> bool:
        """Whether the rung with so many queries starts the network, if none below has."""
        return bool(self.network and queries >= max(fewest_answers(classes), NETWORK_FROM * top))

    def featured_at(self, queries: int, top: int, candidates: Candidates) -> int:
        """How many candidates have features by the end of a rung. Room is left for later held-out answers."""
        later = int(candidates.held_out(torch.arange(min(queries, top), top)).sum())
        wanted = max(AHEAD * queries, self.featured * queries // top)
        return min(wanted, self.featured - min(later, self.featured // 2))


def pretrained(ladder: dict[str, int]) -> dict[str, int]:
    return {name: side for name, side in ladder.items() if BACKBONES[name].available()}


def flops(backbones: dict[str, int]) -> float:
    return sum(BACKBONES[name].flops(side) for name, side in backbones.items())


def affordable(shape: tuple[int, int, int], each: float, ladder: tuple[dict[str, int], ...]) -> dict[str, int]:
    """The best backbones for this many operations an image. Enlarging an image far gains nothing."""
    rungs = [pretrained(rung) for rung in ladder if rung["resnet"] <= max(64, 2 * max(shape[1:]))]
    return next((rung for rung in reversed(rungs) if rung and flops(rung) <= each), PATCHES)


def plan(job: Job, budget: Budget, device: torch.device, at_random: bool, trained: Size | None) -> Plan:
    """`trained` is the size of a network that a finished climb has left."""
    top = budget.top
    speed = measured_speed(device) if top.seconds else STEP_FLOPS
    work, queries, classes = speed * (top.seconds or top.steps or 0), top.queries, job.answered().classes

    # A head on features is near its best after a few thousand answers; a network keeps gaining.
    # On large images, the network sees too little of what the target sees.
    share = 0.7 if max(job.pool.shape[1:]) > 64 else min(max(HEAD_ANSWERS / queries, 0.1), 0.6)
    network = _network(job.pool.shape, queries, work * (1 - share), classes)
    # With few answers the heads are the stronger members, so every answer gets its features first.
    if network is None or (queries * HEADS_LEAD <= HEAD_ANSWERS and work * share < queries * flops(LADDER[1])):
        network, share = None, HEADS_ALONE
    each = work * share / min(queries, max(HEAD_ANSWERS, 3 * classes))
    backbones = affordable(job.pool.shape, each, LADDER)
    if backbones == PATCHES:  # few answers on pretrained features beat many on these
        backbones = affordable(job.pool.shape, min(each * 8, flops(LADDER[0])), LADDER)
    if backbones == PATCHES:
        share = 0.1
        network = _network(job.pool.shape, queries, work * (1 - share), classes, least_images=1_000)
        share = share if network else 0.7
    if trained and not (network and network.flops > 2 * trained.flops):  # To start anew pays only for one far larger.
        network = trained

    candidates = queries if at_random and network is None else min(len(job.pool), 8 * queries)
    candidates = max(candidates, queries if queries <= len(job.pool) else queries * 3 // 2)
    if network:
        room = MOST_PIXELS // (job.pool.shape[0] * network.side**2 + 16 * network.outputs)
        surveyed = int(0.1 * work / SURVEYS / network.flops)
        candidates = min(candidates, max(queries, min(room, queries // 2 + surveyed)))
    # Without a network, the features get all the seconds that there are.
    featured = int(work * share / flops(backbones)) if top.steps or network else MOST_FEATURES
    return Plan(
        speed=speed,
        backbones=backbones,
        featured=featured,
        feature_share=share,
        network=network,
        candidates=candidates,
        unavailable=[name for name in LADDER[-1] if name not in pretrained(LADDER[-1])],
        batch=64 if network and work * (1 - share) < 3 * network.flops * FEW_IMAGES else 128,
    )


def fewest_answers(classes: int) -> int:
    """That a network needs to learn from."""
    return max(20 * classes, 200)


def _network(
    shape: tuple[int, int, int], queries: int, work: float, classes: int, least_images: int = 20_000
) -> Size | None:
    """The largest network that the work can train well, if it has enough answers to learn from."""
    if queries < fewest_answers(classes):
        return None
    longest = max(shape[1:])
    sides = [min(side, max(longest // 2 * 2, 16)) for side in (32, 32, 32, 48, 64, 64)]
    sizes = [Size(side, width, classes) for side, width in zip(sides, (24, 32, 48, 64, 96, 128), strict=True)]
    forwards = work / 3  # the backward pass costs twice as much
    if forwards < least_images * sizes[0].flops:
        return None
    each = forwards / EPOCHS / max(queries, 15_000)
    fits = (size for size in reversed(sizes) if size.flops <= each and 3 * queries * size.side**2 < MOST_PIXELS)
    return next(fits, sizes[0])
