"""What every format's reader shares: the size limit, one-line failures, orientation and palettes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from copyrisk.errors import CopyriskError, InputError, brief
from copyrisk.images.pixels import Pixels, opaque_value, without_alpha

MAX_PIXELS = 300_000_000
MAX_SAMPLES = 4 * MAX_PIXELS


class Loader(Protocol):
    def __call__(self, *, alpha: bool = False) -> Pixels:
        """An alpha channel is dropped, unless `alpha` asks for it and some pixel is transparent. It then comes last."""
        ...


def load_with_alpha(load: Loader) -> tuple[Pixels, bool]:
    """The image, and whether its last channel is alpha, which two or four plain channels do not show."""
    image = load(alpha=True)
    return image, image.shape[2] in (2, 4) and load().shape[2] < image.shape[2]


def check_size(height: int, width: int, channels: int, name: str) -> None:
    if height * width * channels == 0:
        raise InputError(f"{name} has no pixels")
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} is {height}×{width} pixels, past the limit of {MAX_PIXELS:,}")
    if height * width * channels > MAX_SAMPLES:
        raise InputError(f"{name} is {height}×{width}×{channels} values, past the limit of {MAX_SAMPLES:,}")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a decoder's failure into an InputError, and keep its log off the terminal."""
    thread, faults = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        # tifffile only logs a broken chain of pages, then goes on with fewer. A bad tag harms no pixel.
        if record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            faults.append(record.getMessage())
        return False

    loggers = [logging.getLogger(library) for library in ("tifffile", "imagecodecs")]
    for logger in loggers:
        logger.addFilter(note)
    try:
        yield
        if faults:
            raise ValueError(faults[0])
    except CopyriskError:
        raise
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory") from error
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{name} cannot be opened: {error.strerror}") from error
        raise InputError(f"{name} is damaged or cannot be decoded: {brief(error)}") from error
    finally:
        for logger in loggers:
            logger.removeFilter(note)


def upright(image: Pixels, orientation: object) -> Pixels:
    """The image as a viewer shows it, given its EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return packed(image)


def packed(image: Pixels) -> Pixels:
    """In C order. NumPy's own check allows odd strides on axes of length 1, which codecs refuse."""
    return image.ravel().reshape(image.shape)


def grey_if_colourless(image: Pixels) -> Pixels:
    """One channel in place of red, green and blue where these are equal, as with a grey palette."""
    same = image.shape[2] >= 3 and all(np.array_equal(image[..., 0], image[..., other]) for other in (1, 2))
    return np.delete(image, [1, 2], axis=2) if same else image


def stretched(image: Pixels, peak: int) -> Pixels:
    """Samples of fewer than 8 bits, one to a byte, brought to 0 to 255."""
    return np.rint(np.linspace(0, 255, peak + 1)).astype(np.uint8)[image.view(np.uint8)]


def is_opaque(alpha: Pixels) -> bool:
    return bool((alpha == opaque_value(alpha)).all())


def settle_alpha(image: Pixels, keep: bool) -> Pixels:
    """Drop the last of two or four channels, unless it is wanted and makes some pixel transparent."""
    return image if keep and not is_opaque(image[..., -1]) else without_alpha(image)
