"""The feed that a Hugging Face image processor's configuration describes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from copyrisk.errors import InputError, brief
from copyrisk.settings import Size
from copyrisk.targets.feed import Feed

FILE = "preprocessor_config.json"


class Preprocessor(BaseModel):
    do_rescale: bool | None = True
    rescale_factor: float | None = None
    rescale_offset: bool | None = False
    do_normalize: bool | None = None
    image_mean: float | list[float] | None = None
    image_std: float | list[float] | None = None
    do_flip_channel_order: bool | None = False
    do_resize: bool | None = True
    do_center_crop: bool | None = False
    size: int | dict[str, int | None] | None = None
    crop_size: int | dict[str, int | None] | None = None


def from_preprocessor(config: str | bytes) -> Feed:
    stated = Preprocessor.model_validate_json(config)
    white = round(255 * (stated.rescale_factor or 1 / 255), 6) if stated.do_rescale is not False else 255
    black = -1 if stated.rescale_offset else 0
    options: dict[str, Any] = {
        "input_range": (black, black + white),
        "channel_order": "bgr" if stated.do_flip_channel_order else "rgb",
        "input_size": _size(stated),
    }
    if stated.do_normalize is not False:
        options |= {"mean": stated.image_mean, "std": stated.image_std}
    return Feed.of(options)


def preprocessor_beside(model: Path) -> Path | None:
    """A repository keeps its ONNX files beside the configuration, or in a folder `onnx` below it."""
    folder = model.absolute().parent
    places = [folder / FILE, *[folder.parent / FILE] * (folder.name == "onnx")]
    return next((place for place in places if place.is_file()), None)


def from_preprocessor_file(path: Path) -> Feed:
    try:
        return from_preprocessor(path.read_bytes())
    except (ValidationError, InputError) as error:
        raise InputError(f"{path} cannot be read ({brief(error)}): give --input-range instead") from None


def _size(stated: Preprocessor) -> Size | None:
    size = stated.crop_size if stated.do_center_crop else stated.size if stated.do_resize else None
    sides = size if isinstance(size, dict) else {"shortest_edge": size}
    height, width = (sides.get(side) or sides.get("shortest_edge") for side in ("height", "width"))
    return (height, width) if height and width else None
