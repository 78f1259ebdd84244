"""Files that hold many images and their labels: NumPy's .npz, CIFAR-10 and SVHN."""

import codecs
import pickle
import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core.multiarray import _reconstruct
from numpy._core.numeric import _frombuffer  # type: ignore[attr-defined]
from numpy.typing import NDArray

from copyrisk.errors import InputError
from copyrisk.images.arrays import array_pages
from copyrisk.images.decoding import Loader, reading

Labelled = tuple[list[Loader], list[str] | None]

MAX_NPZ_BYTES = 8 * 2**30
# The names of each part's images and labels, as Keras and MedMNIST have them.
NPZ_PARTS = {
    images.format(part): labels.format(part)
    for part in ("train", "val", "test")
    for images, labels in (("x_{}", "y_{}"), ("X_{}", "y_{}"), ("{}_images", "{}_labels"))
}
CIFAR_RECORD = 1 + 3 * 32 * 32
PUBLISHED_NAMES = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?|.*_32x32\.mat", re.IGNORECASE)
ARRAY_PARTS = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): _reconstruct,
    ("numpy.core.numeric", "_frombuffer"): _frombuffer,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # Bytes, in protocol 2.
}


def read_npz(source: Path | BytesIO, name: str, *, single: bool = False) -> Labelled:
    with (
        reading(name),
        source.open("rb") if isinstance(source, Path) else source as file,
        np.load(file, allow_pickle=False) as archive,
    ):
        size = sum(member.file_size for member in archive.zip.infolist())
        if size > MAX_NPZ_BYTES:
            raise InputError(f"{name} unpacks to {size:,} bytes, past the limit of {MAX_NPZ_BYTES:,}: use .npy")
        if len(archive) > 1 and "images" not in archive and any(key in archive for key in NPZ_PARTS):
            return _joined_parts(archive, name)
        keys = ["images"] if "images" in archive else [key for key in archive if key != "labels"]
        if len(keys) != 1:
            raise InputError(f"{name} holds the arrays {keys}: name the one with the pixels 'images'")
        return labelled(array_pages(archive[keys[0]], name, single=single), archive.get("labels"), name)


def batch_pages(batch: NDArray[Any], name: str) -> list[Loader]:
    """For an array whose first axis is known to count images, however short it is."""
    return array_pages(batch[..., None] if batch.ndim == 3 else batch, name)


def _joined_parts(archive: Mapping[str, NDArray[Any]], name: str) -> Labelled:
    parts = [
        labelled(batch_pages(archive[images], f"{images} in {name}"), _classes(archive.get(labels)), name)
        for images, labels in NPZ_PARTS.items()
        if images in archive
    ]
    pages = [page for each, _ in parts for page in each]
    labels = [label for _, each in parts for label in each or ()]
    return pages, labels if len(labels) == len(pages) else None


def _classes(labels: NDArray[Any] | None) -> NDArray[Any] | None:
    """One class for each image. Masks, and rows that mark several findings at once, give none."""
    if labels is None or labels.size == len(labels):
        return labels
    one_hot = labels.ndim == 2 and (np.count_nonzero(labels, axis=1) == 1).all()
    return labels.argmax(1) if one_hot else None


def read_published(path: Path) -> Labelled | None:
    """A CIFAR-10 batch or an SVHN file, or None if the file is neither."""
    name = str(path)
    with reading(name), path.open("rb") as file:
        head = file.read(6)
        file.seek(0)
        if head == b"MATLAB":
            from scipy.io import loadmat

            content = loadmat(file, variable_names=["X", "y"])
            if "X" not in content or content["X"].ndim != 4:
                raise InputError(f"{name} is not in SVHN's format, with X as H×W×3×N")
            digits = content["y"] % 10 if "y" in content else None
            return labelled(array_pages(np.moveaxis(content["X"], 3, 0), name), digits, name)
        if head[:1] == b"\x80":
            batch = _ArrayUnpickler(file, encoding="latin1").load()
            items = batch.items() if isinstance(batch, dict) else ()
            content = {key.decode() if isinstance(key, bytes) else key: value for key, value in items}
            if "data" not in content:
                raise InputError(f"{name} is a pickle, but not a CIFAR-10 batch")
            data, labels = np.asarray(content["data"]), content.get("labels")
        elif path.suffix.lower() == ".bin":
            raw = np.fromfile(file, np.uint8)
            if raw.size % CIFAR_RECORD or (raw[::CIFAR_RECORD] > 9).any():
                raise InputError(f"{name} is not a whole CIFAR-10 batch of {CIFAR_RECORD}-byte records")
            data, labels = raw.reshape(-1, CIFAR_RECORD)[:, 1:], raw[::CIFAR_RECORD]
        else:
            return None
        return labelled(array_pages(data.reshape(len(data), 3, 32, 32), name), labels, name)


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        part = ARRAY_PARTS.get((module.replace("._core", ".core"), name))
        if part is None:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and only arrays are allowed")
        return part


def labelled(pages: list[Loader], labels: Any, name: str) -> Labelled:
    if labels is None:
        return pages, None
    labels = np.asarray(labels)
    if labels.size != len(pages):
        raise InputError(f"{name} has {labels.size} labels for {len(pages)} images: give one class for each")
    if labels.dtype.kind == "f" and (labels == np.floor(labels)).all():
        labels = labels.astype(int)
    return pages, [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels.ravel().tolist()]
