"""Models like the papers' own targets, for repeating their studies: three classifiers, and two for staining."""

import math
import os
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from copyrisk.arguments import public
from copyrisk.atomic import replacing
from copyrisk.devices import current_device, isolated, on_device
from copyrisk.errors import InputError
from copyrisk.images.pixels import Ranges, within
from copyrisk.images.sources import Source, list_images
from copyrisk.networks.onnx_graph import export_onnx
from copyrisk.outputs import check_replaceable, written
from copyrisk.papers.single_query.train_stain import train_stain
from copyrisk.papers.uncertainty.names import BACKBONES
from copyrisk.papers.uncertainty.surrogate import Member
from copyrisk.progress import FITTING, Progress, silent
from copyrisk.settings import Device
from copyrisk.tasks.classifier.inputs import LazyImages, Preprocessing
from copyrisk.tasks.image.copy import write_graph

# The paper gives only the sizes, 196,352 and 2,040,352 parameters. These widths come within 2 % of them.
WIDTHS = {"small": (26, 52, 106), "medium": (85, 170, 340)}
EPOCHS, BATCH, SIDE = 30, 64, 224
STAINS = ("stain-mse", "stain-pix2pix")
KINDS = (*WIDTHS, "large", *STAINS)


def plain_network(size: str, channels: int, classes: int) -> nn.Sequential:
    """Three stages of two convolutions each."""
    layers = nn.Sequential()
    for width in WIDTHS[size]:
        for inputs in (channels, width):
            layers.extend([nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()])
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
        channels = width
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)])


@public
def train_target(
    kind: str,
    images: Source | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    epochs: int | None = None,
    backbone: str | None = None,
    pair: tuple[Source, Source] | None = None,
    steps: int | None = None,
    width: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Train a target, and write it to `out` as ONNX. Returns the labels of its outputs, if it has any.

    `small`, `medium` and `large` learn from labelled `images`, and give logits at the first image's size.
    `stain-mse` and `stain-pix2pix` learn from a `pair` of inputs and outputs, and take any size.
    """
    if kind not in KINDS:
        raise InputError(f"there is no target {kind!r}: choose from {', '.join(KINDS)}")
    for_classes = {"images": images, "epochs": epochs, "backbone": backbone}
    for name, value in (for_classes if kind in STAINS else {"pair": pair, "steps": steps, "width": width}).items():
        if value is not None:
            raise InputError(f"--{name} does not go with {kind}")
    for name, number in (("epochs", epochs), ("steps", steps), ("width", width), ("rate", rate)):
        if number is not None and not 0 < number < math.inf:
            raise InputError(f"--{name} must be a positive number, not {number}")
    if out is None or (path := Path(out).expanduser()).suffix.lower() != ".onnx":
        raise InputError(f"the file to write must end in .onnx, unlike {out}")
    if seed not in range(2**32):
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}")
    check_replaceable([path], overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    labels: list[str] = []
    with on_device(device), isolated():
        torch.manual_seed(seed)
        if images is not None:
            labels = _train_classifier(kind, images, path, epochs or EPOCHS, rate, backbone, progress)
        elif pair is not None:
            write_graph(*train_stain(pair, kind == "stain-pix2pix", steps, width, rate, progress), path)
        else:
            raise InputError(f"{kind} needs {'--pair INPUT OUTPUT' if kind in STAINS else '--images with labels'}")
    written(path)
    return labels


def _train_classifier(
    size: str, images: Source, path: Path, epochs: int, rate: float | None, backbone: str | None, progress: Progress
) -> list[str]:
    entries = list_images(images)
    classes = sorted({e.label or "" for e in entries}, key=lambda name: (len(name) * name.isdigit(), name))
    if "" in classes or len(classes) < 2:
        raise InputError("training needs a label for each image, and two classes: give class folders or an .npz")
    first, device = entries[0].load(), current_device()
    uniform = Preprocessing((first.shape[2], *within(first.shape[:2], SIDE)), True, Ranges.measure([first]))
    inputs = LazyImages(uniform.shape, len(entries), lambda at: uniform.seen(entries[at].load(), entries[at].name))
    labels = torch.tensor([classes.index(entry.label or "") for entry in entries], device=device)

    model: nn.Module
    if size == "large":
        model = Member("baseline", backbone or BACKBONES[0], uniform.shape, len(classes), pretrained=True)
    else:
        model = plain_network(size, uniform.shape[0], len(classes))
    optimiser = torch.optim.Adam(model.to(device).parameters(), rate or (1e-5 if size == "large" else 1e-3))
    per_epoch = -(-len(entries) // BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * per_epoch)
    for _ in range(epochs):
        for batch in torch.randperm(len(entries)).tensor_split(per_epoch):
            progress(FITTING, schedule.last_epoch / schedule.T_max)
            optimiser.zero_grad()
            F.cross_entropy(model(inputs[batch.tolist()].to(device) / 255), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    with replacing(path) as partial:
        export_onnx(model.cpu(), torch.rand(2, *uniform.shape), partial, free_size=False)
    return classes
