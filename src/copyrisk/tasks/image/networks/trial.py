"""Puts a user's network through all that an audit will ask of it, before that has cost a query."""

import copy
import tempfile
from pathlib import Path

import torch
from torch import nn

from copyrisk.errors import InputError, brief
from copyrisk.networks.onnx_graph import OnnxModule
from copyrisk.tasks.image.copy import write_graph
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.own import Own
from copyrisk.tasks.image.networks.same import Same
from copyrisk.tensors import MULTIPLES, whole_scale

# The target's geometry is not known yet. A factory need only work for one of the usual ones.
USUAL = [Geometry(channels, channels, scale) for scale in (1, 4, 2, 3) for channels in (3, 1)]


def try_out(own: Own) -> None:
    net, geometry = _running(own)
    try:
        model = copy.deepcopy(Same(net, geometry)).to(memory_format=torch.channels_last)
        model.train()(torch.rand(2, geometry.inputs, 40, 40)).mean().backward()
    except Exception as error:
        raise InputError(f"the student {own.name} cannot be trained: {brief(error)}") from error
    x = torch.rand(1, geometry.inputs, 37, 150)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        try:
            write_graph(model, geometry, path := Path(folder) / "trial.onnx")
            torch.testing.assert_close(OnnxModule(path)(x), model(x), atol=1e-3, rtol=1e-3)
        except Exception as error:
            raise InputError(
                f"the student {own.name} must work as ONNX at any size, as its copy is kept so: {brief(error)}"
            ) from error


def _running(own: Own) -> tuple[nn.Module, Geometry]:
    failures = []
    for usual in USUAL:
        try:
            net = own.network(usual)
            return net, _geometry(net, own.name)
        except InputError as error:
            failures.append(error)
    raise failures[0]


@torch.no_grad()
def _geometry(net: nn.Module, name: str) -> Geometry:
    """What the network makes of an image."""
    if not any(tensor.requires_grad for tensor in net.parameters()):
        raise InputError(f"the student {name} has no parameters to train")
    first = next((layer.in_channels for layer in net.modules() if isinstance(layer, nn.Conv2d)), 3)
    reasons = []
    for channels in dict.fromkeys((first, 3, 1)):
        x = torch.rand(1, channels, MULTIPLES[-1], MULTIPLES[-1])
        try:
            y = net.eval()(x)
        except Exception as error:
            reasons.append(brief(error))
            continue
        if isinstance(y, torch.Tensor) and (scale := whole_scale(x, y)):
            return Geometry(channels, y.shape[1], scale)
        reasons.append("it must return N×C×H×W, at its input's size or a whole multiple of it")
    raise InputError(f"the student {name} failed on an image: {reasons[0]}")
