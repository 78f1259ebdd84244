"""A local target as a PyTorch module, with its feed built in."""

import numpy as np
import torch
from torch import Tensor, nn

from copyrisk.images.pixels import UNIT, Pixels
from copyrisk.networks.embedded import Embedded
from copyrisk.public.framing import Framing, resized
from copyrisk.public.signature import Signature
from copyrisk.settings import Size
from copyrisk.targets.base import Flag, Prediction, Reply
from copyrisk.targets.feed import Feed
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.padding import padded_size
from copyrisk.targets.postprocessing import as_image, to_unit
from copyrisk.targets.preprocessing import reordered, to_input
from copyrisk.tensors import run_padded

PICTURES_APART = 1e-3  # root mean square, where white is 1
SCORES_APART = 0.05  # of their deviation. A publisher's own preprocessing rounds to 8 bits on the way.


def agree(ours: Tensor, theirs: Tensor, scale: int) -> bool:
    ours, theirs = (each.float().cpu().clamp(0, 1) if scale else each.float().cpu() for each in (ours, theirs))
    most = PICTURES_APART if scale else SCORES_APART * theirs.std()
    return ours.shape == theirs.shape and bool((ours - theirs).square().mean().sqrt() <= most)


class Asked(nn.Module):
    """The target's own answers, for a model that PyTorch cannot see into. `size` is one that it is known to take."""

    def __init__(self, target: LocalTarget, size: Size) -> None:
        super().__init__()
        self.size = size
        self._ask = lambda queries: target.ask(queries, UNIT)  # A function is shared by deep copies.

    def forward(self, x: Tensor) -> Tensor:
        replies = self._ask(list(x.detach().float().cpu().permute(0, 2, 3, 1).numpy()))
        return torch.stack([_as_tensor(reply) for reply in replies]).to(x.device)


def _as_tensor(reply: Reply) -> Tensor:
    if isinstance(answer := reply.answer, Prediction):
        return torch.tensor(answer.scores)
    return torch.tensor(answer.astype(np.float32) if Flag.RAW in reply.flags else UNIT.to_unit(answer)).permute(2, 0, 1)


class Fed(nn.Module):
    """The feed's scalings are measured from the code that feeds a target, by passing it black and white.

    `network` takes a batch and the shape of one answer. `output` is what it gave for one image of this `size`.
    """

    gain: Tensor
    offset: Tensor
    order: Tensor
    answer_gain: Tensor
    answer_offset: Tensor
    answer_order: Tensor

    def __init__(
        self, network: Embedded, feed: Feed, own: Signature, framing: Framing | None, output: Pixels, size: Size
    ) -> None:
        super().__init__()
        self.network, self.feed, self.own, self.framing, self.size = network, feed, own, framing, size
        self.multiple = 1  # to which sides are padded
        scaling = Feed(channel_order=feed.channel_order).over(feed.scaling)
        ends = to_input([np.full((1, 1, own.inputs), value, np.float32) for value in (0, 1)], UNIT, scaling)
        self._measure("", ends.reshape(2, -1))
        if own.scale or own.grid:
            places = as_image(np.arange(output.size).reshape(output.shape), feed.input_size or size, feed)
            self.channels_last = bool(places[0, 0, -1] == own.outputs - 1)
        if own.scale:
            ends = np.arange(2, dtype=output.dtype).repeat(own.outputs).reshape(2, 1, -1)
            self._measure("answer_", to_unit(ends, UNIT.known["float32"], feed)[:, 0])

    def forward(self, x: Tensor) -> Tensor:
        if self.framing is None:
            return run_padded(self._answer, x, self.multiple, self.own.scale)
        y, scale = self._answer(self.framing(x)), self.own.scale
        return resized(y, (x.shape[2] * scale, x.shape[3] * scale)) if scale else y

    def example(self) -> Tensor:
        """One image as the network gets it."""
        size = self.framing.size if self.framing else padded_size(self.size, self.multiple)
        return self._fed(torch.rand(1, self.own.inputs, *size).to(self.gain.device))

    def _fed(self, x: Tensor) -> Tensor:
        fed = (x[:, self.order] if self.feed.channel_order == "bgr" else x) * self.gain + self.offset
        return (fed.permute(0, 2, 3, 1) if self.feed.layout == "NHWC" else fed).contiguous()

    def _answer(self, x: Tensor) -> Tensor:
        own, feed, fed = self.own, self.feed, self._fed(x)
        if not (own.scale or own.grid):
            return self.network(fed, [own.outputs])
        size = own.grid or [x.shape[2] * own.scale, x.shape[3] * own.scale]
        if self.channels_last:
            y = self.network(fed, [*size, own.outputs]).permute(0, 3, 1, 2)
        else:
            y = self.network(fed, [own.outputs, *size])
        if own.grid:
            return y
        y = y[:, self.answer_order] if feed.channel_order == "bgr" else y
        return y.sigmoid() if feed.output_range == "logits" else y * self.answer_gain + self.answer_offset

    def _measure(self, prefix: str, ends: Pixels) -> None:
        """`ends` has what 0 and 1 become in each channel."""
        zero, one = torch.tensor(ends)[..., None, None]
        order = torch.tensor(reordered(np.arange(len(zero))[None, None], self.feed)[0, 0])
        for name, value in (("gain", one - zero), ("offset", zero), ("order", order)):
            self.register_buffer(prefix + name, value, persistent=False)
