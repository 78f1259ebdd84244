"""From a local target to public models: find how it is fed, and the most able module that answers as it does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from copyrisk.devices import current_device
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import UNIT, Pixels, with_channels, within
from copyrisk.networks.embedded import Embedded, EmbeddedGraph, read_graph, traced
from copyrisk.public.fed import Asked, Fed, agree
from copyrisk.public.framing import framing_of
from copyrisk.public.layers import Converted, Native, Picked, evaluating_copy
from copyrisk.public.model import PublicModel
from copyrisk.public.signature import Signature
from copyrisk.settings import Size
from copyrisk.targets.feed import Feed
from copyrisk.targets.hub import HubTarget
from copyrisk.targets.local import LocalTarget, Misfed
from copyrisk.targets.outputs import leaves
from copyrisk.targets.padding import padded_size
from copyrisk.targets.probing.probe import LARGEST_SIDE, plausible_feeds
from copyrisk.tensors import MULTIPLES, to_tensor

AWKWARD = (65, 97)  # Each of the usual multiples pads it to another size.


def feeds_of(target: LocalTarget, own: Signature, images: Sequence[Pixels]) -> list[Feed]:
    """Where several are plausible, a competitor would try each. A module is taken at its word until it breaks it."""
    if not target.feed_in_doubt:
        with suppress(Misfed):
            Asked(target, size := _trial_size(target, own, images[0]))(_batch(images[:1], own, size))
            return [target.feed]
    return [each.feed.over(target.feed) for each in plausible_feeds(target, images).leaders] or [target.feed]


@torch.no_grad()
def built(name: str, target: LocalTarget, own: Signature, images: Sequence[Pixels]) -> PublicModel:
    """The target's feed is settled. Raises `InputError` or `TargetError` if it does not answer under that."""
    asked = Asked(target, _trial_size(target, own, images[0]))

    @cache
    def exchange(size: Size) -> tuple[Tensor, Tensor]:
        x = _batch([images[0], images[-1][::-1]], own, size)
        return x, asked(x)

    exchange(asked.size)
    net = next(_matching(target, own, asked.size, exchange), asked)
    return PublicModel(name, net, own, images[0].shape[2], target.classes).to(current_device())


def _matching(
    target: LocalTarget, own: Signature, size: Size, exchange: Callable[[Size], tuple[Tensor, Tensor]]
) -> Iterator[Fed]:
    """Those that agree with the target. A converter or a user's code may fail in any way, which only rules one out."""
    feed, image = target.feed, exchange(size)[0][0].permute(1, 2, 0).numpy()
    if feed.standardise or feed.percentiles:
        return
    sent = size if feed.input_size else padded_size(size, MULTIPLES[-1]) if own.scale else size
    queries = [resize(image, sent).clip(0, 1)]
    (outputs,) = target.outputs(queries, UNIT, feed)
    output, framing = target.possible_answers(outputs, sent)[0], framing_of(target, image)
    for make in _networks(target, list(outputs), output, target.to_input(queries, UNIT, feed)):
        with suppress(Exception):
            fed = Fed(make(), feed, own, framing, outputs[output], sent).to(current_device())
            fed.size = size
            for fed.multiple in MULTIPLES[: 1 if framing else None]:
                with suppress(Exception):
                    fed(exchange(size)[0].to(current_device()))
                    x, y = exchange(padded_size(size, fed.multiple))
                    if agree(fed(x.to(current_device())), y, own.scale):
                        yield fed


def _networks(
    target: LocalTarget, outputs: list[str], output: str, example: Tensor
) -> Iterator[Callable[[], Embedded]]:
    """Ways to make the network, with those that can be trained and take batches first."""

    def run(x: Tensor) -> Tensor:
        return torch.as_tensor(leaves(target.model(x.detach().float().cpu()))[output]).detach().float().to(x.device)

    origin = target.origin
    if isinstance(origin, Path):
        graph = cache(lambda: read_graph(origin, output))
    elif origin is None:
        return
    elif isinstance(origin, nn.Module) and _needs_tracing(origin, lambda: target.model(example)):
        graph = cache(lambda: traced(evaluating_copy(origin), example.to(current_device()), outputs.index(output)))
    else:
        yield lambda: Native(Picked(origin, output), singly=False)
        yield lambda: Native(Picked(origin, output), singly=True)
        return
    yield lambda: Converted(graph(), singly=False)
    yield lambda: Converted(graph(), singly=True)
    yield lambda: EmbeddedGraph(graph(), run, singly=True)


def _needs_tracing(network: nn.Module, call: Callable[[], object]) -> bool:
    """PyTorch's exporter refuses TorchScript. A network that replaces its weights at each call crashes the process."""
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in network.modules()):
        return True
    before = [parameter.data for parameter in network.parameters()]
    call()
    return any(old.data_ptr() != new.data_ptr() for old, new in zip(before, network.parameters(), strict=False))


def _trial_size(target: LocalTarget, own: Signature, image: Pixels) -> Size:
    """A classifier may take no size but the images' own. Publishers differ in how they round the crop of an oblong."""
    if isinstance(target, HubTarget):
        return LARGEST_SIDE // 2, LARGEST_SIDE // 2
    return AWKWARD if own.scale else within(image.shape[:2], LARGEST_SIDE)


def _batch(images: Sequence[Pixels], own: Signature, size: Size) -> Tensor:
    sized = (resize(with_channels(image, own.inputs, "an image"), size).clip(0, 1) for image in images)
    return torch.cat([to_tensor(image) for image in sized])
