"""A copy as it is kept: weights, with all that is needed to build and feed the network offline."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import Tensor, nn

from copyrisk.atomic import replacing
from copyrisk.devices import current_device
from copyrisk.images.pixels import Pixels
from copyrisk.images.sources import Entry
from copyrisk.images.write import write_image
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.networks.storage import reading_copy, save_weights
from copyrisk.progress import Progress
from copyrisk.runs.tables import write_csv
from copyrisk.settings import Size
from copyrisk.tasks.copy import Copy, Shapes, image_files
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.measure import Measure
from copyrisk.tasks.transfer.networks.blueprint import Blueprint
from copyrisk.tasks.transfer.networks.ends import Answering, FromAnswers, Student

BATCH_PIXELS = 2**18


class Header(BaseModel):
    blueprint: Blueprint | None = None  # Without one, the network is the ONNX file beside this.
    inputs: Inputs
    columns: list[str]  # the name of each output


@dataclass
class TransferCopy(Copy):
    model: Student
    header: Header

    measure: ClassVar[Measure]

    def __post_init__(self) -> None:
        self.device = current_device()
        self.model.eval().to(self.device)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading_copy(path, Header) as header:
            if header.blueprint is None:
                graph = OnnxModule(path.with_suffix(".onnx"))
                return cls(FromAnswers(graph, cls.measure.link, len(header.columns)), header)
            with torch.random.fork_rng():
                model = header.blueprint.build()
            model.load_state_dict(load_file(path))
        return cls(model, header)

    def save(self, path: Path) -> None:
        if self.header.blueprint is None:
            with replacing(path.with_suffix(".onnx")) as partial:
                self.write_onnx(partial)
        save_weights(self.model, self.header, path)

    def __call__(self, image: Pixels) -> Any:
        ((logits, size),) = self.logits([("the image", image)])
        return self.written(logits, size)

    def written(self, logits: Tensor, size: Size) -> Any:
        """The answer as `apply` writes it."""
        return self.measure.decide(logits, self.header.columns, size)

    @torch.no_grad()
    def logits(
        self, images: Iterable[tuple[str, Pixels]], run: Callable[[Tensor], Tensor] | None = None
    ) -> Iterator[tuple[Tensor, Size]]:
        """For each named image, with its size. `run` stands in for the network."""
        inputs = self.header.inputs
        seen = ((inputs.seen(image, name), (image.shape[0], image.shape[1])) for name, image in images)
        while batch := list(islice(seen, batch_size(inputs.size))):
            tensors, sizes = zip(*batch, strict=True)
            yield from zip((run or self.model)(torch.stack(tensors).to(self.device)).cpu(), sizes, strict=True)

    def answers(self, entries: Sequence[Entry], progress: Progress) -> Iterator[Any]:
        for number, (logits, size) in enumerate(self.logits((entry.name, entry.load()) for entry in entries)):
            progress("Applying", number / len(entries))
            yield self.written(logits, size)

    def write_onnx(self, path: Path) -> tuple[nn.Module, Shapes]:
        """Its image size is fixed. `output` is as the oracle gives it, and the metadata `columns` names its rows."""
        import onnx

        shape = self.header.inputs.channels, *self.header.inputs.size
        model = Answering(self.model.cpu(), self.measure.link, self.header.inputs.size)
        if isinstance(stored := getattr(self.model, "net", None), OnnxModule):
            shutil.copyfile(stored.path, path)
        else:
            export_onnx(model, torch.rand(2, *shape), path, free_size=False)
            graph = onnx.load(path, format="protobuf")
            graph.metadata_props.add(key="columns", value=json.dumps(self.header.columns))
            onnx.save(graph, path, format="protobuf")
        return model, [(1, *shape), (3, *shape)]


class PlaneCopy(TransferCopy):
    """Each answer has its image's size, and goes to a file of that name. Pages stay together, in a TIFF."""

    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        return image_files(entries, out)

    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        answers = self.answers(entries, progress)
        for stem, pages in groupby(entries, lambda entry: entry.stem):
            count = len(list(pages))
            yield self.write_file(out / stem, islice(answers, count), count)

    def write_file(self, stem: Path, pages: Iterator[Pixels], count: int) -> Path:
        return write_image(stem, pages, count, tiff=False)


class TableCopy(TransferCopy):
    """The answers go to one CSV file, with a row for each image."""

    table: ClassVar[str]  # its name, unless the user gives one

    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        return [out if out.suffix.lower() == ".csv" else out / self.table]

    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        rows = ([entry.name, *row] for entry, row in zip(entries, self.answers(entries, progress), strict=True))
        yield write_csv(self.destinations(entries, out)[0], ["image", *self.header.columns], rows)


def batch_size(size: Size) -> int:
    return min(max(BATCH_PIXELS // (size[0] * size[1]), 1), 64)
