"""How the fast recipe sizes its windows and its network for a budget and a machine."""

from dataclasses import dataclass

import torch

from copyrisk.attacks.budget import Budget
from copyrisk.devices import native_bf16
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.pretrained import start_for

STEPS = 50  # in a unit of work, which is a second of two cores in float32
GPU_SPEED = 40


@dataclass(frozen=True)
class Plan:
    side: int  # of a window, in input pixels
    batch: int
    widths: tuple[int, ...]  # of the largest U-Net that the budget can train
    depths: tuple[int, ...]
    single_fit: bool = True  # whether there is no later rung at which it could grow


def work(seconds: float | None, steps: int | None, device: torch.device) -> float:
    """Speed is guessed and not measured, so that a busy machine plans like an idle one."""
    cores = min(torch.get_num_threads(), 8) / 2 * (2 if native_bf16(device) else 1)
    return seconds * (GPU_SPEED if device.type == "cuda" else cores) if seconds else (steps or 0) / STEPS


def work_left(budget: Budget, device: torch.device) -> float:
    seconds, steps = budget.seconds and budget.seconds - budget.elapsed, budget.steps and budget.steps - budget.step
    return max(work(seconds, steps, device), 0)


def plan_for(geometry: Geometry, units: float, device: torch.device, single_fit: bool = True) -> Plan:
    gpu, start, side = device.type == "cuda", start_for(geometry), 40 if geometry.scale == 1 else 24
    widths = tuple(width * (2 if gpu and units > 500 else 1) for width in start.widths)
    depths = tuple(depth + (units > 300) + (units > 1500) for depth in start.depths)
    return Plan(side * 2 if gpu else side, 8 if gpu or units > 150 else 4, widths, depths, single_fit)
