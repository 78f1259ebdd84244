"""A copy as ONNX."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.api.apply import load_copy
from copyrisk.atomic import replacing
from copyrisk.errors import InputError, explained
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.runs.folder import RunLike
from copyrisk.tasks.classifier.copy import ClassifierCopy
from copyrisk.tasks.image.copy import ImageCopy, write_graph

TOLERANCE = 1e-3  # a quarter of a step in 255

Checks = tuple[nn.Module, list[tuple[int, ...]]]  # what a file must agree with, and on inputs of which shapes


@dataclass(frozen=True)
class Exported:
    path: Path
    difference: float  # the largest between the file's output and the copy's, where white is 1


@explained()
def export(run: RunLike, path: str | os.PathLike[str], *, draw: int = 1, views: int | None = None) -> Exported:
    """Write a graph from float N×C×H×W `input` in [0, 1] to `output`, and check it against the copy."""
    copy, path = load_copy(run, draw, views), Path(path).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"the file to export to must end in .onnx, unlike {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    copy.model.cpu()
    with replacing(path) as partial:
        model, shapes = _classifier(copy, partial) if isinstance(copy, ClassifierCopy) else _image(copy, partial)
        graph, generator = OnnxModule(partial), torch.Generator().manual_seed(0)
        with torch.no_grad():
            inputs = (torch.rand(shape, generator=generator) for shape in shapes)
            difference = max(float((graph(x) - model(x)).abs().max()) for x in inputs)
        if not difference <= TOLERANCE:
            raise InputError(f"the exported graph differs from the copy by {difference:.2g}, so it was not kept")
    return Exported(path, difference)


def _image(copy: ImageCopy, path: Path) -> Checks:
    model, channels = copy.model, copy.geometry.inputs
    if isinstance(model, OnnxModule):
        shutil.copyfile(model.path, path)
    else:
        if "float32" not in copy.depths.types.values():
            model = nn.Sequential(model, nn.Hardtanh(0, 1))
        write_graph(model, copy.geometry, path)
    return model, [(1, channels, 64, 48), (3, channels, 37, 53)]


class Reordered(nn.Module):
    """A copy numbers classes as it first met them. This gives `wanted`'s order, with 0 for any never met."""

    def __init__(self, model: nn.Module, met: list[str], wanted: list[str]) -> None:
        super().__init__()
        places = {name: place for place, name in enumerate(met)}
        self.model, self.order = model, torch.tensor([places.get(name, len(met)) for name in wanted])

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(self.model(x), [0, 1]).index_select(1, self.order)


def _classifier(copy: ClassifierCopy, path: Path) -> Checks:
    """Of fixed image size. `output` holds probabilities, and the metadata entry `classes` their names."""
    met, shape = copy.header.classes, copy.header.uniform.shape
    numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,4}", name) for name in met)
    classes = list(map(str, range(max(map(int, met)) + 1))) if numbered else sorted(met)
    model = Reordered(copy.model, met, classes)
    export_onnx(model, torch.rand(2, *shape), path, free_size=False)
    graph = onnx.load(path, format="protobuf")
    onnx.helper.set_model_props(graph, {"classes": json.dumps(classes)})
    onnx.save(graph, path, format="protobuf")
    return model, [(1, *shape), (3, *shape)]
