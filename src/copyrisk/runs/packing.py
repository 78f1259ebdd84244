"""Arrays and answers as the values that the ledger's tables hold."""

import json
import zlib
from functools import lru_cache
from io import BytesIO
from typing import Any

import numpy as np

from copyrisk.images.pixels import Pixels
from copyrisk.targets.base import Flag, Prediction, Reply


def pack(array: Pixels | None) -> bytes | None:
    if array is None:
        return None
    # Level 0 only frames the data with a checksum. Photographs shrink too little to repay more.
    return zlib.compress(_header(array.shape, array.dtype.str) + array.tobytes(), 0)


def unpack(blob: bytes | None) -> Any:
    if blob is None:
        return None
    data = zlib.decompress(blob)
    start = 10 + int.from_bytes(data[8:10], "little")
    shape, fortran, dtype = _parsed(data[8:start])
    return np.frombuffer(data, dtype, offset=start).reshape(shape, order="F" if fortran else "C").copy()


# For small arrays, the .npy header is most of the cost of `np.save` and `np.load`.
@lru_cache
def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    buffer = BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": dtype, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


@lru_cache
def _parsed(header: bytes) -> Any:
    return np.lib.format.read_array_header_1_0(BytesIO(header))


def pack_reply(reply: Reply) -> tuple[str, str, str | None, bytes | None]:
    """The columns `notes`, `flags`, `labels` and `data`."""
    notes, flags, answer = json.dumps(reply.notes), json.dumps(sorted(reply.flags)), reply.answer
    if isinstance(answer, Prediction):
        return notes, flags, json.dumps(answer.labels) if answer.labels else None, pack(answer.scores)
    return notes, flags, None, pack(answer)


def unpack_reply(notes: str, flags: str, labels: Any, data: bytes | None) -> Reply:
    answer = unpack(data)
    if answer is None or answer.ndim == 1:
        answer = Prediction(labels and tuple(json.loads(labels)), answer)
    return Reply(answer, tuple(json.loads(notes)), frozenset(map(Flag, json.loads(flags))))
