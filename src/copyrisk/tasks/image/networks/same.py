"""The target's own architecture with none of its weights: the first paper's usual student."""

import contextlib
import copy

import torch
from torch import Tensor, nn

from copyrisk.errors import InputError
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tensors import MULTIPLES, run_padded


class Same(nn.Module):
    reach = 64  # a guess: nothing is known about this network

    def __init__(self, net: nn.Module, geometry: Geometry) -> None:
        super().__init__()
        self.net, self.scale, self.multiple = net, geometry.scale, _least_multiple(net, geometry)

    @property
    def rebuildable(self) -> bool:
        """Whether spandrel can tell the architecture from the weights, so that no code need be stored."""
        return type(self.net).__module__.startswith("spandrel.")

    def forward(self, x: Tensor) -> Tensor:
        return run_padded(self.net, x.contiguous(), self.multiple, self.scale)


@torch.no_grad()
def _least_multiple(net: nn.Module, geometry: Geometry) -> int:
    for multiple in MULTIPLES:
        side = 3 * multiple if multiple > 16 else 32 + multiple
        with contextlib.suppress(Exception):
            y = net.eval()(torch.zeros(1, geometry.inputs, side, side))
            if y.shape[1:] == (geometry.outputs, side * geometry.scale, side * geometry.scale):
                return multiple
    raise InputError("the target's network does not run by itself at free sizes: choose another --student")


@torch.no_grad()
def reinitialised(module: nn.Module) -> nn.Module:
    fresh = copy.deepcopy(module).float().cpu()
    if not list(fresh.parameters()):
        raise InputError("a network with no parameters cannot be the student: choose another --student")
    # Wiped first, so that a weight whose layer cannot reset it is found below instead of being kept.
    for tensor in fresh.parameters():
        tensor.fill_(torch.nan).requires_grad_()
    for layer in fresh.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    for name, tensor in fresh.named_parameters():
        if not tensor.isnan().any():
            continue
        if tensor.squeeze().ndim > 1:
            nn.init.trunc_normal_(tensor, std=0.02)
        else:
            tensor.fill_(0 if "bias" in name else 1)
    return fresh
