"""The feed that a bioimage.io model description gives, in its formats 0.4 and 0.5."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from copyrisk.errors import InputError, brief
from copyrisk.targets.feed import UNIT, Feed, Span

PATTERNS = ("*bioimageio.yaml", "rdf.yaml")
WHITES = {"uint8": 255.0, "uint16": 65535.0}


class Step(BaseModel):
    name: str = Field(validation_alias=AliasChoices("id", "name"))
    kwargs: dict[str, Any] = {}


class Data(BaseModel):
    type: str | None = None


class Tensor(BaseModel):
    steps: list[Step] = Field([], validation_alias=AliasChoices("preprocessing", "postprocessing"))
    data: Data | list[Data] = Data()
    data_type: str | None = None


class Weights(BaseModel):
    source: str = ""
    sha256: str | None = None


class Description(BaseModel):
    weights: dict[str, Weights | None] = {}
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []


def description_beside(model: Path) -> Path | None:
    """The description that lists this file among its weights, by digest or else by name."""
    for path in (found for pattern in PATTERNS for found in sorted(model.parent.glob(pattern))):
        with model.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        for weights in filter(None, _read(path).weights.values()):
            if weights.sha256 == digest or Path(weights.source).name == model.name:
                return path
    return None


def from_description(path: Path) -> Feed:
    description = _read(path)
    if not (description.inputs and description.outputs):
        return Feed()
    try:
        return _output(description.outputs[0], _input(description.inputs[0]))
    except (KeyError, TypeError, ValueError) as error:
        advice = "give --input-range, or do it in a file.py:name"
        raise InputError(f"{path} asks for processing that cannot be followed ({brief(error)}): {advice}") from None


def _read(path: Path) -> Description:
    try:
        return Description.model_validate(yaml.safe_load(path.read_bytes()))
    except (yaml.YAMLError, ValidationError) as error:
        raise InputError(f"{path} cannot be read ({brief(error)}): give --input-range instead") from None


def _input(tensor: Tensor) -> Feed:
    """The steps act on the file's own values, which are taken for 8-bit ones unless a type is stated."""
    stated_type = tensor.data.type if isinstance(tensor.data, Data) else None
    feed = Feed((0, WHITES.get(tensor.data_type or stated_type or "", 255.0)))
    for step in tensor.steps:
        arguments = step.kwargs
        axes = arguments.get("axes")
        each_channel = axes is not None and not {"c", "channel"} & set(axes)
        if step.name == "ensure_dtype":
            continue
        if feed.mean or feed.standardise:
            raise ValueError(f"{step.name} after a normalisation")
        if step.name.endswith("zero_mean_unit_variance") and "mean" in arguments:
            feed = replace(feed, mean=_numbers(arguments["mean"]), std=_numbers(arguments["std"]))
        elif step.name == "zero_mean_unit_variance":
            feed = replace(feed, input_range=UNIT, standardise="channel" if each_channel else "image")
        elif step.name == "scale_range":
            feed = Feed(UNIT, percentiles=(arguments.get("min_percentile", 0), arguments.get("max_percentile", 100)))
        elif step.name == "scale_linear":
            feed = replace(feed, input_range=_linear(feed.input_range or UNIT, arguments))
        else:
            raise ValueError(step.name)
    return feed


def _output(tensor: Tensor, feed: Feed) -> Feed:
    return replace(feed, output_range="logits") if "sigmoid" in [step.name for step in tensor.steps] else feed


def _linear(span: Span, arguments: dict[str, Any]) -> Span:
    gains, offsets = set(_numbers(arguments.get("gain", 1))), set(_numbers(arguments.get("offset", 0)))
    if len(gains) > 1 or len(offsets) > 1:
        raise ValueError("scale_linear for each channel")
    (gain,), (offset,) = gains, offsets
    return span[0] * gain + offset, span[1] * gain + offset


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(np.array(value, float).ravel().tolist())
