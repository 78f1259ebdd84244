"""One step of the fast recipe: the loss on a batch of windows, and the change to the network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from copyrisk.attacks.budget import scale_rates
from copyrisk.attacks.graphs import Replayed
from copyrisk.attacks.muon import muon_and_adam
from copyrisk.tasks.image.attack.regularisation import drift
from copyrisk.tasks.image.attack.windows import Windows
from copyrisk.tasks.image.networks.unet import UNet

LR, ADAM_LR, DECAY = 0.004, 0.0007, 0.03


class Step:
    """Nothing here reads a value back from the device, so a GPU never waits for Python."""

    def __init__(self, net: nn.Module, floor: float, bf16: bool) -> None:
        """Squared errors under `floor` hardly count."""
        self.net, self.floor, self.bf16 = net, floor, bf16
        for tensor in net.parameters():
            tensor.grad = torch.zeros_like(tensor)  # a published network may leave some of its weights unused
        self.muon, self.adam = muon_and_adam(net, LR, ADAM_LR, DECAY)
        self.device = next(net.parameters()).device
        replays = self.device.type == "cuda" and isinstance(net, UNet)  # any other network may read values back
        self._run: Callable[..., None] = Replayed(self._take) if replays else self._take

    def __call__(self, rate: float, windows: Windows, code: Tensor, rehearsed: tuple[Tensor, ...] = ()) -> None:
        planes = windows.x, windows.y, windows.weight, windows.clipped
        code = code.to(self.device, non_blocking=True)
        self._run(code.new_full((), rate), code, *planes, *rehearsed)

    def _take(self, rate: Tensor, code: Tensor, *planes: Tensor) -> None:
        windows, rehearsed = Windows(*planes[:4]), planes[4:]
        with torch.autocast("cuda" if code.is_cuda else "cpu", torch.bfloat16, self.bf16, cache_enabled=False):
            guess = self.net(windows.x.contiguous(memory_format=torch.channels_last), code)
        # The mean of logarithms is mean PSNR. It also keeps a few hard windows from taking over.
        loss = (windows.errors(guess.float()) + self.floor).log().mean()
        if rehearsed:
            loss = loss + drift(self.net, *rehearsed) / len(code)
        self.net.zero_grad(set_to_none=False)
        loss.backward()
        scale_rates([self.muon, self.adam], rate)
        self.muon.step()
        self.adam.step()
