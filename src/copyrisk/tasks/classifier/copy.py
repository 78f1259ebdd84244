"""A classifier's copy as it is kept: weights, with all that is needed to build and feed the model offline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.devices import current_device
from copyrisk.errors import InputError, brief
from copyrisk.images.pixels import Pixels
from copyrisk.images.sources import Entry, list_images
from copyrisk.images.uniform import LazyImages, Uniform
from copyrisk.progress import Progress, silent
from copyrisk.settings import Recipe
from copyrisk.tasks.classifier.attack.job import Images
from copyrisk.tasks.classifier.networks.committee import Committee
from copyrisk.tasks.image.copy import plain_weights

BATCH, BATCH_PIXELS = 128, 2**20


def recipe_module(recipe: Recipe) -> ModuleType:
    """Imported on demand, so that an image audit does not wait for timm."""
    return import_module(
        "copyrisk.papers.uncertainty.recipe" if recipe == "paper" else "copyrisk.tasks.classifier.attack.fast"
    )


class Header(BaseModel):
    recipe: Recipe
    blueprint: dict[str, Any]
    classes: list[str]  # the name of each output
    uniform: Uniform


@dataclass
class ClassifierCopy:
    """A function from an H×W×C array to its label."""

    model: Committee
    header: Header

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                header = Header.model_validate_json(file.metadata()["copyrisk"])
            with torch.random.fork_rng():
                model = recipe_module(header.recipe).build(header.blueprint)
            model.load_state_dict(load_file(path))
        except (OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot read the copy {path}: {brief(error)}") from error
        return cls(model.eval().to(current_device()), header)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_bytes(save(plain_weights(self.model), {"copyrisk": self.header.model_dump_json()}))

    def __call__(self, image: Pixels) -> str:
        return self.label_entries(list_images([image]))[0]

    def label_entries(self, entries: Sequence[Entry], progress: Progress = silent) -> list[str]:
        uniform = self.header.uniform

        def load(index: int) -> Pixels:
            progress("Applying", index / len(entries))
            return uniform.seen(entries[index].load(), entries[index].name)

        return self.labels(LazyImages(uniform.shape, len(entries), load, 0))

    @torch.no_grad()
    def labels(self, images: Images) -> list[str]:
        return self.named(torch.cat([self.model(x).argmax(1) for x in batches(images)]))

    def named(self, numbers: Tensor) -> list[str]:
        return [self.header.classes[number] for number in numbers.tolist()]


def batches(images: Images) -> Iterator[Tensor]:
    """In order, as a copy takes them."""
    size = max(min(BATCH, BATCH_PIXELS // (images.shape[1] * images.shape[2])), 1)
    for start in range(0, len(images), size):
        yield images[range(start, min(start + size, len(images)))].to(current_device()) / 255
