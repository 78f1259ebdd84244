"""A copy as ONNX."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from copyrisk.api.apply import load_copy
from copyrisk.arguments import public
from copyrisk.atomic import replacing
from copyrisk.devices import on_device
from copyrisk.errors import InputError
from copyrisk.networks.onnx_graph import OnnxModule
from copyrisk.outputs import check_replaceable, written
from copyrisk.runs.folder import Run, RunLike
from copyrisk.targets.fingerprint import of_files

TOLERANCE = 1e-3  # a quarter of a step in 255, of the largest output if that passes 1


@dataclass(frozen=True)
class Exported:
    path: Path
    difference: float  # the largest between the file's output and the copy's, where white is 1


@public
def export(
    run: RunLike, path: str | os.PathLike[str], *, draw: int = 1, views: int | None = None, overwrite: bool = False
) -> Exported:
    """Write a graph from float N×C×H×W `input` in [0, 1] to `output`, and check it against the copy.

    A file that copyrisk did not write is replaced only with `overwrite`, and the audited model never is.
    """
    copy, path = load_copy(run, draw, views, device="cpu"), Path(path).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"the file to export to must end in .onnx, unlike {path}")
    if path.is_file() and of_files([path]) == Run.open(run).manifest().identity.target:
        raise InputError(f"{path} is the model that was audited: export the copy under another name")
    check_replaceable([path], overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, on_device("cpu"):
        model, shapes = copy.write_onnx(partial)
        graph, generator = OnnxModule(partial), torch.Generator().manual_seed(0)
        with torch.no_grad():
            inputs = (torch.rand(shape, generator=generator) for shape in shapes)
            outputs = ((graph(x), model(x)) for x in inputs)
            difference = max(float((ours - own).abs().max() / own.abs().max().clamp(min=1)) for ours, own in outputs)
        if not difference <= TOLERANCE:
            raise InputError(f"the exported graph differs from the copy by {difference:.2g}, so it was not kept")
    return Exported(written(path), difference)
