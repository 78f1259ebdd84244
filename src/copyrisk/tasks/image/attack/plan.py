"""How the fast recipe sizes its windows and its network for a budget and a machine."""

from dataclasses import dataclass

import torch

from copyrisk.attacks.budget import Budget
from copyrisk.devices import native_bf16
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.networks.pretrained import start_for

CLEANED_PIXELS = 25_000  # of answers that may be searched or cleaned, for each unit of work
STEPS = 50  # in a unit of work, which is a second of two cores in float32
GPU_SPEED = 40


@dataclass(frozen=True)
class Plan:
    side: int  # of a window, in input pixels
    batch: int
    widths: tuple[int, ...]  # of the U-Net, which is the pretrained one or has grown from it
    depths: tuple[int, ...]
    cleaned_pixels: float  # how many of the answers' pixels may be searched or cleaned at a time


def plan(data: TrainingSet, budget: Budget, device: torch.device) -> Plan:
    bf16, gpu = native_bf16(device), device.type == "cuda"
    # Speed is guessed and not measured, so that a busy machine plans like an idle one.
    speed = GPU_SPEED if gpu else min(torch.get_num_threads(), 8) / 2 * (2 if bf16 else 1)
    work = budget.seconds * speed if budget.seconds else (budget.steps or 0) / STEPS
    start, side = start_for(data.geometry), 40 if data.geometry.scale == 1 else 24
    widths = tuple(width * (2 if gpu and work > 500 else 1) for width in start.widths)
    depths = tuple(depth + (work > 300) + (work > 1500) for depth in start.depths)
    return Plan(side * 2 if gpu else side, 8 if gpu or work > 150 else 4, widths, depths, work * CLEANED_PIXELS)
