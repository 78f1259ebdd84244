"""Image files on their way to a service and back."""

import base64
from functools import partial

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.decoding import load_with_alpha
from copyrisk.images.pixels import Pixels
from copyrisk.images.read import SIGNATURES, decode
from copyrisk.images.write import encode_png, encode_tiff, fits_png
from copyrisk.targets.base import Flag, Reply
from copyrisk.targets.http.faults import NotFinite, Unreadable

COMPRESSES = "The service compresses its answers with loss (JPEG or WebP), which limits the measured fidelity."


def as_file(query: Pixels) -> tuple[bytes, str]:
    """A lossless file and its format."""
    if fits_png(query):
        return encode_png(query), "png"
    return encode_tiff(query), "tiff"


def embedded_file(text: str) -> bytes | None:
    """The image file that base64 or a data URI holds."""
    try:
        data = base64.b64decode(text.partition(",")[2] if text.startswith("data:") else text, altchars=b"-_")
    except ValueError:
        return None
    return data if SIGNATURES.match(data) else None


def from_file(data: bytes) -> Reply:
    try:
        pixels, alpha = load_with_alpha(partial(decode, data, "the image"))
    except InputError as error:
        raise Unreadable(str(error), "check what the service returns") from None
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise NotFinite
    return Reply(pixels, (COMPRESSES,) if is_lossy(data) else (), frozenset([Flag.ALPHA] * alpha))


def is_lossy(data: bytes) -> bool:
    if data.startswith(b"RIFF"):
        at = 12
        while (chunk := data[at : at + 4]) not in (b"VP8 ", b"VP8L", b""):
            size = int.from_bytes(data[at + 4 : at + 8], "little")
            at += 8 + size + size % 2
        return chunk == b"VP8 "
    return data.startswith(b"\xff\xd8")
