"""One step of the fast recipe: the loss on a batch of windows, and the change to the network."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from copyrisk.attacks.budget import scale_rates, seed_all
from copyrisk.attacks.graphs import WARM_STEPS, Replayed, agree
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.devices import native_bf16
from copyrisk.tasks.image.attack.regularisation import drift
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.unet import CODE, UNet

LR, ADAM_LR, DECAY = 0.004, 0.0007, 0.03


class Step:
    """Nothing here reads a value back from the device, so a GPU never waits for Python."""

    def __init__(self, net: nn.Module, floor: float, bf16: bool, graph: bool = False) -> None:
        """Squared errors under `floor` hardly count. With `graph`, the step is recorded once and then replayed."""
        self.net, self.floor, self.bf16 = net, floor, bf16
        for tensor in net.parameters():
            tensor.grad = torch.zeros_like(tensor)  # a published network may leave some of its weights unused
        self.muon, self.adam = muon_and_adam(net, LR, ADAM_LR, DECAY)
        self.device = next(net.parameters()).device
        self._run: Callable[..., None] = Replayed(self._take) if graph else self._take

    def __call__(self, rate: float, windows: Windows, code: Tensor, calm: tuple[Tensor, ...] = ()) -> None:
        planes = windows.x, windows.y, windows.weight, windows.clipped
        code = code.to(self.device, non_blocking=True)
        self._run(code.new_full((), rate), code, *planes, *calm)

    def _take(self, rate: Tensor, code: Tensor, *planes: Tensor) -> None:
        windows, calm = Windows(*planes[:4]), planes[4:]
        with torch.autocast("cuda" if code.is_cuda else "cpu", torch.bfloat16, self.bf16, cache_enabled=False):
            guess = self.net(windows.x.contiguous(memory_format=torch.channels_last), code)
        loss = windows.loss(guess, self.floor)
        if calm:
            loss = loss + drift(self.net, *calm) / len(code)
        self.net.zero_grad(set_to_none=False)
        loss.backward()
        scale_rates([self.muon, self.adam], rate)
        self.muon.step()
        self.adam.step()


@cache
def graphs_work(device: torch.device) -> bool:
    """Whether replayed steps have matched plain ones on this machine. The fit uses a graph only then."""
    return device.type == "cuda" and agree(partial(_short_fit, device, False), partial(_short_fit, device, True))


def _short_fit(device: torch.device, graph: bool) -> Tensor:
    """The change to a small network's weights in the steps after the warm-up, each with its own batch and rate."""
    seed_all(0)
    net = UNet(Geometry(3, 3), (8, 16), (1, 1)).to(device).to(memory_format=torch.channels_last)
    step = Step(net, 1e-5, native_bf16(device), graph)
    for number, rate in enumerate([1] * WARM_STEPS + [0.5, 2, 0.1, 1, 1.5]):
        if number == WARM_STEPS:
            before = torch.cat([weight.detach().flatten() for weight in net.parameters()])
        x = torch.rand(4, 3, 16, 16).to(device)
        windows = Windows(x, 0.1 * (x.roll(number, 2) - x), torch.ones_like(x[:, :1]), torch.zeros_like(x))
        step(rate, windows, torch.rand(4, CODE), (x[:1], x[:1] / 10))
    return torch.cat([weight.detach().flatten() for weight in net.parameters()]) - before
