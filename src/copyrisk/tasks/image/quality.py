"""PSNR and SSIM between images scaled to [0, 1]."""

import numpy as np
from skimage.metrics import structural_similarity

from copyrisk.images.pixels import Pixels
from copyrisk.runs.image import Quality
from copyrisk.runs.verdict import Metric

MAX_PSNR = 100.0  # stands for identical images, whose PSNR is infinite
SSIM_WINDOW = 11
PSNR = Metric(
    "psnr",
    threshold=34.15,  # an RMSE of 5 in 255, which is the single-query paper's bar
    margin=0.5,  # a tenth of the squared error
    protection=1,
    invisible=50,  # errors are then under one step in 255
)


def squared_error(a: Pixels, b: Pixels) -> float:
    return float(np.square(a - b).mean(dtype=np.float64))


def decibels(error: float) -> float:
    """The PSNR for a mean squared error."""
    return float(-10 * np.log10(max(error, 10 ** (-MAX_PSNR / 10))))


def psnr(a: Pixels, b: Pixels) -> float:
    return decibels(squared_error(a, b))


def quality(a: Pixels, b: Pixels) -> Quality:
    """SSIM has the Gaussian window of Wang et al. (2004), and is averaged over channels."""
    if min(a.shape[:2]) < SSIM_WINDOW:
        return Quality(psnr=psnr(a, b), ssim=None)
    ssim = structural_similarity(a, b, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    return Quality(psnr=psnr(a, b), ssim=float(ssim))


def mean_quality(each: list[Quality]) -> Quality:
    ssims = [one.ssim for one in each if one.ssim is not None]
    return Quality(psnr=float(np.mean([one.psnr for one in each])), ssim=float(np.mean(ssims)) if ssims else None)
