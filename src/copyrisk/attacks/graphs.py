"""Replaying a training step as a CUDA graph. A small network's step is otherwise mostly the launching of kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_STEPS = 3  # after which cuDNN has chosen its kernels and the optimisers have their state
TOLERANCE = 0.1


class Replayed:
    """`step` must always take the same shapes, read nothing back from the device, and change its state in place."""

    def __init__(self, step: Callable[..., None]) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        self._calls += 1
        if self._calls <= WARM_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if not self._inputs:
            self._inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph):  # this records the step, and does not take it
                self._step(*self._inputs)
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()


def agree(plain: Callable[[], Tensor], replayed: Callable[[], Tensor]) -> bool:
    """Whether two short fits, each of which returns its change to the weights, end alike.

    A graph that cannot be recorded counts as one that disagrees. Kernels are chosen by timing, so sums may differ a
    little. A graph that ignored its inputs or its learning rate would differ by as much as the change itself.
    """
    expected = plain()
    try:
        return bool((replayed() - expected).norm() < TOLERANCE * expected.norm())
    except RuntimeError:
        return False
