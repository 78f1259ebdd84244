"""A classifier's copy as it is kept: weights, with all that is needed to build and feed the model offline."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.atomic import replacing
from copyrisk.devices import current_device
from copyrisk.images.pixels import Pixels
from copyrisk.images.sources import Entry, list_images
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.networks.storage import reading_copy, save_weights
from copyrisk.progress import Progress, silent
from copyrisk.registry import KINDS, load
from copyrisk.runs.tables import write_csv
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.classifier.answers import numbered
from copyrisk.tasks.classifier.attack.job import Images
from copyrisk.tasks.classifier.inputs import LazyImages, Preprocessing
from copyrisk.tasks.classifier.networks.committee import Committee, Single
from copyrisk.tasks.copy import Copy, Shapes

BATCH, BATCH_PIXELS = 128, 2**20


class Header(BaseModel):
    recipe: str | None  # the built-in one that rebuilds the network; without one, it is the ONNX file beside this
    blueprint: dict[str, Any] = {}
    classes: list[str]  # the name of each output
    uniform: Preprocessing


@dataclass
class ClassifierCopy(Copy):
    """A function from an H×W×C array to its label."""

    model: Committee
    header: Header

    def __post_init__(self) -> None:
        self.device = current_device()
        self.model.eval().to(self.device)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading_copy(path, Header) as header:
            if header.recipe is None:
                return cls(Single(OnnxModule(path.with_suffix(".onnx"))), header)
            with torch.random.fork_rng():
                model = load(KINDS["classifier"].recipes[header.recipe]).build(header.blueprint)
            model.load_state_dict(load_file(path))
        return cls(model, header)

    def save(self, path: Path) -> None:
        header = self.header
        if header.recipe is None:
            header = header.model_copy(update={"classes": self._exported_classes})
            with replacing(path.with_suffix(".onnx")) as partial:
                self.write_onnx(partial)
        save_weights(self.model, header, path)

    def __call__(self, image: Pixels) -> str:
        return self.label_entries(list_images([image]))[0]

    def label_entries(self, entries: Sequence[Entry], progress: Progress = silent) -> list[str]:
        preprocessing = self.header.uniform

        def read(index: int) -> Pixels:
            progress("Applying", index / len(entries))
            return preprocessing.seen(entries[index].load(), entries[index].name)

        return self.labels(LazyImages(preprocessing.shape, len(entries), read, 0))

    @torch.no_grad()
    def labels(self, images: Images) -> list[str]:
        return self.named(torch.cat([self.model(x).argmax(1) for x in self.batches(images)]))

    @torch.no_grad()
    def replies(self, images: Sequence[Pixels]) -> list[Reply]:
        preprocessing, classes = self.header.uniform, tuple(self.header.classes)
        seen = LazyImages(preprocessing.shape, len(images), lambda row: preprocessing.seen(images[row], "the image"), 0)
        return [Reply(Prediction(classes, row)) for x in self.batches(seen) for row in self.model(x).cpu().numpy()]

    def named(self, numbers: Tensor) -> list[str]:
        return [self.header.classes[number] for number in numbers.tolist()]

    def batches(self, images: Images) -> Iterator[Tensor]:
        """In order, as the model takes them."""
        size = max(min(BATCH, BATCH_PIXELS // (images.shape[1] * images.shape[2])), 1)
        for start in range(0, len(images), size):
            yield images[range(start, min(start + size, len(images)))].to(self.device) / 255

    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        return [out if out.suffix.lower() == ".csv" else out / "labels.csv"]

    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        rows = zip((entry.name for entry in entries), self.label_entries(entries, progress), strict=True)
        yield write_csv(self.destinations(entries, out)[0], ("image", "label"), rows)

    def write_onnx(self, path: Path) -> tuple[nn.Module, Shapes]:
        """Its image size is fixed. `output` holds probabilities, and the metadata entry `classes` their names."""
        import onnx

        shape, classes = self.header.uniform.shape, self._exported_classes
        model = Reordered(self.model.cpu(), self.header.classes, classes)
        if isinstance(stored := getattr(self.model, "net", None), OnnxModule):
            shutil.copyfile(stored.path, path)
        else:
            export_onnx(model, torch.rand(2, *shape), path, free_size=False)
            graph = onnx.load(path, format="protobuf")
            onnx.helper.set_model_props(graph, {"classes": json.dumps(classes)})
            onnx.save(graph, path, format="protobuf")
        return model, [(1, *shape), (3, *shape)]

    @property
    def _exported_classes(self) -> list[str]:
        return numbered(self.header.classes) or sorted(self.header.classes)


class Reordered(nn.Module):
    """A copy numbers classes as it first met them. This gives `wanted`'s order, with 0 for any never met."""

    def __init__(self, model: nn.Module, met: list[str], wanted: list[str]) -> None:
        super().__init__()
        places = {name: place for place, name in enumerate(met)}
        self.model, self.order = model, torch.tensor([places.get(name, len(met)) for name in wanted])

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(self.model(x), [0, 1]).index_select(1, self.order)
