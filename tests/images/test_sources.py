import gzip
import os
import pickle
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from copyrisk.errors import InputError
from copyrisk.images.sources import list_images
from copyrisk.images.write import encode_png

BATCH = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
LABELS = [3, 0, 9, 1, 3]
CIFAR_ROWS = BATCH.transpose(0, 3, 1, 2).reshape(5, -1)
PNG = encode_png(BATCH[0])


def put(folder, *names, data=PNG):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def names(source):
    return [entry.name for entry in list_images(source)]


def assert_batch(source, labels=LABELS):
    entries = list_images(source)
    np.testing.assert_array_equal([entry.load() for entry in entries], BATCH, strict=True)
    assert [entry.label for entry in entries] == [None if label is None else str(label) for label in labels]
    assert len({entry.name for entry in entries}) == len(BATCH)


def test_an_untidy_folder_gives_only_its_images_in_natural_order(tmp_path):
    expected = ["cats/a b.v2.PNG", "Img1.jpg", "img2.TIF", "img10.png", "no extension", "été.dat"]
    put(tmp_path, *expected, ".hidden.png", ".cache/a.png", "__MACOSX/a.png", "a.png.bak", "run/copy.png")
    put(
        tmp_path,
        "Thumbs.db",
        "notes.txt",
        "weights.bin",
        "run/run.json",
        "run/ledger.sqlite",
        data=b"BM text",
    )
    entries = list_images(str(tmp_path))
    assert [entry.name for entry in entries] == expected
    assert (entries[0].stem, entries[0].label, entries[1].label) == ("cats/a b.v2", "cats", None)
    assert all(np.array_equal(entry.load(), BATCH[0]) for entry in entries)


def test_order_does_not_depend_on_extensions(tmp_path):
    put(tmp_path, "x/a.png", "x/a.q.png", "x/a-1.png", "y/a.TIF", "y/a.q.bmp", "y/a-1.jpg")
    assert [e.stem for e in list_images(tmp_path / "x")] == [e.stem for e in list_images(tmp_path / "y")]


def test_listing_decodes_nothing(tmp_path, monkeypatch):
    put(tmp_path, "a.png")
    tifffile.imwrite(tmp_path / "b.tif", BATCH)
    monkeypatch.delattr(imagecodecs, "png_decode")
    monkeypatch.delattr(tifffile.TiffPage, "asarray")
    assert len(list_images(tmp_path)) == 6


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_listed_stacks_keep_no_file_open(tmp_path):
    np.save(tmp_path / "a.npy", BATCH)
    tifffile.imwrite(tmp_path / "b.tif", BATCH)
    entries = list_images(tmp_path)
    np.testing.assert_array_equal([entry.load() for entry in entries], [*BATCH, *BATCH])
    assert not [file for file in Path("/proc/self/fd").iterdir() if file.resolve().parent == tmp_path]


def test_pages_share_a_stem(tmp_path):
    tifffile.imwrite(tmp_path / "cells.tif", BATCH)
    third = list_images(tmp_path)[2]
    assert (third.name, third.stem, third.page, third.pages) == ("cells.tif#3", "cells", 2, 5)
    assert_batch(tmp_path / "cells.tif", [None] * 5)


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, and names of any bytes")
def test_links_are_followed_once_and_names_are_text(tmp_path):
    put(tmp_path, "elsewhere/a.png", os.fsdecode(b"set/caf\xe9.png"))
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert names(tmp_path / "set") == ["b/a.png", "caf\\xe9.png"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.HEIC", b"anything", "a.HEIC is not a PNG"),
        ("a.JXL", b"anything", "a.JXL is in the JXL format"),
        ("a.dng", b"II*\0", "a.dng is in the DNG format"),
        ("a.png", b"", "a.png is empty"),
        ("notes.txt", b"text", "holds no images"),
        ("test_batch.bin", bytes(3000), "not a whole CIFAR-10 batch"),
        ("test_batch", pickle.dumps([1]), "not a CIFAR-10 batch"),
    ],
)
def test_unusable_folders_get_a_message(tmp_path, name, data, message):
    put(tmp_path, name, data=data)
    with pytest.raises(InputError, match=message):
        list_images(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no/such", "does not exist"),
        ([], "is empty"),
        (3, "not int"),
        ([3], "image 1"),
        ([BATCH], "batch of 5"),
    ],
)
def test_unusable_sources_get_a_message(source, message):
    with pytest.raises(InputError, match=message):
        list_images(source)


