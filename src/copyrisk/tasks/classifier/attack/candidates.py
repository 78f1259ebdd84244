"""All that the attack might ask about: the pool in a random order, and then images made from it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from copyrisk.images.pixels import digest
from copyrisk.tasks.classifier.attack.job import Answered, Images

CHUNK_VALUES = 2**22  # images are read this many values at a time
# The first candidates are held out, and then every tenth, which makes about a thousand.
FIRST_HELD_OUT, HELD_OUT_EVERY, LAST_HELD_OUT = 64, 10, 9430
MOST_MADE = 2  # candidates for each query, among which a made image that was asked about is looked for


class Candidates:
    """What each one is depends on the pool and the seed alone, so it stays the same when the budget is raised."""

    def __init__(self, pool: Images, queries: int, seed: int, shuffled: bool = True) -> None:
        self.pool, self.seed, self._queries = pool, seed, queries
        draw = torch.Generator().manual_seed(seed)
        self.order = torch.randperm(len(pool), generator=draw) if shuffled else torch.arange(len(pool))
        self.chunk = max(1, CHUNK_VALUES // torch.Size(pool.shape).numel())

    def __getitem__(self, ids: Tensor) -> Tensor:
        """uint8 N×C×H×W."""
        images = self.pool[self.order[ids % len(self.pool)].tolist()]
        if (made := ids >= len(self.pool)).any():
            images = images.clone()
            images[made] = self._made(ids[made], images[made])
        return images

    def held_out(self, ids: Tensor) -> Tensor:
        """Which are kept for validation. They are never chosen, so their answers are a fair sample of the pool."""
        pattern = (ids < FIRST_HELD_OUT) | (ids % HELD_OUT_EVERY == 0)
        return pattern & (ids >= 0) & (ids < min(len(self.pool), LAST_HELD_OUT))

    def others(self, count: int, asked: Tensor) -> Tensor:
        """Those of the first `count` that are neither held out nor `asked`."""
        ids = torch.arange(count)
        return ids[~self.held_out(ids) & ~torch.isin(ids, asked)]

    def identify(self, answered: Answered) -> Tensor:
        """The candidate that each answer is to, or -1. A made one is known by its pixels."""
        ids = self.order.argsort()[answered.sources]
        if len(rows := (answered.sources < 0).nonzero()[:, 0]):
            made = torch.arange(len(self.pool), max(MOST_MADE * self._queries, len(self.pool) + 1))
            images = (image for some in made.split(self.chunk) for image in self[some])
            known = {digest(image.numpy()): each for image, each in zip(images, made.tolist(), strict=True)}
            ids[rows] = torch.tensor(
                [known.get(digest(answered.images[[row]][0].numpy()), -1) for row in rows.tolist()]
            )
        return ids

    def _made(self, ids: Tensor, originals: Tensor) -> Tensor:
        """Each pass over the pool gives an image another shift or mirroring. Half are also blended with another."""
        passes, reach = ids // len(self.pool), max(1, min(self.pool.shape[1:]) // 10)
        shifts = torch.cartesian_prod(*[torch.arange(-reach, reach + 1)] * 2)
        shifts = shifts[shifts.any(1)]
        moved = shifted(originals, shifts[(ids % len(self.pool) + passes // 2) % len(shifts)], passes % 2 == 1)
        draws = torch.tensor(np.array([np.random.default_rng([self.seed, each]).random(2) for each in ids.tolist()]))
        partners = self.pool[(draws[:, 0] * len(self.pool)).long().tolist()]
        blends = (draws[:, 1].float() - 0.5).clamp(min=0) * 0.7
        return moved.float().lerp(partners.float(), blends[:, None, None, None]).round().byte()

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
