"""A copy's file: plain weights, with a header of JSON that says how to rebuild the network round them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from copyrisk.atomic import replacing
from copyrisk.errors import InputError, brief, out_of_memory

Header = TypeVar("Header", bound=BaseModel)


def plain_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in model.state_dict().items()}


def save_weights(model: nn.Module, header: BaseModel, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(save(plain_weights(model), {"copyrisk": header.model_dump_json()}))


@contextmanager
def reading_copy(path: Path, kind: type[Header]) -> Iterator[Header]:
    """Yield the header. Whatever a damaged file then raises becomes one line."""
    try:
        with safe_open(path, "pt") as file:
            header = kind.model_validate_json(file.metadata()["copyrisk"])
        yield header
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        if out_of_memory(error):
            raise
        raise InputError(f"cannot read the copy {path}: {brief(error)}") from error
