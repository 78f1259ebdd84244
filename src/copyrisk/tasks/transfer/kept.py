"""Results that are kept for as long as there is room, and worked out again otherwise."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from copyrisk.tasks.transfer.networks.backbones import Backbone

T = TypeVar("T")


@dataclass
class Kept:
    room: int  # in bytes
    _found: dict[Hashable, Any] = field(default_factory=dict)

    def __call__(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._found[key] if key in self._found else self._keep(key, make())

    def _keep(self, key: Hashable, value: T) -> T:
        if (size := -(-getattr(value, "nbytes", 0) // 8) * 8) > self.room:
            return value
        if isinstance(value, Tensor) and value.is_cpu:
            value = self._block[self.room - size :][: value.nbytes].view(value.dtype).view(value.shape).copy_(value)  # type: ignore[assignment]
        self._found[key], self.room = value, self.room - size
        return value

    @cached_property
    def _block(self) -> Tensor:
        """Many small tensors among the large passing ones would keep the heap from shrinking. Unused pages are free."""
        return torch.empty(self.room, dtype=torch.uint8)


@dataclass
class Features(Kept):
    """A frozen backbone's features of each image, which all rungs and attackers share."""

    dtype: torch.dtype = torch.float32

    @torch.no_grad()
    def of(self, backbone: Backbone, x: Tensor) -> Tensor:
        keys = [(backbone.key, hashlib.sha256(image.contiguous().numpy()).digest()) for image in x.cpu()]
        missing = [row for row, key in enumerate(keys) if key not in self._found]
        made = dict(zip(missing, backbone(x[missing]).to("cpu", self.dtype), strict=True)) if missing else {}
        rows = [self._keep(key, made[row]) if row in made else self._found[key] for row, key in enumerate(keys)]
        return torch.stack(rows).to(x.device, torch.float32)
