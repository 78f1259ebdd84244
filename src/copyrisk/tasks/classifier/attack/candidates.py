"""All that the attack might ask about: the pool in a random order, and then images made from it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.job import Images

CHUNK_VALUES = 2**22  # images are read this many values at a time


class Candidates:
    def __init__(self, pool: Images, count: int, seed: int) -> None:
        self.pool, self.count = pool, count
        draw = torch.Generator().manual_seed(seed)
        self.order = torch.randperm(len(pool), generator=draw)
        self.chunk = max(1, CHUNK_VALUES // torch.Size(pool.shape).numel())
        reach = max(1, min(pool.shape[1:]) // 10)
        self._shifts = torch.randint(-reach, reach + 1, (count, 2), generator=draw)
        self._partners = torch.randint(len(pool), (count,), generator=draw)
        self._blends = (torch.rand(count, generator=draw) - 0.5).clamp(min=0) * 0.7  # half are not blended

    def __getitem__(self, ids: Tensor) -> Tensor:
        """uint8 N×C×H×W."""
        images = self.pool[self.order[ids % len(self.pool)].tolist()]
        if (made := ids >= len(self.pool)).any():
            ids, images = ids[made], images.clone()
            moved = shifted(images[made], self._shifts[ids], mirror=ids // len(self.pool) % 2 == 1)
            partners = self.pool[self._partners[ids].tolist()]
            images[made] = moved.float().lerp(partners.float(), self._blends[ids, None, None, None]).round().byte()
        return images

    def batches(self, ids: Tensor, size: int, device: torch.device) -> Iterator[Tensor]:
        """Floats in [0, 1], at most `size` at a time."""
        for some in ids.split(min(size, self.chunk)):
            yield self[some].to(device) / 255


def shifted(images: Tensor, shifts: Tensor, mirror: Tensor) -> Tensor:
    """Move each image by its own rows and columns, reflecting at the edges."""
    for axis in (2, 3):
        last = images.shape[axis] - 1
        places = (torch.arange(last + 1) + shifts[:, axis - 2, None]).abs()
        places = (last - (last - places).abs()).clamp(min=0).to(images.device)
        if axis == 2:
            images = images.gather(2, places[:, None, :, None].expand_as(images))
        else:
            places = torch.where(mirror[:, None].to(images.device), last - places, places)
            images = images.gather(3, places[:, None, None].expand_as(images))
    return images
