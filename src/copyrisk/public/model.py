"""A public model as the tasks see it."""

import copy
import hashlib
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from copyrisk.atomic import replacing
from copyrisk.devices import isolated, on_device
from copyrisk.images.pixels import LUMA
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.public.fed import Asked, Fed, agree
from copyrisk.public.layers import Native
from copyrisk.public.signature import Signature
from copyrisk.settings import Size
from copyrisk.targets.padding import padded_size
from copyrisk.tensors import MULTIPLES


class PublicModel(nn.Module):
    """Takes float N×C×H×W in [0, 1]. Gives pictures in the same convention, not clipped, or its own numbers or planes.

    The scores are the publisher's own, so they may be logits or probabilities. `classes` names them, if the model
    does. To fine-tune one, train a deep copy of it. Its normalisation statistics stay fixed, and dropout stays off.
    """

    luma: Tensor

    def __init__(
        self, name: str, net: Fed | Asked, own: Signature, channels: int, classes: tuple[str, ...] | None = None
    ) -> None:
        super().__init__()
        self.name, self.net, self.classes = name, net, classes
        self.signature, self._own = own.on(channels), own
        self.register_buffer("luma", torch.tensor(LUMA)[:, None, None], persistent=False)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def forward(self, x: Tensor) -> Tensor:
        own, (count, _, height, width) = self._own, x.shape
        if own == self.signature:
            return self.net(x)
        if own.inputs == 3:
            y = self.net(x.expand(-1, 3, -1, -1))
            return self._grey(y) if own.scale else y
        if not own.scale:
            return self.net(self._grey(x))
        return self.net(x.reshape(count * 3, 1, height, width)).reshape(count, 3, height * own.scale, width * own.scale)

    @cached_property
    def trainable(self) -> bool:
        """Whether gradients reach its parameters."""
        parameters = list(self.parameters())
        if not parameters:
            return False
        with isolated():
            try:
                y = self(self._example(1, self.net.size).to(self.luma.device))
                return any(each is not None for each in torch.autograd.grad(y.sum(), parameters, allow_unused=True))
            except RuntimeError:
                return False

    @cached_property
    def exportable(self) -> bool:
        """Whether it can be written as ONNX with free sizes. Finding out takes seconds, so ask only of the best."""
        if isinstance(self.net, Asked):
            return False
        if isinstance(network := self.net.network, Native):
            network.example = self.net.example().cpu()
            if self._exports():
                return True
            network.example = None
        return self._exports()

    def graph(self, example: Tensor, folder: Path) -> bytes:
        """Its ONNX file for images like these two, or nothing. That takes seconds, so it is kept in `folder`."""
        path = folder / f"public-{hashlib.sha256(self.name.encode(errors='replace')).hexdigest()[:12]}.onnx"
        if not path.exists():
            with replacing(path) as partial:
                partial.touch()
                if self.exportable:
                    export_onnx(copy.deepcopy(self).cpu(), example, partial, free_size=False)
        return path.read_bytes()

    def _exports(self) -> bool:
        """It is tried at other sizes than it was exported at, one of which needs no padding."""
        net, size = self.net, self.net.size
        assert isinstance(net, Fed)
        shapes = [(1, size), (2, (max(size[0] - 11, 9), max(size[1] - 14, 9))), (1, padded_size(size, MULTIPLES[-2]))]
        free = net.framing or self.signature.scale  # Any other classifier may take no size but the images' own.
        shapes = shapes if free else [(1, size), (3, size)]
        with tempfile.TemporaryDirectory() as folder, on_device("cpu"), isolated(), torch.no_grad():
            path = Path(folder) / "model.onnx"
            try:
                model = copy.deepcopy(self).cpu()
                export_onnx(
                    model, self._example(2, (size[0] + net.multiple, size[1] + net.multiple) if free else size), path
                )
                graph, examples = OnnxModule(path), (self._example(*shape) for shape in shapes)
                return all(agree(graph(x), model(x), self.signature.scale) for x in examples)
            except Exception:  # The exporter and the runtime fail in many ways, and all mean the same here.
                return False

    def _example(self, count: int, size: Size) -> Tensor:
        return torch.rand(count, self.signature.inputs, *size)

    def _grey(self, x: Tensor) -> Tensor:
        return (x * self.luma).sum(1, keepdim=True)
