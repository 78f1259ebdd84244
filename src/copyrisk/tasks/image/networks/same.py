"""The target's own architecture with none of its weights: the first paper's usual student."""

import contextlib
import copy

import numpy as np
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
        return _from_spandrel(self.net)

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
    """A new network with the module's layers and none of its values, other than indices and Boolean masks."""
    if not list(module.parameters()):
        raise InputError("a network with no parameters cannot be the student: choose another --student")
    if _from_spandrel(module):
        built: nn.Module = type(module)(**module.hyperparameters)  # type: ignore[arg-type]
        return built
    fresh = copy.deepcopy(module).float().cpu()
    # Every value is wiped first, so that one whose layer cannot reset it is found below instead of being kept.
    for layer in fresh.modules():
        for name, tensor in _stored_tensors(layer).items():
            setattr(layer, name, torch.full_like(tensor, torch.nan, dtype=torch.float32, device="cpu"))
    for tensor in fresh.parameters():
        tensor.fill_(torch.nan).requires_grad_()
    for layer in fresh.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    # What the target keeps as a constant, the student has to learn.
    for layer in fresh.modules():
        for name, tensor in _stored_tensors(layer).items():
            if tensor.isnan().any():
                delattr(layer, name)
                setattr(layer, name, nn.Parameter(tensor))
    for name, tensor in fresh.named_parameters():
        if not tensor.isnan().any():
            continue
        if tensor.squeeze().ndim > 1:
            nn.init.trunc_normal_(tensor, std=0.02)
        else:
            tensor.fill_(0 if "bias" in name or "mean" in name else 1)
    return fresh


def _from_spandrel(module: nn.Module) -> bool:
    return type(module).__module__.startswith("spandrel.")


def _stored_tensors(layer: nn.Module) -> dict[str, Tensor]:
    """The float tensors that a layer keeps beside its parameters. Numbers kept in any other way cannot be replaced."""
    held = {name: value for name, value in vars(layer).items() if name not in ("_parameters", "_buffers")}
    held |= dict(layer.named_buffers(recurse=False))
    for name, value in held.items():
        members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        nested = isinstance(value, np.ndarray) or any(isinstance(one, Tensor | np.ndarray) for one in members)
        if nested or (isinstance(value, Tensor) and value.dtype in (torch.uint8, torch.int8, torch.int16)):
            raise InputError(
                f"the network keeps values in {name!r}, which a student would inherit: choose another --student"
            )
    return {name: value for name, value in held.items() if isinstance(value, Tensor) and value.is_floating_point()}
