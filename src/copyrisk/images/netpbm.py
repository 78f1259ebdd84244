"""PPM, PGM and PBM files. Pillow would cut 16-bit colour to 8 bits, and stretch 12-bit grey."""

from typing import BinaryIO

import numpy as np
from netpbmfile import NetpbmFile

from copyrisk.images.arrays import as_stored, stored_type
from copyrisk.images.decoding import check_size, stretched
from copyrisk.images.pixels import Pixels


def netpbm_pixels(file: BinaryIO, name: str) -> Pixels:
    """The first image in the file."""
    with NetpbmFile(file) as netpbm:
        check_size(netpbm.height, netpbm.width, netpbm.depth, name)
        image = netpbm.asarray().reshape(-1, netpbm.height, netpbm.width, netpbm.depth)[0]
    if image.dtype == np.bool_:  # In a PBM file, 1 is black.
        image = ~image
    elif netpbm.maxval < 255:
        image = stretched(image, netpbm.maxval)
    return as_stored(image, stored_type(image, name), name)
