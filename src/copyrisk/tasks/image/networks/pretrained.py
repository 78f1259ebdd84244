"""The shipped starting points, made by `scripts/pretrain.py`, and their fit to any geometry."""

from dataclasses import dataclass
from importlib.resources import files

from safetensors.torch import load
from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter, channel_mix, output_mix
from copyrisk.tasks.image.networks.unet import UNet


@dataclass(frozen=True)
class Pretrained:
    name: str
    geometry: Geometry
    widths: tuple[int, ...]
    depths: tuple[int, ...]

    def blank(self, geometry: Geometry) -> UNet:
        return UNet(geometry, self.widths, self.depths)

    def load(self, geometry: Geometry) -> UNet:
        """The trained network, with its first and last layers remapped to other channels and scales."""
        stored = load(files("copyrisk.tasks.image.networks").joinpath(f"starts/{self.name}.safetensors").read_bytes())
        weights = {name: tensor.float() for name, tensor in stored.items()}
        stem = weights["stem.weight"].movedim(1, -1) @ channel_mix(self.geometry.inputs, geometry.inputs)
        weights["stem.weight"] = stem.movedim(-1, 1)
        for name in ("head.weight", "head.bias"):
            weights[name] = self._head(weights[name], geometry)
        net = self.blank(geometry)
        net.load_state_dict(weights)
        return net

    def model(self, geometry: Geometry) -> Corrected:
        return Corrected(Filter.bicubic(geometry), self.load(geometry))

    def _head(self, tensor: Tensor, geometry: Geometry) -> Tensor:
        was = self.geometry
        planes = tensor.reshape(was.outputs, was.scale, was.scale, -1).permute(3, 1, 2, 0)
        planes = (planes @ output_mix(geometry, was.outputs).T).permute(0, 3, 1, 2)
        planes = F.interpolate(planes, size=geometry.scale, mode="area")
        return planes.movedim(0, -1).reshape(-1, *tensor.shape[1:])


RESTORER = Pretrained("restorer", Geometry(3, 3, 1), (24, 48, 64), (1, 2, 2))
DENOISER = Pretrained("denoiser", Geometry(1, 1, 1), RESTORER.widths, RESTORER.depths)
COLOUR_DENOISER = Pretrained("colour-denoiser", RESTORER.geometry, RESTORER.widths, RESTORER.depths)
UPSCALER = Pretrained("upscaler", Geometry(3, 3, 4), (48,), (6,))
SPECIALISTS = (DENOISER, COLOUR_DENOISER)


def start_for(geometry: Geometry) -> Pretrained:
    return RESTORER if geometry.scale == 1 else UPSCALER


def starts_for(geometry: Geometry) -> list[Pretrained]:
    """The general one, and then any specialist of the same shape."""
    return [start_for(geometry), *(start for start in SPECIALISTS if start.geometry == geometry)]
