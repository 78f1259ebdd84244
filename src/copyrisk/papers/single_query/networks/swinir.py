"""SwinIR at its middle size (Liang et al. 2021, https://arxiv.org/abs/2108.10257), from spandrel."""

from torch import nn

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

DEPTHS, WINDOW = (6,) * 6, 8


def _network(channels: int, scale: int) -> nn.Module:
    """The classical super-resolution model, or at ×1 the denoiser."""
    from spandrel.architectures.SwinIR import SwinIR

    return SwinIR(
        in_chans=channels,
        embed_dim=180,
        depths=DEPTHS,
        num_heads=[6] * len(DEPTHS),
        window_size=WINDOW,
        mlp_ratio=2,
        drop_path_rate=0,
        upscale=scale,
        upsampler="pixelshuffle" if scale > 1 else "",
    )


def swinir(geometry: Geometry) -> Adapted:
    return Adapted(geometry, _network, reach=64, multiple=WINDOW, enlarges=True, exports=False)