def test_images_in_memory(tmp_path):
    put(tmp_path, "a.png")
    assert_batch(BATCH, [None] * 5)
    rgba = Image.fromarray(BATCH[4]).convert("RGBA")
    mixed = [tmp_path / "a.png", BATCH[1], BATCH[2].transpose(2, 0, 1), Image.fromarray(BATCH[3]), rgba]
    assert_batch(iter(mixed), [None] * 5)


def test_listed_files_of_one_name_stay_apart(tmp_path):
    put(tmp_path, "x/a.png", "y/a.png")
    assert names([tmp_path / "x/a.png", str(tmp_path / "y/a.png")]) == ["1/a.png", "2/a.png"]


@pytest.mark.parametrize("labels", [LABELS, list("abcde")])
def test_npz_with_labels(tmp_path, labels):
    np.savez(tmp_path / "set.npz", images=BATCH, labels=labels, other=[1])
    assert_batch(tmp_path / "set.npz", labels)
    np.savez(tmp_path / "set.npz", images=BATCH, labels=labels[1:])
    with pytest.raises(InputError, match="4 labels for 5 images"):
        list_images(tmp_path)


@pytest.mark.parametrize(("images", "labels"), [("x_{}", "y_{}"), ("{}_images", "{}_labels")])
@pytest.mark.parametrize("classes", [np.array(LABELS), np.array(LABELS)[:, None], np.eye(10)[LABELS]])
def test_npz_in_parts(tmp_path, images, labels, classes):
    parts = {"test": np.s_[3:], "train": np.s_[:3]}
    arrays = {
        key.format(part): whole[rows]
        for part, rows in parts.items()
        for key, whole in ((images, BATCH), (labels, classes))
    }
    np.savez(tmp_path / "set.npz", **arrays)
    assert_batch(tmp_path / "set.npz")


def test_a_part_of_three_grey_images_with_several_findings_each(tmp_path):
    np.savez(tmp_path / "set.npz", val_images=BATCH[:3, ..., 0], val_labels=np.ones((3, 14)))
    assert [(entry.load().shape, entry.label) for entry in list_images(tmp_path)] == [((32, 32, 1), None)] * 3


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.mark.parametrize("forms", [[""], [".gz"], ["", ".gz"]])
def test_idx_with_its_labels_beside_it(tmp_path, forms):
    for suffix in forms:
        pack = gzip.compress if suffix else bytes
        put(tmp_path, f"t10k-images-idx3-ubyte{suffix}", data=pack(idx(BATCH[..., 0])))
        put(tmp_path, f"t10k-labels-idx1-ubyte{suffix}", data=pack(idx(np.uint8(LABELS))))
    put(tmp_path, "notes.gz", data=b"\x1f\x8b damaged")
    entries = list_images(tmp_path)
    np.testing.assert_array_equal([entry.load() for entry in entries], BATCH[..., :1], strict=True)
    assert [int(entry.label) for entry in entries] == LABELS


def test_idx_alone_or_cut_off(tmp_path):
    put(tmp_path, "colour.idx", data=idx(BATCH))
    assert_batch(tmp_path, [None] * 5)
    put(tmp_path, "cut.gz", data=gzip.compress(idx(BATCH))[:-99])
    with pytest.raises(InputError, match=r"cut\.gz is damaged"):
        list_images(tmp_path)


def test_cifar_binary(tmp_path):
    put(tmp_path, "data_batch_1.bin", data=np.column_stack([np.uint8(LABELS), CIFAR_ROWS]).tobytes())
    put(tmp_path, "batches.meta.txt", "readme.html", data=b"airplane")
    assert_batch(tmp_path)
    assert_batch(tmp_path / "data_batch_1.bin")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_python(tmp_path, protocol):
    put(tmp_path, "test_batch", data=pickle.dumps({b"data": CIFAR_ROWS, b"labels": LABELS}, protocol))
    put(tmp_path, "batches.meta", data=pickle.dumps({}))
    assert_batch(tmp_path)


def test_cifar_as_python_2_wrote_it(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x05M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T" + CIFAR_ROWS.size.to_bytes(4, "little") + CIFAR_ROWS.tobytes() + b"tb"
    )
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    put(tmp_path, "data_batch_1", data=b"\x80\x02}(U\x04data" + array + b"U\x06labels" + labels + b"u.")
    assert_batch(tmp_path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    put(tmp_path, "test_batch", data=pickle.dumps({"data": MakesAFolder()}))
    with pytest.raises(InputError, match="only arrays are allowed"):
        list_images(tmp_path)
    assert not (tmp_path / "made").exists()


def test_svhn_calls_zero_ten(tmp_path):
    savemat(tmp_path / "test_32x32.mat", {"X": np.moveaxis(BATCH, 0, 3), "y": [[n or 10] for n in LABELS]})
    assert_batch(tmp_path)
