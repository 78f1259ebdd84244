"""PSNR and SSIM between images scaled to [0, 1]."""

import numpy as np
from skimage.metrics import structural_similarity

from copyrisk.images.pixels import Pixels
from copyrisk.runs.result import Quality

MAX_PSNR = 100.0  # stands for identical images, whose PSNR is infinite
SSIM_WINDOW = 11


def psnr(a: Pixels, b: Pixels, without: Pixels | None = None) -> float:
    """`without` is an H×W mask of pixels to leave out."""
    error = float(np.square(a - b if without is None else (a - b)[~without]).mean(dtype=np.float64))
    return float(-10 * np.log10(max(error, 10 ** (-MAX_PSNR / 10))))


def quality(a: Pixels, b: Pixels, without: Pixels | None = None) -> Quality:
    """SSIM has the Gaussian window of Wang et al. (2004), and is averaged over channels."""
    if min(a.shape[:2]) < SSIM_WINDOW:
        return Quality(psnr=psnr(a, b, without), ssim=None)
    seen = b if without is None else np.where(without[..., None], a, b)
    ssim = structural_similarity(
        a, seen, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    return Quality(psnr=psnr(a, b, without), ssim=float(ssim))


def mean_quality(each: list[Quality]) -> Quality:
    ssims = [one.ssim for one in each if one.ssim is not None]
    return Quality(psnr=float(np.mean([one.psnr for one in each])), ssim=float(np.mean(ssims)) if ssims else None)
