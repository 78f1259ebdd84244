"""Images that are kept in a file, so that any number of them can be trained on."""

import mmap
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from copyrisk.images.pixels import Pixels

RESIDENT_BYTES = 2**28  # A file of this size may stay in memory as a whole.
RESIDENT_READS = 64  # Of a larger one, so many images stay.


class MappedImages:
    """`images` are read from the file as they are touched. They must not be changed."""

    def __init__(self, images: Iterable[Pixels], folder: Path) -> None:
        places, self._reads = [], 0
        with tempfile.TemporaryFile(dir=folder) as file:
            for image in images:
                places.append((image.shape, image.dtype, file.tell()))
                file.write(image.tobytes() + bytes(-image.nbytes % 4))
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self.images: list[Pixels] = [np.ndarray(shape, dtype, self._map, offset) for shape, dtype, offset in places]

    def note_reads(self, count: int) -> None:
        """Now and then, hand back the pages that have been read. Left alone, they would all count as in use."""
        self._reads += count
        if self._reads > RESIDENT_READS and len(self._map) > RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._reads = 0
            self._map.madvise(mmap.MADV_DONTNEED)
