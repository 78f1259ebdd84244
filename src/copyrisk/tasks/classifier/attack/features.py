"""Pretrained features. Each candidate's are computed once, and kept for the rest of the climb."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.cache import load_tensors, save_tensors
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.networks.backbones import BACKBONES, Backbone

BATCH_PIXELS = 2**18  # at a backbone's size; more would fall out of a CPU's cache


def started(name: str, side: int, sample: Tensor) -> Backbone:
    """`sample` is some images from the pool."""
    _, channels, height, width = sample.shape
    backbone = BACKBONES[name]((channels, height, width), side).eval().requires_grad_(False)
    backbone.start(sample.cpu())
    return backbone


def batch_size(side: int, device: torch.device) -> int:
    return max(BATCH_PIXELS // side**2, 4) * (16 if device.type == "cuda" else 1)


class Features:
    """The backbones' joined features of at most `most` candidates, in the order in which they were computed."""

    def __init__(
        self, backbones: list[Backbone], candidates: Candidates, folder: Path, most: int, device: torch.device
    ) -> None:
        self.backbones = [one.to(device).to(memory_format=torch.channels_last) for one in backbones]
        self.candidates, self.most, self.device = candidates, most, device
        self.key = hashlib.sha256(repr([one.description for one in backbones]).encode()).hexdigest()[:12]
        self._folder, self.ids = folder, torch.empty(0, dtype=torch.long)
        self._values = torch.empty(0, sum(one.width for one in backbones), dtype=torch.half, device=device)
        while len(self) < most and self._next_file.exists():
            self._add(**{name: part[: most - len(self)] for name, part in load_tensors(self._next_file).items()})

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, ids: Tensor) -> Tensor:
        return self._values[places(self.ids, ids)].float()

    def has(self, ids: Tensor) -> Tensor:
        return torch.isin(ids, self.ids)

    @torch.no_grad()
    def extend(self, wanted: Tensor, late: Callable[[int], bool]) -> None:
        """Compute those of `wanted` that are missing, in order, until it is `late` for so many in all."""
        missing = dict.fromkeys(wanted[(wanted >= 0) & ~self.has(wanted)].tolist())
        if not len(ids := torch.tensor(list(missing)[: self.most - len(self)], dtype=torch.long)):
            return
        size, parts, done = batch_size(max(one.side for one in self.backbones), self.device), [], 0
        for x in self.candidates.batches(ids, size, self.device):
            parts.append(torch.cat([backbone(x) for backbone in self.backbones], 1).half())
            done += len(x)
            if late(len(self) + done):
                break
        new = {"ids": ids[:done], "values": torch.cat(parts)}
        save_tensors(new, self._next_file)
        self._add(**new)

    @property
    def _next_file(self) -> Path:
        return self._folder / f"features-{self.key}-{len(self)}.safetensors"

    def _add(self, ids: Tensor, values: Tensor) -> None:
        self.ids, self._values = torch.cat([self.ids, ids]), torch.cat([self._values, values.to(self.device)])


def places(among: Tensor, ids: Tensor) -> Tensor:
    """Where each of `ids` stands in `among`, which has them all."""
    ordered, order = among.sort()
    return order[torch.searchsorted(ordered, ids)]
