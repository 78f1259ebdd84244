"""Bare arrays as images: which axis is which, and which stored type holds the values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copyrisk.errors import InputError
from copyrisk.images.decoding import Loader, check_size, reading
from copyrisk.images.pixels import Pixels

FEW = 8  # An axis this short is not a side of an image.
MAX_ARRAY_CHANNELS = 64


def as_batch(array: NDArray[Any], name: str, *, single: bool = False) -> NDArray[Any]:
    """An N×H×W×C view. With `single`, three axes are known to be one image."""
    shape = array.shape
    found = f"{name} has the shape {'×'.join(map(str, shape)) or '()'}"
    if array.ndim not in (2, 3, 4):
        raise InputError(f"{found}, which is neither an image nor a batch of images")
    if array.ndim == 2:
        return array[None, :, :, None]
    first, middle, last = shape[-3:]
    advice = "save it as N×H×W×C"
    if array.ndim == 3 and not single and last > FEW and first not in (1, 3):
        if first <= FEW or 4 * last <= min(first, middle):
            raise InputError(f"{found}, which may be grey images or the channels of one: {advice}")
        return array[..., None]
    batch = array if array.ndim == 4 else array[None]
    if last in (1, 3) or last < min(first, MAX_ARRAY_CHANNELS + 1):
        return batch
    if first < min(last, MAX_ARRAY_CHANNELS + 1):
        return batch.transpose(0, 2, 3, 1)
    raise InputError(f"{found}, which does not show which axis holds the channels")


def stored_type(array: NDArray[Any], name: str) -> str:
    """uint8, uint16 or float32. Other whole types take the first of these that holds their values."""
    kind = array.dtype.kind
    if kind not in "buif":
        raise InputError(f"{name} holds values of type {array.dtype}, which are not pixels")
    if kind == "b":
        return "uint8"
    if kind == "u" and array.itemsize <= 2:
        return array.dtype.name
    if kind == "f" or array.min() < 0:
        return "float32"
    most = int(array.max())
    return "uint8" if most < 2**8 else "uint16" if most < 2**16 else "float32"


def sample_type(image: NDArray[Any]) -> str:
    """Like `stored_type`, but never by value, so that every image of a stack or a series gets the same type."""
    return image.dtype.name if image.dtype.kind == "u" and image.itemsize <= 2 else "float32"


def as_stored(image: NDArray[Any], dtype: str, name: str) -> Pixels:
    if image.dtype.kind == "b":
        return image.astype(np.uint8, order="C") * np.uint8(255)
    with np.errstate(over="ignore"):
        pixels = np.require(image, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    if dtype == "float32" and not (np.isfinite(pixels.min()) and np.isfinite(pixels.max())):
        raise InputError(f"{name} holds NaN or infinite values")
    return pixels


def array_pages(array: NDArray[Any], name: str, *, single: bool = False) -> list[Loader]:
    return fetched_pages(lambda: array, name, single=single)


def fetched_pages(fetch: Callable[[], NDArray[Any]], name: str, *, single: bool) -> list[Loader]:
    """Each load fetches the array anew, so that a folder of memory-mapped files keeps none of them open."""
    batch = as_batch(fetch(), name, single=single)
    if not len(batch):
        raise InputError(f"{name} holds no images")
    check_size(batch.shape[1], batch.shape[2], batch.shape[3], name)
    dtype = stored_type(batch, name)
    # An array cannot declare alpha, but a fourth channel that is opaque throughout is nothing else.
    opaque = {"uint8": 255, "uint16": 65535, "float32": 1}[dtype]
    opaque_fourth = batch.shape[3] == 4 and all((image[..., 3] == opaque).all() for image in batch)

    def load(index: int, *, alpha: bool = False) -> Pixels:
        with reading(name):
            image = as_batch(fetch(), name, single=single)[index]
        return as_stored(image[..., :3] if opaque_fourth else image, dtype, name)

    return [partial(load, index) for index in range(len(batch))]
