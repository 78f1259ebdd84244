import sys
from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid

from copyrisk.errors import InputError
from copyrisk.images.read import decode
from copyrisk.images.sources import list_images

pytestmark = pytest.mark.filterwarnings("error")

SCAN = np.random.default_rng(0).integers(0, 4096, (20, 30)).astype(np.uint16)
SIGNED = SCAN.astype(np.int16) - 2048
RGB = np.dstack([SCAN >> 4, SCAN >> 5, SCAN >> 6]).astype(np.uint8)


def dicom(pixels, interpretation="MONOCHROME2", bits=12, compression=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.preamble = b"II*\0".ljust(128, b"\0")  # as in files that are TIFF too
    dataset.set_pixel_data(pixels, interpretation, bits)
    dataset.update(tags)
    if compression:
        dataset.compress(compression)
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


CASES = {
    "plain": (dicom(SCAN), SCAN),
    "compressed": (dicom(SCAN, compression=uid.RLELossless), SCAN),
    "a rescale that changes nothing": (dicom(SCAN, RescaleSlope=1, RescaleIntercept=0), SCAN),
    "rescaled": (dicom(SCAN, RescaleSlope=0.5, RescaleIntercept=-1024), np.float32(SCAN / 2 - 1024)),
    "signed": (dicom(SIGNED), np.float32(SIGNED)),
    "white at zero": (dicom(SCAN, "MONOCHROME1"), 4095 - SCAN),
    "signed and white at zero": (dicom(SIGNED, "MONOCHROME1"), np.float32(-1 - SIGNED)),
    "colour": (dicom(RGB, "RGB", 8), RGB),
}


@pytest.mark.parametrize("case", CASES)
def test_values(case):
    data, expected = CASES[case]
    np.testing.assert_array_equal(decode(data, "x"), np.atleast_3d(expected), strict=True)


def test_a_series_is_found_without_extensions(tmp_path):
    for name in ("IM1", "IM2", "DICOMDIR"):
        (tmp_path / name).write_bytes(dicom(SCAN))
    assert [entry.name for entry in list_images(tmp_path)] == ["IM1", "IM2"]


@pytest.mark.parametrize(("data", "cause"), [(dicom(np.stack([SCAN] * 2)), "2 frames"), (dicom(SCAN)[:-9], "damaged")])
def test_refusals(data, cause):
    with pytest.raises(InputError, match=f"^scan .*{cause}"):
        decode(data, "scan")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "copyrisk.images.dicom", raising=False)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"pip install '\.\[dicom\]'"):
        decode(CASES["plain"][0], "scan")
