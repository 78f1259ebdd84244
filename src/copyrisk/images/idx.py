"""IDX files, as MNIST and its kin are published: plain or gzipped, with the labels in a second file."""

import gzip
import re
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import idx2numpy
from numpy.typing import NDArray

from copyrisk.images.datasets import Labelled, batch_pages, labelled
from copyrisk.images.decoding import reading

GZIP = b"\x1f\x8b"
# The sample type, three or four axes, the count, and two sides below 65,536. A labels file has one axis.
IMAGES = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x03\x04].{4}\0\0..\0\0", re.DOTALL)


def is_idx(head: bytes) -> bool:
    """Whether a file that starts with `head` holds images."""
    if head.startswith(GZIP):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, 16)  # 31 selects the gzip header.
    return bool(IMAGES.match(head))


def read_idx(source: Path | BytesIO, name: str) -> Labelled:
    beside = _labels_file(source) if isinstance(source, Path) else None
    return labelled(batch_pages(_array(source, name), name), beside and _array(beside, str(beside)), name)


def _labels_file(path: Path) -> Path | None:
    """`t10k-labels-idx1-ubyte` goes with `t10k-images-idx3-ubyte`, and either may be gzipped."""
    name = re.sub("idx[34]", "idx1", path.name.removesuffix(".gz").replace("images", "labels"))
    candidates = (path.with_name(name), path.with_name(f"{name}.gz"))
    return next((file for file in candidates if file.is_file()), None) if "images" in path.name else None


def _array(source: Path | BytesIO, name: str) -> NDArray[Any]:
    with reading(name), source.open("rb") if isinstance(source, Path) else source as file:
        zipped = file.read(2) == GZIP
        file.seek(0)
        return idx2numpy.convert_from_file(gzip.open(file) if zipped else file)
