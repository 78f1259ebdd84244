"""A finished copy of an image-to-image model: stored as plain weights, and run on images of any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from copyrisk.atomic import replacing
from copyrisk.devices import current_device
from copyrisk.errors import InputError, brief
from copyrisk.images.pixels import Pixels, Range, Ranges, with_channels
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.papers.single_query.networks.adapter import TILE, Adapted, round_up
from copyrisk.tasks.image.networks.corrected import Corrected, Difference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.own import as_student, in_file
from copyrisk.tasks.image.networks.same import Same
from copyrisk.tasks.image.networks.unet import UNet
from copyrisk.tasks.image.students import PUBLISHED
from copyrisk.tensors import to_array, to_tensor


class Blueprint(BaseModel):
    """What rebuilds a network round its weights. `edges` and `views` are set by the fast recipe alone."""

    student: str
    geometry: Geometry
    widths: tuple[int, ...] = ()
    depths: tuple[int, ...] = ()
    edges: str | None = None
    views: tuple[int, ...] = ()

    def build(self, own: nn.Module | None = None) -> nn.Module:
        """`own` is the architecture of a student that is not in the catalogue."""
        net: nn.Module
        if self.student == "unet":
            net = UNet(self.geometry, self.widths, self.depths)
        else:
            net = PUBLISHED[self.student](self.geometry) if own is None else as_student(own, self.geometry)
            net = Difference(net, self.geometry) if self.edges else net
        return Corrected(Filter(self.geometry, self.edges), net, self.views) if self.edges else net


class Depths(BaseModel):
    """How stored values map to [0, 1] on either side, and which type answers which type of input."""

    inputs: Ranges
    outputs: Ranges
    types: dict[str, str]

    def of_answer(self, query: Pixels) -> Range:
        dtype, own = query.dtype.name, self.inputs.of(query)
        if own == self.inputs.known.get(dtype) and dtype in self.types:
            return self.outputs.known[self.types[dtype]]
        changed = [answer for asked, answer in self.types.items() if asked != answer]
        return self.outputs.known[changed[0]] if changed else own


class Header(BaseModel):
    """Kept in the metadata of the safetensors file. With `graph`, the network is the ONNX file beside it."""

    blueprint: Blueprint
    depths: Depths
    graph: bool = False


@dataclass
class ImageCopy:
    """Call it with an H×W×C array to get what the target would answer, at the same depth."""

    model: nn.Module
    geometry: Geometry
    depths: Depths

    def __post_init__(self) -> None:
        self.model.eval().to(current_device())

    def __call__(self, image: Pixels, name: str = "the image") -> Pixels:
        return np.concatenate(list(self.bands(np.atleast_3d(image), name)))

    def limit_views(self, most: int | None) -> None:
        if isinstance(self.model, Corrected):
            self.model.views = self.model.views[:most]

    def bands(self, image: Pixels, name: str) -> Iterator[Pixels]:
        """The answer from top to bottom. Tiles overlap by the network's reach, which leaves no seams if it is exact."""
        image = with_channels(image, self.geometry.inputs, name)
        levels, stored = self.depths.inputs.of(image), self.depths.of_answer(image)
        margin = round_up(getattr(self.model, "reach", Same.reach), getattr(self.model, "multiple", 1))
        for rows, keep_rows in self._spans(image.shape[0], margin):
            tiles = []
            for columns, keep_columns in self._spans(image.shape[1], margin):
                with torch.no_grad():
                    y = self.model(to_tensor(levels.to_unit(image[rows, columns])).to(current_device()))
                tiles.append(stored.from_unit(to_array(y.nan_to_num())[keep_rows, keep_columns]))
            yield np.concatenate(tiles, axis=1)

    def _spans(self, length: int, margin: int) -> Iterator[tuple[slice, slice]]:
        """What each tile reads of the input, and keeps of its output."""
        tile = next((layer.tile for layer in self.model.modules() if isinstance(layer, Adapted)), TILE)
        step, scale = length if length <= 1.5 * tile else tile, self.geometry.scale
        for start in range(0, length, step):
            before = min(start, margin)
            yield slice(start - before, start + step + margin), slice(before * scale, (before + step) * scale)

    @classmethod
    def load(cls, path: Path, own: nn.Module | None = None) -> Self:
        """`own` is as for `Blueprint.build`, where the caller has it."""
        try:
            with safe_open(path, "pt") as file:
                header = Header.model_validate_json(file.metadata()["copyrisk"])
            as_graph = header.graph and own is None
            model = OnnxModule(path.with_suffix(".onnx")) if as_graph else _rebuilt(header.blueprint, path, own)
        except (OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot read the copy {path}: {brief(error)}") from error
        return cls(model, header.blueprint.geometry, header.depths)


def _rebuilt(blueprint: Blueprint, path: Path, own: nn.Module | None) -> nn.Module:
    weights = load_file(path)
    if blueprint.student == "same" and own is None:
        import spandrel

        prefix = "net.student.net." if blueprint.edges else "net."
        inner = {name.removeprefix(prefix): t for name, t in weights.items() if name.startswith(prefix)}
        own = spandrel.ModelLoader().load_from_state_dict(inner).model
    model = blueprint.build(own)
    model.load_state_dict(weights)
    return model


def plain_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in model.state_dict().items()}


def save_copy(model: nn.Module, blueprint: Blueprint, depths: Depths, path: Path) -> None:
    """A user's own architecture is kept as an ONNX graph, so that opening a run never runs its code."""
    unknown = any(isinstance(layer, Same) and not layer.rebuildable for layer in model.modules())
    graph = unknown or in_file(blueprint.student)
    if graph:
        write_graph(model, blueprint.geometry, path.with_suffix(".onnx"))
    header = Header(blueprint=blueprint, depths=depths, graph=graph)
    with replacing(path) as partial:
        partial.write_bytes(save(plain_weights(model), {"copyrisk": header.model_dump_json()}))


def write_graph(model: nn.Module, geometry: Geometry, path: Path) -> None:
    # The exporter takes a length of 1 for fixed, so the example must be larger than that at every level.
    multiple = max(getattr(layer, "multiple", 1) for layer in model.modules())
    with replacing(path) as partial:
        export_onnx(model.cpu(), torch.rand(2, geometry.inputs, 74 + multiple, 96 + multiple), partial)
