"""The fast recipe's arithmetic rate beside a plain matrix product: `python benchmarks/flops.py`.

The two take turns, so that a machine whose speed varies slows both alike. A step's operations are counted by torch, and
its time includes drawing and augmenting its windows.
"""

import time

import torch
from common import header, row
from torch.utils.flop_counter import FlopCounterMode

from copyrisk.devices import current_device, native_bf16
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.plan import plan_for, work
from copyrisk.tasks.image.attack.step import Step, graphs_work
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.unet import UNet

ROUNDS, SPELL = 10, 0.25  # seconds


def rate(step, flops):
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SPELL:
        step()
        count += 1
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return count * flops / (time.perf_counter() - began) / 1e9


def measure(scale, seconds, bf16, device):
    pair = torch.rand(1, 3, 128, 128), torch.rand(1, 3, 128 * scale, 128 * scale)
    data = TrainingSet([pair], Geometry(3, 3, scale), torch.zeros(3), 0)
    chosen = plan_for(data.geometry, work(seconds, None, device), device)
    net = UNet(data.geometry, chosen.widths, chosen.depths).to(device, memory_format=torch.channels_last)
    sampler, step = Sampler(data, chosen.side, device), Step(net, 1e-5, bf16, graphs_work(device))
    side = 8192 if device.type == "cuda" else 1024
    matrix = torch.rand(side, side, device=device, dtype=torch.bfloat16 if bf16 else torch.float32)

    def take():
        code = augment.random_code(chosen.batch, augment.AUGMENTATIONS)
        step(0.1, augment.apply_code(sampler.training(chosen.batch), code), code)

    with FlopCounterMode(display=False) as counter:
        take()
    for _ in range(5):
        take()
    counts = counter.get_flop_counts()["Global"]
    network = sum(count for operation, count in counts.items() if "convolution" in str(operation))
    rounds = [(rate(take, sum(counts.values())), rate(lambda: matrix @ matrix, 2 * side**3)) for _ in range(ROUNDS)]
    ours, plain = torch.tensor(rounds).mean(0).tolist()
    return ours, plain, 100 * ours / plain, 100 * ours / plain * network / sum(counts.values())


def table():
    device = current_device()
    header("Scale", "Budget, s", "Precision", "Steps, GFLOP/s", "Product, GFLOP/s", "Share, %", "Network alone, %")
    for bf16 in sorted({False, native_bf16(device)}):
        for scale, seconds in ((1, 20), (1, 60), (1, 300), (4, 20)):
            row(f"×{scale}", seconds, "bfloat16" if bf16 else "float32", *measure(scale, seconds, bf16, device))


if __name__ == "__main__":
    table()
