"""A finished copy of an image-to-image model: stored as plain weights, and run on images of any size."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import Tensor, nn

from copyrisk.atomic import replacing
from copyrisk.devices import current_device
from copyrisk.images.pixels import Pixels, with_channels
from copyrisk.images.read import file_format
from copyrisk.images.sources import Entry, list_images
from copyrisk.images.write import write_bands, write_image
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.networks.storage import reading_copy, save_weights
from copyrisk.progress import Progress
from copyrisk.tasks.copy import Copy, Shapes, image_files
from copyrisk.tasks.image.depths import Depths
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.geometry import TILE, Geometry, round_up
from copyrisk.tasks.image.networks.own import in_file
from copyrisk.tasks.image.networks.same import Same
from copyrisk.tasks.image.networks.whole import WholePicture, overview
from copyrisk.tensors import to_array, to_tensor

STREAM_PIXELS = 2**24  # A larger answer is written as it is made, and is never held whole.


class Header(BaseModel):
    """With `graph`, the network is the ONNX file beside this one."""

    blueprint: Blueprint
    depths: Depths
    graph: bool = False
    tile: int | None = None


@dataclass
class ImageCopy(Copy):
    """Call it with an H×W×C array to get what the target would answer, at the same depth.

    Without a `blueprint`, the network is stored as an ONNX graph. `tile` overrides the network's own.
    """

    model: nn.Module
    geometry: Geometry
    depths: Depths
    blueprint: Blueprint | None = None
    tile: int | None = None

    def __post_init__(self) -> None:
        self.device = current_device()
        self.model.eval().to(self.device)

    def __call__(self, image: Pixels, name: str = "the image") -> Pixels:
        pixels = np.atleast_3d(image) if isinstance(image, np.ndarray) else list_images([image])[0].load()
        return np.concatenate(list(self.bands(pixels, name)))

    def limit_views(self, most: int) -> None:
        for layer in self.model.modules():
            if isinstance(layer, Corrected):
                layer.views = layer.views[:most]

    def bands(self, image: Pixels, name: str) -> Iterator[Pixels]:
        """The answer from top to bottom. Tiles overlap by the network's reach, which leaves no seams if it is exact."""
        image = with_channels(image, self.geometry.inputs, name)
        levels, stored = self.depths.inputs.of(image), self.depths.of_answer(image)
        margin = round_up(getattr(self.model, "reach", Same.reach), getattr(self.model, "multiple", 1))
        down, across = (list(self._spans(length, margin)) for length in image.shape[:2])

        def as_input(part: Pixels) -> Tensor:
            return to_tensor(levels.to_unit(part)).to(self.device)

        model: Callable[[Tensor], Tensor] = self.model
        if isinstance(model, WholePicture) and len(down) * len(across) > 1:
            with torch.no_grad():
                model = partial(model, context=model.context(as_input(overview(image))))
        for rows, keep_rows in down:
            tiles = []
            for columns, keep_columns in across:
                with torch.no_grad():
                    y = model(as_input(image[rows, columns]))
                tiles.append(stored.from_unit(to_array(y.nan_to_num())[keep_rows, keep_columns]))
            yield np.concatenate(tiles, axis=1)

    def _spans(self, length: int, margin: int) -> Iterator[tuple[slice, slice]]:
        """What each tile reads of the input, and keeps of its output."""
        own = (getattr(layer, "tile", None) for layer in self.model.modules())
        tile = self.tile or next((side for side in own if isinstance(side, int)), TILE)
        step, scale = length if length <= 1.5 * tile else tile, self.geometry.scale
        for start in range(0, length, step):
            before = min(start, margin)
            yield slice(start - before, start + step + margin), slice(before * scale, (before + step) * scale)

    def save(self, path: Path) -> None:
        """A user's own network or a public model is kept as an ONNX graph, so that opening a run runs no code."""
        unknown = any(isinstance(layer, Same) and not layer.rebuildable for layer in self.model.modules())
        graph = unknown or not self.blueprint or in_file(self.blueprint.student) or bool(self.blueprint.public)
        if graph:
            write_graph(clipped(self.model, self.depths), self.geometry, path.with_suffix(".onnx"))
        blueprint = self.blueprint or Blueprint(student="", geometry=self.geometry)
        save_weights(self.model, Header(blueprint=blueprint, depths=self.depths, graph=graph, tile=self.tile), path)

    @classmethod
    def load(cls, path: Path, own: nn.Module | None = None) -> Self:
        """`own` is as for `Blueprint.build`, where the caller has it."""
        with reading_copy(path, Header) as header:
            as_graph = header.graph and own is None
            model = OnnxModule(path.with_suffix(".onnx")) if as_graph else _rebuilt(header.blueprint, path, own)
        return cls(model, header.blueprint.geometry, header.depths, header.blueprint, header.tile)

    @staticmethod
    def blueprint_in(path: Path) -> Blueprint:
        with reading_copy(path, Header) as header:
            return header.blueprint

    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        return image_files(entries, out)

    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        files = [list(pages) for _, pages in groupby(entries, lambda entry: entry.stem)]
        for done, pages in enumerate(files):
            progress("Applying", done / len(files))
            yield self._answer_file(pages, out)

    def write_onnx(self, path: Path) -> tuple[nn.Module, Shapes]:
        model, channels = self.model, self.geometry.inputs
        if isinstance(model, OnnxModule):
            shutil.copyfile(model.path, path)
        else:
            model = clipped(model, self.depths)
            write_graph(model, self.geometry, path)
        return model, [(1, channels, 64, 48), (3, channels, 37, 53)]

    def _answer_file(self, pages: list[Entry], folder: Path) -> Path:
        first = pages[0]
        stem, tiff = folder / first.stem, first.path is not None and file_format(first.path) == "tiff"
        form = {"tiff": tiff, "alpha": self.geometry.alpha}
        if len(pages) > 1:
            return write_image(stem, (self(page.load(), page.name) for page in pages), len(pages), **form)
        image, scale = first.load(), self.geometry.scale
        if image[..., 0].size * scale**2 > STREAM_PIXELS:
            return write_bands(stem, self.bands(image, first.name), len(image) * scale, **form)
        return write_image(stem, [self(image, first.name)], 1, **form)


def clipped(model: nn.Module, depths: Depths) -> nn.Module:
    """Answers of a whole type cannot pass black or white, so neither does an exported graph."""
    return model if "float32" in depths.types.values() else nn.Sequential(model, nn.Hardtanh(0, 1))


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


def write_graph(model: nn.Module, geometry: Geometry, path: Path) -> None:
    # The exporter takes a length of 1 for fixed, so the example must be larger than that at every level.
    multiple = max(getattr(layer, "multiple", 1) for layer in model.modules())
    with replacing(path) as unfinished:
        export_onnx(model.cpu(), torch.rand(2, geometry.inputs, 74 + multiple, 96 + multiple), unfinished)
