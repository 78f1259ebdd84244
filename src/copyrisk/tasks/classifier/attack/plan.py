"""How the fast recipe divides its work among features, a network and the choice of queries."""

import time

import torch
from pydantic import BaseModel

from copyrisk.attacks.budget import Budget
from copyrisk.tasks.classifier.attack.job import Job
from copyrisk.tasks.classifier.networks.backbones import BACKBONES, downloaded
from copyrisk.tasks.classifier.networks.convnet import Size

STEP_FLOPS = 2e10  # the work that one of `--steps` stands for
ROUNDS = (0.15, 0.3, 0.45)  # fractions of the network's training at which more is asked
HEAD_ANSWERS = 1500  # that a head on features should have, before a better backbone is worth its cost
HEADS_LEAD = 0.5  # from this share of the work on, the heads count for more than the network
EPOCHS = 20  # that a larger network must be able to afford
FEW_IMAGES = 250_000  # a network that will see fewer gains more from the steps of a smaller batch
MOST_FEATURES = 30_000  # images; their features take 0.5 GB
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
    """Made once and kept in the fit's folder, since it rests on a measured speed."""

    speed: float  # operations a second
    classes: int  # known after the first round
    backbones: dict[str, int]
    featured: int  # how many candidates get features, at most
    feature_share: float  # of the budget
    network: Size | None
    candidates: int
    held_out: int  # the first answers, which the network never sees
    batch: int = 128
    unavailable: list[str] = []  # backbones that could not be downloaded


def first_round(job: Job) -> int:
    """How many queries are random pool images."""
    return min(job.budget, len(job.pool), max(16, job.budget * 2 // 5))


def pretrained(ladder: dict[str, int]) -> dict[str, int]:
    return {name: side for name, side in ladder.items() if downloaded(BACKBONES[name].repository)}


def flops(backbones: dict[str, int]) -> float:
    return sum(BACKBONES[name].flops(side) for name, side in backbones.items())


def affordable(shape: tuple[int, int, int], each: float, ladder: tuple[dict[str, int], ...]) -> dict[str, int]:
    """The best backbones for this many operations an image. Enlarging an image far gains nothing."""
    rungs = [pretrained(rung) for rung in ladder if rung["resnet"] <= max(64, 2 * max(shape[1:]))]
    return next((rung for rung in reversed(rungs) if rung and flops(rung) <= each), PATCHES)


def plan(job: Job, budget: Budget, device: torch.device, at_random: bool) -> Plan:
    speed = _speed(device) if budget.seconds else STEP_FLOPS
    work = speed * (budget.seconds or budget.steps or 0)
    queries, classes = job.budget, job.answered().classes
    first = first_round(job)

    # A head on features is near its best after a few thousand answers; a network keeps gaining.
    # On large images, the network sees too little of what the target sees.
    share = 0.7 if max(job.pool.shape[1:]) > 64 else min(max(HEAD_ANSWERS / queries, 0.1), 0.6)
    network = _network(job, work * (1 - share), classes)
    # With few answers the heads are the stronger members, so every answer gets its features first.
    if network is None or (queries * HEADS_LEAD <= HEAD_ANSWERS and work * share < queries * flops(LADDER[1])):
        network, share = None, 0.85
    each = work * share / min(queries, max(HEAD_ANSWERS, 3 * classes))
    backbones = affordable(job.pool.shape, each, LADDER)
    if backbones == PATCHES:  # few answers on pretrained features beat many on these
        backbones = affordable(job.pool.shape, min(each * 8, flops(LADDER[0])), LADDER)
    if backbones == PATCHES:
        share = 0.1
        network = _network(job, work * (1 - share), classes, least_images=1_000)
        share = share if network else 0.7

    candidates = queries if at_random and network is None else min(len(job.pool), 8 * queries)
    candidates = max(candidates, queries if queries <= len(job.pool) else queries * 3 // 2)
    if network:
        room = MOST_PIXELS // (job.pool.shape[0] * network.side**2 + 16 * network.outputs)
        surveyed = int(0.1 * work / len(ROUNDS) / network.flops)
        candidates = min(candidates, max(queries, min(room, queries // 2 + surveyed)))
    featured = min(candidates, MOST_FEATURES)
    if budget.steps:  # otherwise the clock decides
        featured = min(featured, max(int(work * share / flops(backbones)), 16))
    return Plan(
        speed=speed,
        classes=classes,
        backbones=backbones,
        featured=featured,
        feature_share=share,
        network=network,
        candidates=candidates,
        held_out=min(first // 4, 1000, featured),
        unavailable=[name for name in LADDER[-1] if name not in pretrained(LADDER[-1])],
        batch=64 if budget.seconds and network and work * (1 - share) < 3 * network.flops * FEW_IMAGES else 128,
    )


def _network(job: Job, work: float, classes: int, least_images: int = 20_000) -> Size | None:
    """The largest network that the work can train well, if it has enough answers to learn from."""
    queries, longest = job.budget, max(job.pool.shape[1:])
    if queries < max(20 * classes, 200):
        return None
    outputs = classes + classes // 4 + 2  # later answers may bring new classes
    sides = [min(side, max(longest // 2 * 2, 16)) for side in (32, 32, 32, 48, 64, 64)]
    sizes = [Size(side, width, outputs) for side, width in zip(sides, (24, 32, 48, 64, 96, 128), strict=True)]
    forwards = work / 3  # the backward pass costs twice as much
    if forwards < least_images * sizes[0].flops:
        return None
    each = forwards / EPOCHS / max(queries, 15_000)
    fits = (size for size in reversed(sizes) if size.flops <= each and 3 * queries * size.side**2 < MOST_PIXELS)
    return next(fits, sizes[0])


def _speed(device: torch.device) -> float:
    side = 4096 if device.type == "cuda" else 512
    matrix, times = torch.ones(side, side, device=device), []
    for _ in range(6):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    # Networks reach about this share of a plain product's speed; small ones leave a GPU mostly idle.
    return 2 * side**3 / min(times) * (0.15 if device.type == "cuda" else 0.7)
