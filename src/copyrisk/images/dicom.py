"""Single-frame DICOM files, in the modality's own units and with white as the highest value."""

from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut

from copyrisk.errors import InputError
from copyrisk.images.arrays import as_stored, sample_type
from copyrisk.images.decoding import check_size, stretched
from copyrisk.images.pixels import Pixels


def dicom_pixels(file: BinaryIO, name: str) -> Pixels:
    dataset = pydicom.dcmread(file)
    if "Rows" not in dataset:
        raise InputError(f"{name} is a DICOM file that holds no image")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise InputError(f"{name} is a DICOM file of {frames} frames: save it as a TIFF stack, or one file a frame")
    check_size(dataset.Rows, dataset.Columns, dataset.SamplesPerPixel, name)
    image, peak = dataset.pixel_array, 2**dataset.BitsStored - 1
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        image = apply_color_lut(image, dataset)[..., :3]
    else:
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            image = ~image if image.dtype.kind == "i" else peak - image
        if _is_rescaled(dataset):
            image = apply_modality_lut(image, dataset)
        elif peak < 255 and image.dtype == np.uint8:
            image = stretched(image, peak)
    return as_stored(np.atleast_3d(image), sample_type(image), name)


def _is_rescaled(dataset: pydicom.Dataset) -> bool:
    """Many files state a slope of 1 and an intercept of 0, and these keep their whole numbers."""
    slope, intercept = dataset.get("RescaleSlope") or 1, dataset.get("RescaleIntercept") or 0
    return (slope, intercept) != (1, 0) or "ModalityLUTSequence" in dataset
