"""Whether a suspect's pictures are the model's own, after the resizing and compression that a reseller might add.

Likeness would not do: an independent model can be closer than a recompressed answer. So each way of serving is repeated
on the model's answers, and counts only if it gives the suspect's almost to the last bit.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BytesIO
from itertools import product
from statistics import median

import numpy as np
from PIL import Image
from torch.nn import functional as F

from copyrisk.images.pixels import Pixels, Range
from copyrisk.tasks.image.quality import psnr
from copyrisk.tensors import to_array, to_tensor

SAME = 54  # dB, at which a quarter of the values are one level apart
LEAD = 6  # dB by which the model's answers must explain the suspect's better than the queries themselves do
FACTORS = (2, 4 / 3, 1.5, 3, 4)  # by which an answer may have been shrunk and enlarged again
STARTS = 4  # resizings for which a compression is sought
TRIED = 8  # pictures on which the best way is checked

Step = Callable[[Pixels, tuple[int, ...]], Pixels]  # on 8 bits, with the size of the suspect's answer
Way = tuple[str, Step]  # with the words for it
UNCHANGED: Way = "", lambda image, size: image


def way_of_serving(queries: Sequence[Pixels], ours: Sequence[Pixels], theirs: Sequence[Pixels]) -> str | None:
    """All have 8 bits, and the same one or three channels."""
    rows = sorted(range(len(ours)), key=lambda row: -ours[row][::4, ::4].std())[:TRIED]
    own, other = ours[rows[0]], theirs[rows[0]]
    size = other.shape[:2]

    def score(one: Pixels, two: Pixels) -> float:
        return psnr(Range().to_unit(one), Range().to_unit(two))

    def best_with(resizing: Way) -> tuple[Way, Way]:
        """Compression blurs too, and may make the wrong resizing look best. So that is chosen again afterwards."""
        before = resizing[1](own, size)
        compression = _best_compression(lambda step: score(step(before, size), other))
        return max(resizings, key=lambda each: fit((each, compression))), compression

    def fit(ways: tuple[Way, Way]) -> float:
        return score(ways[1][1](ways[0][1](own, size), size), other)

    resizings = list(_resizings(own.shape[:2] == size))
    found = resizings[0], UNCHANGED
    for start in (resizings[0], *sorted(resizings, key=lambda each: -fit((each, UNCHANGED)))[:STARTS]):
        found = found if fit(found) >= SAME else max(found, (start, UNCHANGED), key=fit)
        found = found if fit(found) >= SAME else max(found, best_with(start), key=fit)
    (resized, resize), (compressed, compress) = found
    words = " and ".join(filter(None, (resized, compressed))) or "as they are"

    def explained(sources: Sequence[Pixels]) -> float:
        sizes = ((row, theirs[row].shape[:2]) for row in rows)
        return median(score(compress(resize(sources[row], size), size), theirs[row]) for row, size in sizes)

    unchanged = [_by_pillow(Image.Resampling.BICUBIC, *pair) for pair in zip(queries, map(np.shape, ours), strict=True)]
    return words if explained(ours) >= max(SAME, explained(unchanged) + LEAD) else None


def _resizings(same_size: bool) -> Iterator[Way]:
    kernels: list[Step] = [partial(_by_pillow, kernel) for kernel in Image.Resampling]
    kernels += [partial(_by_torch, mode) for mode in ("bilinear", "bicubic", "nearest", "area")]
    if not same_size:
        yield from (("resized", kernel) for kernel in kernels)
        return
    yield UNCHANGED
    for kernel, factor in product(kernels, FACTORS):
        yield "shrunk and enlarged again", partial(_down_and_up, kernel, factor)


def _best_compression(score: Callable[[Step], float]) -> Way:
    """Formats are tried until one explains the suspect."""
    found = [(score(UNCHANGED[1]), UNCHANGED)]
    for name, options, qualities in (
        ("JPEG", {}, range(100, 9, -1)),
        ("JPEG", {"subsampling": 0}, range(100, 49, -1)),
        ("WEBP", {}, range(100, 29, -5)),
    ):
        for quality in qualities if max(each[0] for each in found) < SAME else ():
            step = partial(_compressed, name, {"quality": quality, **options})
            found.append((score(step), (f"compressed as {name} of quality {quality}", step)))
    return max(found, key=lambda each: each[0])[1]


def _compressed(name: str, options: dict[str, int], image: Pixels, size: tuple[int, ...]) -> Pixels:
    picture, file = _as_pillow(image), BytesIO()
    picture.save(file, name, **options)
    return np.atleast_3d(np.array(Image.open(file).convert(picture.mode)))


def _by_pillow(kernel: Image.Resampling, image: Pixels, size: tuple[int, ...]) -> Pixels:
    return np.atleast_3d(np.array(_as_pillow(image).resize((size[1], size[0]), kernel)))


def _by_torch(mode: str, image: Pixels, size: tuple[int, ...]) -> Pixels:
    """These are OpenCV's kernels too."""
    return Range().from_unit(to_array(F.interpolate(to_tensor(Range().to_unit(image)), size, mode=mode)))


def _down_and_up(kernel: Step, factor: float, image: Pixels, size: tuple[int, ...]) -> Pixels:
    return kernel(kernel(image, tuple(max(int(side / factor), 1) for side in size)), size)


def _as_pillow(image: Pixels) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
